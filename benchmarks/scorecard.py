"""The scorecard's quality and fitting time on public tables, beside EBM and optbinning."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.metrics import r2_score, roc_auc_score

from benchmarks import tables
from benchmarks.measure import faster, heading
from benchmarks.quality import Figures, fold_masks
from whytree import ScorecardClassifier, ScorecardRegressor, WhytreeWarning

PEERS = Path(".tools/scorecards")  # optbinning pins an old protobuf
TARGET = {"AUC": 0.894, "Log loss": 0.317, "R²": 0.620, "Size": 31}
LEAST_SPEED_UP = {"adult": 10}  # over EBM, and 1 on the other tables


class Result(NamedTuple):
    """Of one tool on one fold."""

    answers: Any
    size: int
    """Splits, EBM's numbers, or optbinning's cuts."""
    seconds: float


def run(quick: bool) -> None:
    if not (public := tables.public_tables()):
        return
    ours(*public["vote"], fold_masks(len(public["vote"][1]))[0])  # loads the kernels
    found: dict[str, dict[str, Figures]] = {}
    print("\n## Quality of the scorecard\n")
    print(f"| Table | Tool | {' | '.join(TARGET)} |\n|---|---|{'---|' * len(TARGET)}")
    for name, (X, y, task) in public.items():
        masks = fold_masks(len(y))[: 1 if quick else None]
        results = {"whytree": [ours(X, y, task, mask) for mask in masks]} | peers(X, y, task, masks)
        for tool, own in results.items():
            found.setdefault(tool, {})[name] = mean_figures(own, masks, y, task)
            show(name, tool, found[tool][name])
    for tool, by_table in found.items():
        show("**all**", tool, summarise(list(by_table.values())))
    show("**all**", "**target**", TARGET)
    heading("Fitting a scorecard, in CPU time on one thread")
    for name in public:
        own, theirs = (found[tool][name]["seconds"] for tool in ("whytree", "EBM"))
        faster(name, own, "EBM", theirs, LEAST_SPEED_UP.get(name, 1))


def ours(X: pl.DataFrame, y: Any, task: str, held_out: Any) -> Result:
    card = (ScorecardRegressor if task == "regression" else ScorecardClassifier)(n_jobs=1)
    features, start = X.filter(~held_out), time.process_time()
    with warnings.catch_warnings(action="ignore", category=WhytreeWarning):
        card.fit(features, y[~held_out])
        seconds = time.process_time() - start
        predict = card.predict if task == "regression" else card.predict_proba
        return Result(predict(X.filter(held_out)), card.get_n_splits(), seconds)


def peers(X: pl.DataFrame, y: Any, task: str, masks: list[Any]) -> dict[str, list[Result]]:
    """Those that can learn this table."""
    if not (PEERS / "bin/python").exists():
        uv = os.environ.get("UV", "uv")
        subprocess.run([uv, "venv", "-q", "--python", sys.executable, PEERS], check=True)
        wanted = ["interpret-core", "optbinning"]
        subprocess.run([uv, "pip", "install", "-q", "--python", PEERS, *wanted], check=True)
    columns, script = X.to_dict(as_series=False), Path(__file__).parent / "peers/scorecards.py"
    with tempfile.TemporaryDirectory() as folder:
        asked, answered = Path(folder, "folds"), Path(folder, "answers")
        asked.write_bytes(pickle.dumps([(columns, y.tolist(), m.tolist(), task) for m in masks]))
        subprocess.run([PEERS / "bin/python", script, asked, answered], check=True)
        found = pickle.loads(answered.read_bytes())
    return {tool: list(map(Result._make, own)) for tool, own in found.items() if all(own)}


def mean_figures(results: list[Result], masks: list[Any], y: Any, task: str) -> Figures:
    found = []
    for (answers, size, seconds), held_out in zip(results, masks, strict=True):
        figures, answers = {"Size": size, "seconds": seconds}, np.array(answers)
        if task == "regression":
            figures["R²"] = r2_score(y[held_out], answers)
        else:
            actual = y[held_out, None] == np.unique(y[~held_out])
            figures["Log loss"] = -np.log((answers * actual).sum(axis=1).clip(1e-6)).mean()
            if answers.shape[1] == 2:
                figures["AUC"] = roc_auc_score(actual[:, 1], answers[:, 1])
        found.append(figures)
    return {name: float(np.mean([each[name] for each in found])) for name in found[0]}


def summarise(per_table: list[Figures]) -> Figures:
    """The means over tables, of which log loss is over those with two classes. The median size."""
    columns = {"AUC": "AUC", "Log loss": "AUC", "R²": "R²"}
    values = {name: [f[name] for f in per_table if has in f] for name, has in columns.items()}
    means = {name: float(np.mean(own)) for name, own in values.items() if own}
    return means | {"Size": float(np.median([figures["Size"] for figures in per_table]))}


def show(table: str, tool: str, figures: Figures) -> None:
    cells = [
        format(figures[name], ",.0f" if name == "Size" else ".4f") if name in figures else ""
        for name in TARGET
    ]
    print(f"| {table} | {tool} | {' | '.join(cells)} |", flush=True)
