"""The default tree's quality on public tables, beside other tools' scores on the same folds."""

import json
import warnings
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.metrics import r2_score, roc_auc_score

from benchmarks import tables
from whytree import TreeClassifier, TreeRegressor, WhytreeWarning

TARGET = {"roc_auc": 0.872, "log_loss": 0.345, "accuracy": 0.855, "r2": 0.610, "leaves": 32}
Figures = dict[str, float]


class Makers(NamedTuple):
    classifier: Callable[[], Any]
    regressor: Callable[[], Any]


def run(quick: bool) -> None:
    if not (public := tables.public_tables()):
        return
    default_tree = Makers(TreeClassifier, TreeRegressor)
    ours = {name: cross_validate(default_tree, *table) for name, table in public.items()}
    peers = json.loads((tables.REFERENCE / "peers.json").read_text())
    table_heading("Quality of the default tree")
    for name, figures in ours.items():
        show(name, figures)
    show("**whytree**", summarise(list(ours.values())))
    show("**target**", TARGET)
    for peer in peers["credit-g"]:
        show(peer, summarise([peers[name].get(peer, {}) for name in public]))


def cross_validate(makers: Makers, X: pl.DataFrame, y: Any, task: str) -> Figures:
    make = makers.regressor if task == "regression" else makers.classifier
    fold = np.array([zlib.crc32(str(row).encode()) % 5 for row in range(len(y))])
    found = []
    with warnings.catch_warnings(action="ignore", category=WhytreeWarning):
        for held_out in (fold == number for number in range(1 if len(y) > 20_000 else 5)):
            fitted = make().fit(X.filter(~held_out), y[~held_out])
            found.append(measure(fitted, X.filter(held_out), y[held_out], task))
    return {name: float(np.mean([figures[name] for figures in found])) for name in found[0]}


def measure(fitted: Any, X: pl.DataFrame, y: Any, task: str) -> Figures:
    figures = {"leaves": fitted.get_n_leaves()} if hasattr(fitted, "get_n_leaves") else {}
    if task == "regression":
        return figures | {"r2": r2_score(y, fitted.predict(X))}
    probabilities, actual = fitted.predict_proba(X), y[:, None] == fitted.classes_
    figures["log_loss"] = -np.log((probabilities * actual).sum(axis=1).clip(1e-6)).mean()
    figures["accuracy"] = (fitted.predict(X) == y).mean()
    if len(fitted.classes_) == 2:
        figures["roc_auc"] = roc_auc_score(actual[:, 1], probabilities[:, 1])
    return figures


def summarise(per_table: list[Figures]) -> Figures:
    columns = {name: [f[name] for f in per_table if f.get(name) is not None] for name in TARGET}
    return {
        name: float((np.median if name == "leaves" else np.mean)(values))
        for name, values in columns.items()
        if values
    }


def table_heading(title: str) -> None:
    print(f"\n## {title}\n")
    print("| | AUC | Log loss | Accuracy | R² | Median leaves |\n|---|---|---|---|---|---|")


def show(label: str, figures: Figures) -> None:
    cells = [
        format(figures[name], ".0f" if name == "leaves" else ".4f") if name in figures else ""
        for name in TARGET
    ]
    print(f"| {label} | {' | '.join(cells)} |")
