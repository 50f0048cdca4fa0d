"""The tables that benchmarks run on."""

import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.datasets import make_classification

REFERENCE = Path(os.environ.get("WHYTREE_REFERENCE_DIR", "reference")) / "data"


@lru_cache(maxsize=2)
def numeric(rows: int, columns: int = 20, classes: int = 2) -> tuple[Any, Any]:
    return make_classification(
        rows, columns, n_informative=10, n_classes=classes, flip_y=0.05, random_state=0
    )


def skewed(rows: int) -> tuple[Any, Any]:
    """A third each of long-tailed, few-valued and mostly zero columns."""
    X, y = numeric(rows)
    X = X.copy()
    X[:, 0::3], X[:, 1::3] = np.exp(X[:, 0::3]), X[:, 1::3].round()
    X[:, 2::3] = np.maximum(X[:, 2::3] - 1, 0).round(2)
    return X, y


def regression(rows: int) -> tuple[Any, Any]:
    X, _ = numeric(rows)
    noise = np.random.default_rng(0).normal(size=rows)
    return X, 3 * np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3:8].sum(axis=1) + noise


def categorical(rows: int) -> tuple[pl.DataFrame, Any, Any]:
    """Half text and half numbers, a tenth missing: as a frame, as ordinal codes, and the target."""
    X, y = numeric(rows)
    rng, codes, columns = np.random.default_rng(0), X.copy(), {}
    for at in range(10):
        levels = 4 + 5 * at
        codes[:, at] = rng.permutation(levels)[X[:, at].argsort().argsort() * levels // rows]
    codes[rng.random(codes.shape) < 0.1] = np.nan
    for at, column in enumerate(codes.T):
        series = pl.Series(column, nan_to_null=True)
        columns[f"x{at}"] = "c" + series.cast(pl.Int32).cast(pl.String) if at < 10 else series
    return pl.DataFrame(columns), codes, y


def wide_mixed(rows: int = 2900) -> tuple[pl.DataFrame, Any]:
    """Shaped like a table of house sales: 33 numbers of several kinds, and 40 uneven categories."""
    rng, columns, target = np.random.default_rng(0), {}, np.zeros(rows)
    size = rng.normal(size=rows)
    for at in range(33):
        own = 0.5 * size + rng.normal(size=rows)
        kinds = np.exp(own / 2 + 7), own + 4, np.maximum(own, 0) * 300
        values = np.where(rng.random(rows) < 0.1 * (at % 8 == 0), np.nan, kinds[at % 3].round())
        columns[f"n{at}"] = pl.Series(values, nan_to_null=True)
        target += np.tanh(own) / (1 + at)
    for at in range(40):
        levels = 28 if at == 0 else 16 if at < 4 else 2 + at % 8
        shares = rng.dirichlet(np.full(levels, 0.7))
        codes = rng.choice(levels, rows, p=shares)
        columns[f"c{at}"] = pl.Series([f"kind {code}" for code in codes])
        target += rng.normal(size=levels)[codes] / (2 + at)
    return pl.DataFrame(columns), np.exp(12 + (target + rng.normal(size=rows) / 4) / 4).round()


def public_tables() -> dict[str, tuple[pl.DataFrame, Any, str]]:
    """The benchmark tables under WHYTREE_REFERENCE_DIR, as (features, target, task)."""
    if not REFERENCE.exists():
        print("\nThe public tables are left out: set WHYTREE_REFERENCE_DIR to include them.")
        return {}
    tables = {}
    for entry in json.loads((REFERENCE / "manifest.json").read_text()):
        if entry["role"] == "benchmark":
            types = dict.fromkeys(entry["categorical"], pl.String)
            types |= dict.fromkeys(entry["numeric"], pl.Float64)
            frame = pl.read_csv(
                REFERENCE / entry["file"], schema_overrides=types, infer_schema_length=None
            )
            features = frame[[name for name in frame.columns if name in types]]
            tables[entry["name"]] = features, frame[entry["target"]].to_numpy(), entry["task"]
    return tables
