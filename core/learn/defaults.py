"""What the tuned tree does unless it is told otherwise."""

import math

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.data.features import Feature
from whytree.core.learn.binning import sample_rows
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet

CHANCE_PER_CATEGORY = 2 / math.pi  # see `handicaps`

_GROWTH_BEYOND_THE_CAP = 4
_LARGEST_LEAF_MINIMUM = 30
_MOST_ROUNDS = 4
_ROWS_FOR_STEADY_FOLDS = 10_000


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


def handicaps(training: TrainingSet) -> Floats:
    """What each feature gains on pure noise, just by offering many splits.

    The unit is the gain of one random split. The best of v thresholds gains about log log v more,
    and the best subset of categories 2 / pi more for each category beyond two.
    """
    sample = sample_rows(training.digests)

    def handicap(feature: Feature, column: Floats) -> float:
        if not feature.is_ordered:
            return CHANCE_PER_CATEGORY
        return math.log(math.log2(max(len(np.unique(column[sample])), 2)))

    return np.array(list(map(handicap, training.schema.features, training.table.columns)))
