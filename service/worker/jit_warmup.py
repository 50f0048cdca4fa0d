"""JIT warm-up: compiles every kernel that a job can need, or loads it from the cache.

A worker does so as it starts, and the Docker image when it is built.
"""

import numpy as np
import polars as pl

from whytree.core.learn.learner import learn
from whytree.core.learn.parameters import ALGORITHMS, ENSEMBLES, Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.monotone import Monotone
from whytree.core.predict.table import score

BINNED_ROWS = 4096  # enough for a table to be cut into bins
ROWS = 1 << 17  # enough for a tree to be shared among threads, which takes a kernel of its own
_MONOTONE = Monotone(of_class=True, lowers=("x",))


def warm_up() -> None:
    """The default tree comes first, so that the usual job waits for nothing else."""
    numbers = np.arange(ROWS)
    table = pl.DataFrame({"x": numbers % 100, "z": numbers % 7, "y": numbers % 100 < 30})
    for algorithm in ALGORITHMS:
        size = {"max_depth": 2} | ({"n_estimators": 2} if algorithm in ENSEMBLES else {})
        _fit(table.head(BINNED_ROWS), Parameters.of({"algorithm": algorithm, **size}))
    _fit(table.head(BINNED_ROWS), Parameters(pruning="none", max_depth=1, monotone=_MONOTONE))
    _fit(table, Parameters(pruning="none", max_depth=1, n_jobs=2))


def _fit(table: pl.DataFrame, params: Parameters) -> None:
    model = learn(TrainingSet.from_frame(table, "y", params), params)
    _ = score(model, table).values
    model.prepare()
