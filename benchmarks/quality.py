"""The default tree's quality on public tables, beside other tools' scores on the same folds."""

import json
import warnings
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.metrics import r2_score, roc_auc_score

from benchmarks import tables
from whytree import ForestClassifier, ForestRegressor, TreeClassifier, TreeRegressor, WhytreeWarning
from whytree.core.model.bounds import exceeded
from whytree.core.predict.table import score

TARGET = {"roc_auc": 0.872, "log_loss": 0.345, "accuracy": 0.855, "r2": 0.610, "leaves": 32}
MOST_OUT_OF_BOUNDS = 0.002
MOST_AUC_MOVED, MOST_FALLBACKS = 0.003, 0.02
Figures = dict[str, float]


class Makers(NamedTuple):
    classifier: Callable[[], Any]
    regressor: Callable[[], Any]


DEFAULT_TREE = Makers(TreeClassifier, TreeRegressor)


def run(quick: bool) -> None:
    if not (public := tables.public_tables()):
        return
    ours = {name: cross_validate(DEFAULT_TREE, *table) for name, table in public.items()}
    peers = json.loads((tables.REFERENCE / "peers.json").read_text())
    table_heading("Quality of the default tree")
    for name, figures in ours.items():
        show(name, figures)
    show("**whytree**", summarise(list(ours.values())))
    show("**target**", TARGET)
    for peer in peers["credit-g"]:
        show(peer, summarise([peers[name].get(peer, {}) for name in public]))
    cluttered = {
        name: cross_validate(DEFAULT_TREE, with_useless_columns(X), y, task)
        for name, (X, y, task) in public.items()
    }
    show_robustness(ours, cluttered)
    show_out_of_bounds(public)


def with_useless_columns(X: pl.DataFrame) -> pl.DataFrame:
    """Add a category of about 25 rows a value, an id of about 4, and a serial number.

    The serial number is shuffled, because some of the tables are sorted by their target.
    """
    random, rows = np.random.default_rng(0), len(X)
    return X.with_columns(
        noise=pl.Series([f"n{at}" for at in random.integers(max(rows // 25, 20), size=rows)]),
        customer_id=pl.Series([f"C{at:06}" for at in random.integers(rows // 4, size=rows)]),
        application_no=pl.Series(100_000 + random.permutation(rows)),
    )


def show_robustness(plain: dict[str, Figures], cluttered: dict[str, Figures]) -> None:
    print("\n## With a noise category, a repeating id and a serial number added\n")
    print("| | AUC or R² | With them | Fallbacks | With them |\n|---|---|---|---|---|")
    for name in plain:
        pair = plain[name], cluttered[name]
        scores = [figures.get("roc_auc", figures.get("r2")) for figures in pair]
        cells = ["" if value is None else f"{value:.4f}" for value in scores]
        cells += [f"{figures['fallbacks']:.2%}" for figures in pair]
        print(f"| {name} | {' | '.join(cells)} |")
    before, after = (summarise(list(each.values()))["roc_auc"] for each in (plain, cluttered))
    most = [max(f["fallbacks"] for f in each.values()) for each in (plain, cluttered)]
    cells = [f"{before:.4f}", f"{after:.4f}", *(f"{share:.2%}" for share in most)]
    print(f"| **mean AUC, most fallbacks** | {' | '.join(cells)} |")
    print(f"| **target** | | within {MOST_AUC_MOVED} |{f' {MOST_FALLBACKS:.0%} |' * 2}")


def show_out_of_bounds(public: dict[str, Any]) -> None:
    """A forest uses nearly every feature, so its figure is about the most that a model can have."""
    forest = Makers(
        partial(ForestClassifier, n_estimators=10), partial(ForestRegressor, n_estimators=10)
    )
    print(f"\n## Held-out rows out of bounds (target: under {MOST_OUT_OF_BOUNDS:.1%})\n")
    print("| | Rows | Tree | Forest |\n|---|---|---|---|")
    for name, table in public.items():
        counts = [out_of_bounds(makers, *table) for makers in (DEFAULT_TREE, forest)]
        rows = len(table[1])
        print(f"| {name} | {rows:,} | {' | '.join(f'{n} ({n / rows:.3%})' for n in counts)} |")


def out_of_bounds(makers: Makers, X: pl.DataFrame, y: Any, task: str) -> int:
    """How many rows have an implausible value, when each is held out in one of five folds."""
    count = 0
    with warnings.catch_warnings(action="ignore", category=WhytreeWarning):
        for fitted, held_out in fitted_folds(makers, X, y, task, 5):
            model, rows = fitted.model_, X.filter(held_out).iter_rows(named=True)
            count += sum(bool(exceeded(model.bounds, model.schema.read(row)[0])) for row in rows)
    return count


def fold_masks(rows: int, count: int | None = None) -> list[Any]:
    """The first `count` of five folds. By default all, or one of a large table."""
    fold = np.array([zlib.crc32(str(row).encode()) % 5 for row in range(rows)])
    return [fold == number for number in range(count or (1 if rows > 20_000 else 5))]


def fitted_folds(
    makers: Makers, X: pl.DataFrame, y: Any, task: str, count: int | None = None
) -> Iterator[tuple[Any, Any]]:
    """For each fold: a model fitted without it, and its mask."""
    make = makers.regressor if task == "regression" else makers.classifier
    for held_out in fold_masks(len(y), count):
        yield make().fit(X.filter(~held_out), y[~held_out]), held_out


def cross_validate(makers: Makers, X: pl.DataFrame, y: Any, task: str) -> Figures:
    found = []
    with warnings.catch_warnings(action="ignore", category=WhytreeWarning):
        for fitted, held_out in fitted_folds(makers, X, y, task):
            found.append(measure(fitted, X.filter(held_out), y[held_out], task))
    return {name: float(np.mean([figures[name] for figures in found])) for name in found[0]}


def measure(fitted: Any, X: pl.DataFrame, y: Any, task: str) -> Figures:
    figures = {"leaves": fitted.get_n_leaves()} if hasattr(fitted, "get_n_leaves") else {}
    if hasattr(fitted, "model_"):
        figures["fallbacks"] = score(fitted.model_, X).fallback.mean()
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
