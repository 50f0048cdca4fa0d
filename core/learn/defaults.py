"""What the tuned tree does unless it is told otherwise."""

from whytree.core.arrays import Ints
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet

CAUTION = 0.0
_GROWTH_BEYOND_THE_CAP = 4


def most_leaves(params: Parameters, training: TrainingSet) -> int:
    return params.max_leaf_nodes or (64 if training.classes else 256)


def with_growth_defaults(params: Parameters, training: TrainingSet, rows: Ints) -> Parameters:
    grown_leaves = params.max_leaf_nodes or _GROWTH_BEYOND_THE_CAP * most_leaves(params, training)
    leaf_rows = params.min_samples_leaf
    if leaf_rows is None and params.algorithm == "cart":
        leaf_rows = max(1, min(30, len(rows) // 100))
    return params.model_copy(update={"max_leaf_nodes": grown_leaves, "min_samples_leaf": leaf_rows})
