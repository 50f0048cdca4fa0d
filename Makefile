# Needs Python 3.11 or later. Everything else is installed into .tools/ and .venv/.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
SYNC := $(UV) sync --locked --inexact --quiet
BIN := .venv/bin

.PHONY: demo test lint bench

demo: $(UV)
	$(SYNC) --no-dev
	$(BIN)/whytree demo $(ARGS)

# Compiling first saves each test process from doing it.
test: $(UV)
	$(SYNC)
	$(BIN)/python -m compileall -q core service migrations
	$(BIN)/python -c "from whytree.service.worker.jit_warmup import warm_up; warm_up()"
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder -q -rs $(ARGS)

lint: $(UV)
	$(SYNC)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(UV)
	$(SYNC) --group bench
	UV=$(UV) $(BIN)/python -m benchmarks $(ARGS)

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
