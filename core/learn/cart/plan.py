"""What is settled before a CART tree grows: its limits, its bins and the kernel's inputs."""

import math
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.kernels.search.impurity import FIRST_CLASS, MOMENT
from whytree.core.kernels.search.state import Data, Limits, RowStats
from whytree.core.learn.binning import Bins
from whytree.core.learn.limits import limits_for
from whytree.core.learn.monotone import directions_for
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.size import SizeLimit

SORT_BELOW = 512
"""A histogram costs the same for any node, and below this many rows sorted lists cost less."""

_LARGEST_LEAF_MINIMUM = 30
_LEAST_LIST_ENTRIES = 1 << 20


class Plan(NamedTuple):
    """What all threads that grow one tree share."""

    data: Data
    stats: RowStats
    limits: Limits
    rows: Ints
    """Partitioned in place. Threads hold different nodes, so their ranges never overlap."""
    classes: int
    table_rows: int
    list_entries: int
    size_limit: SizeLimit
    constrained_slot: int
    """Where the totals hold what monotone constraints are about."""


def prepare_tuning(training: TrainingSet, params: Parameters, rows: Ints) -> Parameters:
    """Bin the table on all threads before the folds start, and set the default leaf size.

    Shrinkage depends on the parent's size, so it cannot correct a tiny leaf of a large node. The
    minimum rises with the square root of the row count, and falls with the number of classes.
    A regression's is lower: a few rows with a far-off target can hold much of its squared error.
    """
    bins_for(training)
    root = math.isqrt(len(rows))
    by_size = root // len(training.classes) if training.classes else root // 8 + 1
    leaf_rows = params.min_samples_leaf or max(min(by_size, _LARGEST_LEAF_MINIMUM), 1)
    return params.model_copy(update={"min_samples_leaf": leaf_rows})


def bins_for(training: TrainingSet) -> Bins:
    return training.bins if needs_bins(training) else Bins.none()


def needs_bins(training: TrainingSet) -> bool:
    return len(training) >= 4 * _sort_below(training)


def make_plan(
    training: TrainingSet,
    params: Parameters,
    rows: Ints,
    penalties: Floats | None = None,
) -> Plan:
    regression, nothing = training.classes is None, np.empty(0)
    bins = bins_for(training)
    features = training.schema.features
    categories = [-1 if f.is_ordered else f.code_count for f in features]
    directions = directions_for(training, params)
    data = Data(
        training.table.addresses,
        np.array(categories, np.int64),
        *bins,
        penalties=np.zeros(len(categories)) if penalties is None else penalties,
        targets=training.outcomes if regression else nothing,
        weights=nothing if training.weights is None else training.weights,
        rounded=np.array([params.is_tuned and f.kind == "number" for f in features]),
        directions=np.array(directions.signs, np.int64),
    )
    only_counted = not regression and training.weights is None
    stats = RowStats(
        labels=np.empty(0, np.int32) if regression else training.outcomes,
        quantised=np.ones((0 if only_counted else len(training), 2)),
    )
    sort_below = _sort_below(training) if needs_bins(training) else len(training) + 1
    limits = limits_for(params, training, rows)._replace(sort_below=sort_below)
    # Where leaves are limited, several trees grow at once, so each gets less room for lists.
    entries = len(rows) * len(categories)
    if limits.max_leaves and needs_bins(training):
        entries = min(entries, max(entries // 16, _LEAST_LIST_ENTRIES))
    sizes = len(training.classes or ()), len(training), entries
    slot = MOMENT if regression else FIRST_CLASS + directions.output
    return Plan(data, stats, limits, rows.astype(np.int32), *sizes, training.size_limit, slot)


def resampled(plan: Plan, drawn: Ints) -> Plan:
    """The plan for a bootstrap sample, which holds each row of the table `drawn` times."""
    data, quantised = plan.data, np.empty((len(drawn), 2))
    quantised[:, 0] = drawn
    if len(data.weights):
        data = data._replace(weights=data.weights * drawn)
    rows = plan.rows.compress(drawn.take(plan.rows) > 0)
    return plan._replace(data=data, stats=RowStats(plan.stats.labels, quantised), rows=rows)


def _sort_below(training: TrainingSet) -> int:
    return SORT_BELOW * max(len(training.classes or ()) // 2, 1)
