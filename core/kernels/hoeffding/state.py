"""The arrays of a Hoeffding tree.

A row's *number* is its index in the stream. The latest rows are kept in a ring buffer, `Window`,
with row n at *place* n % size. Each leaf's rows form a linked list from newest to oldest.
"""

from typing import Any, NamedTuple

import numpy as np

from whytree.core.arrays import Array, Bytes, Floats, Ints
from whytree.core.kernels.compiling import record_type
from whytree.core.kernels.predict.traversal import RowBlock, Splits
from whytree.core.kernels.search.categorical import Groups
from whytree.core.kernels.search.state import Search
from whytree.core.kernels.sorting import Sorter

ORDERED_BINS = 32
"""Of an ordered feature. As in `learn.binning.Bins`, the first holds missing values."""

EDGE_SAMPLE = 64
"""How many of a leaf's rows its edges are drawn from."""

NEVER_EXCEEDED = float(np.finfo(float).max)
"""The threshold of a leaf in `Splits`."""

ROOT: Any = np.int64(0)  # for a plain 0, numba would compile `descend` once more

NUMBER, DATE, CATEGORY = range(3)

NODE = record_type(
    parent=np.int64,
    depth=np.int64,
    # A leaf's rows. Those numbered `untallied` or more are not yet in its histogram.
    newest=np.int64,
    untallied=np.int64,
    histogram=np.int64,
    squares=np.float64,  # of the weights in the histogram
    # Its row count, and the counts at which it next searches and next redraws its bin edges.
    rows=np.int64,
    search_at=np.int64,
    redraw_at=np.int64,
    # The drift test: mistakes above the usual rate, since the row numbered `stable_until`.
    watched=np.float64,
    mistakes=np.float64,
    excess=np.float64,
    stable_until=np.int64,
)

COUNTERS = record_type(rows=np.int64, nodes=np.int64, drifted=np.int64)


class Settings(NamedTuple):
    grace_period: int
    surprisal: float
    """ln(1 / delta)"""
    tau: float
    max_depth: int
    min_leaf_rows: int
    drift_at: float
    """The excess of mistakes that means drift; infinite if drift is ignored."""


class StreamTree(NamedTuple):
    """The tree so far. Children come after their parent, and side by side."""

    counters: Array
    nodes: Array
    classes: Floats
    """[node, class, WEIGHTED or RAW]"""
    splits: Splits


class Window(NamedTuple):
    values: Floats
    """[place, feature]"""
    labels: Ints
    weights: Floats
    node: Ints
    """Where the row's walk ends."""
    earlier: Ints
    """The number of the row before it at its leaf."""


class Histograms(NamedTuple):
    """Histograms that leaves borrow. A feature's bins are `first_bin[f] : first_bin[f + 1]`.

    A category's bin is its `categorical.group_of`, and the last is for those past the limit.
    """

    kinds: Ints
    first_bin: Ints
    owner: Ints
    tallies: Floats
    """[histogram, bin, class, WEIGHTED or RAW]"""
    edges: Floats
    """[histogram, feature, bin] Each is the value of a tallied row, and the highest in its bin."""
    lowest: Floats
    """[histogram, feature, bin]"""


class Batch(NamedTuple):
    columns: Ints
    labels: Ints
    weights: Floats


class Scratch(NamedTuple):
    window_columns: Ints
    places: Ints
    ends: Ints
    ahead: Ints
    """[0] some of a batch's rows, and [1] where their walks end."""
    row_block: RowBlock
    block: Floats
    block_columns: Ints
    block_bins: Bytes
    bins_used: Ints
    numbers: Floats
    totals: Floats
    """[bin] One feature's histogram, as the searches read it."""
    search: Search
    groups: Groups
    sorter: Sorter


class Context(NamedTuple):
    tree: StreamTree
    window: Window
    store: Histograms
    settings: Settings
    scratch: Scratch
