"""Regularisation: the stopping limits of one tree, and the split penalty of each feature."""

import math
from typing import Any

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.data.features import Feature
from whytree.core.kernels.search.impurity import ENTROPY, GINI, SQUARED_ERROR
from whytree.core.kernels.search.state import Limits
from whytree.core.learn.binning import sample_rows
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet

_CRITERIA = {"gini": GINI, "squared_error": SQUARED_ERROR}  # gain ratio, too, is built on entropy
_NO_LIMIT = 2**31 - 1
_IN_AN_ENSEMBLE: dict[str, Any] = {"step": 0.5, "most_retried": 5}
"""An ensemble follows no one split all the way, so a weaker one serves."""
CHANCE_PER_CATEGORY = 2 / math.pi  # see `split_penalties`


def limits_for(
    params: Parameters, training: TrainingSet, rows: Ints, weights: Array | None = None
) -> Limits:
    """`weights`, if given, replace those of the training set."""

    def count(limit: float) -> int:
        return limit if isinstance(limit, int) else math.ceil(limit * len(rows))

    weight, weights = float(len(rows)), training.weights if weights is None else weights
    if weights is not None and (params.min_weight_fraction_leaf or params.min_impurity_decrease):
        weight = math.fsum(weights[rows])
    min_leaf_rows = count(params.min_samples_leaf or 1)
    limits = Limits(
        criterion=_CRITERIA.get(params.criterion_for(training.classes is None), ENTROPY),
        max_depth=params.max_depth or _NO_LIMIT,
        max_leaves=params.max_leaf_nodes or 0,
        min_split_rows=max(count(params.min_samples_split), 2 * min_leaf_rows),
        min_leaf_rows=min_leaf_rows,
        min_leaf_weight=params.min_weight_fraction_leaf * weight,
        min_gain=params.min_impurity_decrease * weight,
    )
    return limits._replace(**_IN_AN_ENSEMBLE) if params.is_ensemble else limits


def split_penalties(training: TrainingSet) -> Floats:
    """What each feature is expected to gain on pure noise, because it has many possible splits.

    The unit is the gain of one random split. The best of v thresholds gains about log log v more,
    and the best subset of categories 2 / pi more for each category beyond two.
    """
    sample = sample_rows(training.row_keys())

    def penalty(feature: Feature, column: Floats) -> float:
        if not feature.is_ordered:
            return CHANCE_PER_CATEGORY
        return math.log(math.log2(max(len(np.unique(column[sample])), 2)))

    return np.array(list(map(penalty, training.schema.features, training.table.columns)))
