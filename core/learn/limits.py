"""The stopping limits for one tree, as counts and weights."""

import math
from typing import NamedTuple

from whytree.core.arrays import Ints
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet

_NO_LIMIT = 2**31 - 1


class Limits(NamedTuple):
    max_depth: int
    max_leaves: int
    """0 for no limit."""
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_weight: float
    min_gain: float
    """A weight times a fall in impurity. Weights are in the units of `TrainingSet.weights`."""


def limits_for(params: Parameters, training: TrainingSet, rows: Ints) -> Limits:
    def count(limit: float) -> int:
        return limit if isinstance(limit, int) else math.ceil(limit * len(rows))

    weight = float(len(rows))
    if training.weights is not None and (
        params.min_weight_fraction_leaf or params.min_impurity_decrease
    ):
        weight = math.fsum(training.weights[rows])
    min_leaf_rows = count(params.min_samples_leaf or 1)
    return Limits(
        max_depth=params.max_depth or _NO_LIMIT,
        max_leaves=params.max_leaf_nodes or 0,
        min_split_rows=max(count(params.min_samples_split), 2 * min_leaf_rows),
        min_leaf_rows=min_leaf_rows,
        min_leaf_weight=params.min_weight_fraction_leaf * weight,
        min_gain=params.min_impurity_decrease * weight,
    )
