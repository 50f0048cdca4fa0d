"""The stopping limits for one tree, as counts and weights."""

import math

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.data.features import Feature
from whytree.core.kernels.search.impurity import ENTROPY, GINI, SQUARED_ERROR
from whytree.core.kernels.search.state import Limits
from whytree.core.learn.binning import sample_rows
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet

_CRITERIA = {"gini": GINI, "squared_error": SQUARED_ERROR}  # gain ratio, too, is built on entropy
_NO_LIMIT = 2**31 - 1
CHANCE_PER_CATEGORY = 2 / math.pi  # see `split_penalties`

_GROWTH_BEYOND_THE_CAP = 4
_LARGEST_LEAF_MINIMUM = 30
_MOST_ROUNDS = 4
_ROWS_FOR_STEADY_FOLDS = 10_000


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
        criterion=_CRITERIA.get(params.criterion_for(training.classes is None), ENTROPY),
        max_depth=params.max_depth or _NO_LIMIT,
        max_leaves=params.max_leaf_nodes or 0,
        min_split_rows=max(count(params.min_samples_split), 2 * min_leaf_rows),
        min_leaf_rows=min_leaf_rows,
        min_leaf_weight=params.min_weight_fraction_leaf * weight,
        min_gain=params.min_impurity_decrease * weight,
    )


def most_leaves(params: Parameters, training: TrainingSet) -> int:
    return params.max_leaf_nodes or (64 if training.classes else 256)


def with_growth_defaults(params: Parameters, training: TrainingSet, rows: Ints) -> Parameters:
    """Bound growth at a few times the leaf cap, and give CART's leaves a minimum.

    Shrinkage goes by the parent's size, so it cannot tame a tiny leaf of a large node. The minimum
    rises with the root of the row count, and falls with the classes that need leaves of their own.
    """
    grown_leaves = params.max_leaf_nodes or _GROWTH_BEYOND_THE_CAP * most_leaves(params, training)
    leaf_rows = params.min_samples_leaf
    if leaf_rows is None and params.algorithm == "cart":
        by_size = math.isqrt(len(rows)) // max(len(training.classes or ()), 2)
        leaf_rows = max(min(by_size, _LARGEST_LEAF_MINIMUM), 1)
    return params.model_copy(update={"max_leaf_nodes": grown_leaves, "min_samples_leaf": leaf_rows})


def rounds_of_folds(rows: Ints) -> int:
    """On a small table the luck of one deal would pick the tree, so the folds are dealt again."""
    return max(min(_ROWS_FOR_STEADY_FOLDS // len(rows), _MOST_ROUNDS), 1)


def split_penalties(training: TrainingSet) -> Floats:
    """What each feature gains on pure noise, just by offering many splits.

    The unit is the gain of one random split. The best of v thresholds gains about log log v more,
    and the best subset of categories 2 / pi more for each category beyond two.
    """
    sample = sample_rows(training.digests)

    def penalty(feature: Feature, column: Floats) -> float:
        if not feature.is_ordered:
            return CHANCE_PER_CATEGORY
        return math.log(math.log2(max(len(np.unique(column[sample])), 2)))

    return np.array(list(map(penalty, training.schema.features, training.table.columns)))
