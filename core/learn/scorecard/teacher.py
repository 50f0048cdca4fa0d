"""Distillation: a small table is padded with made-up rows, and ensembles say what they would be.

A card that copies their smooth answers chases less noise than one fitted to the outcomes.
"""

from dataclasses import replace

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.data.encoding import EncodedTable
from whytree.core.learn.ensembles.boosting import grow_boosting
from whytree.core.learn.ensembles.forest import grow_forest
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.scorecard.examples import Examples
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.ensemble import probabilities_from
from whytree.core.model.size import NO_LIMIT
from whytree.core.predict.ensembles.packed_trees import PackedTrees
from whytree.core.thread_pool import ThreadPool

_SWAPPED = 0.25


def made_up(features: int, rows: int, size: int, seed: int) -> Ints:
    """[feature, row] the real row that each value comes from. The real rows come first.

    Each other row is a real one, with some of its values swapped for those of a second.
    """
    random = np.random.default_rng(seed)
    own = np.arange(size, dtype=np.int32) % rows
    is_swapped = random.random((features, size), np.float32) < _SWAPPED
    is_swapped[:, :rows] = False
    return np.where(is_swapped, random.integers(rows, size=size, dtype=np.int32), own)


def teachers_answers(
    training: TrainingSet, rows: Ints, sources: Ints, seed: int, pool: ThreadPool
) -> Floats:
    """[row, class] the mean answer of a forest and of boosting, which learn from `rows`."""
    training = replace(training, size_limit=NO_LIMIT)
    pairs = zip(training.table.columns, sources, strict=True)
    table = EncodedTable([column[rows][own] for column, own in pairs], sources.shape[1])
    forest = Parameters(algorithm="forest", n_estimators=60, min_samples_leaf=5, random_state=seed)
    rounds = max(100 * 3 // max(len(training.classes or ()), 3), 20)
    boosting = Parameters(
        algorithm="boosting", max_leaf_nodes=8, n_estimators=rounds, random_state=seed
    )
    everything = np.arange(table.rows, dtype=np.int32)
    mean = PackedTrees(grow_forest(training, forest, rows, pool)).scores(
        table.addresses, everything
    )
    sums = PackedTrees(grow_boosting(training, boosting, rows, pool)).scores(
        table.addresses, everything
    )
    return (mean + (probabilities_from(sums) if training.classes else sums)) / 2


def padded(real: Examples, sources: Ints, targets: Floats) -> Examples:
    weights = np.resize(real.weights, sources.shape[1])
    return replace(
        real,
        bins=np.take_along_axis(real.bins, sources, axis=1),
        targets=np.ascontiguousarray(targets),
        weights=weights * (real.weights.sum() / weights.sum()),
    )
