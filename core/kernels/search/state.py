"""The arrays and records that split searches share."""

from typing import Any, NamedTuple, Self

import numpy as np

from whytree.core.arrays import Array, Bytes, Flags, Floats, Ints
from whytree.core.kernels.compiling import record_type

Struct = Any
"""One element of a numpy record array."""

NOWHERE = -1
NONE: Any = np.int64(NOWHERE)  # as an argument: for a plain -1, numba compiles the callee again
MOST_TO_ENUMERATE = 12
"""The most categories of which a search tries every subset."""
LEFT, RIGHT = range(2)
WEIGHTED, RAW = range(2)
"""The two counts of a class: the weight of its rows, and their number."""


class Data(NamedTuple):
    """The training rows. Nothing here changes while trees grow."""

    columns: Ints
    categories: Ints
    """Each feature's number of categories, or -1 for an ordered one."""
    bins: Bytes
    bins_by_feature: Bytes
    edges: Floats
    bins_used: Ints
    """These four are `learn.binning.Bins`. They are empty for a table too small to need them."""
    penalties: Floats
    """Subtracted from each feature's gains; see `learn.limits.split_penalties`."""
    targets: Floats = np.empty(0)
    """Empty for classes."""
    weights: Floats = np.empty(0)
    """Empty if all are alike, or if they are whole numbers that `RowStats` holds already."""
    rounded: Flags = np.empty(0, np.bool_)
    """Which features' cuts are rounded; see `cart.rounding`. Only CART reads it."""
    directions: Ints = np.empty(0, np.int64)
    """Each feature's monotone constraint: 1, -1 or 0. Empty if there are none."""


class RowStats(NamedTuple):
    """Quantised statistics: what each row adds to a vector of totals.

    Sums must be exact, so that row order cannot change them. Counts are. Weights and targets are
    rounded at each node to multiples of a power of two (the *grid*), on which every sum is exact.
    """

    labels: Array
    """Each row's class. Empty for a regression."""
    quantised: Floats
    """[row] = (weight, moment), rounded to the grid. Empty if rows are only counted."""


class Limits(NamedTuple):
    criterion: int
    max_depth: int
    max_leaves: int
    """0 for no limit. With a limit the tree grows best split first, and otherwise depth first."""
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_weight: float
    min_gain: float
    """A weight times a fall in impurity. Weights are in the units of `TrainingSet.weights`."""
    sort_below: int = 0
    """Nodes with fewer rows are searched in sorted lists, and the others in histograms."""
    max_features: int = 0
    """How many features a node draws at random to search. 0 for all."""
    seed: int = 0
    keeps_lists: bool = True
    """If not, a node sorts only the features that it draws, and its children inherit nothing."""
    step: float = 1.0
    """The share of the way from a node's mean to its children's at which `held_out` judges."""
    most_retried: int = MOST_TO_ENUMERATE
    """Up to how many categories every subset is tried, if a leaf minimum forbids the best."""


NODE = record_type(
    # Its rows are rows[start:stop].
    start=np.int32,
    stop=np.int32,
    depth=np.int32,
    first_child=np.int32,
    weight=np.float64,
    mean=np.float64,
    impurity=np.float64,
    # Its best split. Until that is made, `low` is any value that separates the two sides.
    feature=np.int32,
    missing_branch=np.int32,
    gain=np.float64,
    priority=np.float64,
    low=np.float64,
    high=np.float64,
    first_route=np.int64,
    route_count=np.int32,
    # What its search reads: a histogram, or lists that begin at lists[first_entry].
    histogram=np.int32,
    first_entry=np.int64,
    list_stride=np.int32,
    bounds_failed=np.bool_,
)

BEST_SPLIT = record_type(
    # The node's limits, in the units of its totals.
    criterion=np.int64,
    min_rows=np.float64,
    min_weight=np.float64,
    risk=np.float64,
    tolerance=np.float64,
    step=np.float64,
    most_retried=np.int64,
    chance=np.float64,  # what one random split would gain
    # The best split so far. Its score is its gain less its penalty.
    feature=np.int64,
    cut=np.float64,
    missing_branch=np.int64,
    route_count=np.int64,
    gain=np.float64,
    score=np.float64,
    # The feature being searched: its penalty, and the least gain that could win.
    penalty=np.float64,
    per_category=np.float64,
    bar=np.float64,
    # Its monotone constraint (1, -1 or 0), and the slot of the totals whose mean that binds.
    direction=np.int64,
    slot=np.int64,
)


class Search(NamedTuple):
    """The search of one node. All but `best` are vectors of totals."""

    best: Array
    totals: Floats
    shares: Floats
    emphasis: Floats
    """With `shares`, the coefficients of the upper bound on a gain; see `best_split`."""
    missing: Floats
    left: Floats
    spare: Floats

    @classmethod
    def of_width(cls, width: int) -> Self:
        return cls(np.zeros(1, BEST_SPLIT), *np.zeros((len(cls._fields) - 1, width)))
