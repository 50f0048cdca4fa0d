"""What has to start quickly or stay small loads nothing heavy. Each case is a new process."""

import subprocess
import sys

import pytest

LEARNER = {"numba", "sklearn"}
SERVER = {"fastapi", "starlette", "sqlalchemy", "polars"}
CASES = {
    "exports and explanations": (
        "import whytree.core.export, whytree.core.explain.account;"
        "import whytree.core.explain.counterfactuals",
        {*LEARNER, "whytree.core.learn"},
    ),
    "the types of a report": ("import whytree.core.report.types", LEARNER),
    "the server": ("import whytree.service.server", {*LEARNER, "scipy"}),
    "the command line and its help": (
        "from whytree.service.cli import app; app(['--help'], standalone_mode=False)",
        {*LEARNER, *SERVER, "numpy"},
    ),
    "the client": (
        "import whytree; whytree.Client('http://127.0.0.1:1', 'key')",
        {*LEARNER, *SERVER, "typer"},
    ),
}


@pytest.mark.parametrize(("code", "unwanted"), CASES.values(), ids=list(CASES))
def test_nothing_heavy_is_loaded(code, unwanted):
    script = f"{code}; import sys; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "whytree" in loaded
    assert loaded & unwanted == set()
