"""Tables of shapes that nothing was tuned on, and the library's other operations."""

import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks import tables
from benchmarks.library import against_scikit_learn
from benchmarks.measure import heading, show
from whytree import TreeClassifier, WhytreeWarning, load
from whytree.core.export import formats_of


def run(quick: bool) -> None:
    rows = 20_000 if quick else 100_000
    heading(f"Other shapes, {rows:,} x 20 unless stated")
    for name, X, y in shapes(rows):
        against_scikit_learn(f"{name}, depth 12", X, y, 12, None)
    steps = np.arange(rows // 20.0)[:, None]
    against_scikit_learn(
        f"a chain {len(steps):,} deep", steps, np.arange(len(steps)) % 2, None, None
    )
    X, y = tables.numeric(rows)
    towns = np.random.default_rng(0).permutation(5000)[X[:, 0].argsort().argsort() * 5000 // rows]
    frame = pl.DataFrame(X).with_columns(column_0=towns.astype(str))
    against_scikit_learn(
        "5,000 categories, depth 12", np.column_stack([towns, X[:, 1:]]), y, 12, None, frame
    )

    heading("Other operations")
    warnings.simplefilter("ignore", WhytreeWarning)
    for size in (1000, rows):
        operations(size)


def shapes(rows: int) -> Iterator[tuple[str, Any, Any]]:
    X, y = tables.numeric(rows)
    random = np.random.default_rng(0)
    yield f"wide, {rows // 50:,} x 5,000", *tables.numeric(rows // 50, 5000)
    yield "sorted", np.sort(X, axis=0), (np.arange(rows) // 97 % 2) ^ (random.random(rows) < 0.05)
    yield "each row 100 times", X[: rows // 100].repeat(100, axis=0), y[: rows // 100].repeat(100)
    yield "heavy tails", np.exp(2 * X) * np.sign(X), y
    yield "90% missing", np.where(random.random(X.shape) < 0.9, np.nan, X), y
    ranks = (X[:, :5].sum(axis=1) + random.normal(size=rows)).argsort().argsort()
    yield "a 0.1% class", X, ranks < rows // 1000
    yield "pure noise", X, random.integers(2, size=rows)


def operations(rows: int) -> None:
    frame, _, y = tables.categorical(rows)
    for algorithm in ("id3", "c4.5", "cart"):
        tree = TreeClassifier(algorithm=algorithm)
        works = {"fit": partial(tree.fit, frame, y), "predict": partial(tree.predict, frame)}
        show(f"{algorithm}, {rows:,} rows with categories and gaps", works)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "tree.json"
        works = {"pruning path": tree.pruning_path, "candidates": tree.candidates}
        works |= {"save": partial(tree.save, file), "load": partial(load, file)}
        show(f"that tree of {tree.get_n_leaves()} leaves", works)
    show("its exports", {name: partial(tree.export, name) for name in formats_of(tree.model_)})
