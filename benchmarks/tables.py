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
