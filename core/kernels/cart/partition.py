"""Partitioning a node's rows between its children."""

import math

import numpy as np

from whytree.core.arrays import Array, Bytes, Ints
from whytree.core.kernels.columns import column_of, value_at
from whytree.core.kernels.compiling import inlined
from whytree.core.kernels.search.categorical import group_of
from whytree.core.kernels.search.histograms import BINS
from whytree.core.kernels.search.state import NOWHERE, RIGHT, Data, Struct
from whytree.core.kernels.sorting import Sorter

_WORTH_BINS = 256  # rows; in a smaller node the bins save too few reads of values


@inlined
def partition_rows(
    data: Data,
    node: Struct,
    routes: Ints,
    branches: Ints,
    rows: Ints,
    sorter: Sorter,
    goes_right: Bytes,
) -> int:
    """Stable partition: move the left child's rows to the front, and count them.

    This also completes the node's split: `low` and `high` become the values on either side of the
    cut, and missing values lose their branch if the node has none.
    """
    sides = sorter.buckets
    if len(routes):
        any_missing = _sides_by_category(data, node, routes, branches, rows, sides)
    else:
        any_missing = _sides_by_order(data, node, rows, sides)
    node.missing_branch = node.missing_branch if any_missing else NOWHERE
    lefts = partition_by_side(rows, sides, sorter.items)
    if node.first_entry != NOWHERE:
        for at, row in enumerate(rows):
            goes_right[np.uint32(row)] = at >= lefts
    return lefts


@inlined
def _sides_by_category(
    data: Data, node: Struct, routes: Ints, branches: Ints, rows: Ints, sides: Array
) -> bool:
    """Fill `sides` with each row's branch, and say whether any value is missing."""
    column, any_missing = column_of(data.columns, node.feature), False
    feature, bins = np.uint32(node.feature), data.bins_by_feature
    branches[0] = node.missing_branch
    for route in range(len(routes)):
        branches[routes[route, 0] + 1] = routes[route, 1]
    is_binned = len(data.edges) > 0 and data.bins_used[feature] > 0  # its bins are then its groups
    for at, row in enumerate(rows):
        group = bins[feature, np.uint32(row)] if is_binned else group_of(value_at(column, row))
        sides[at] = branches[group]
        any_missing |= group == 0
    node.low, node.high = -math.inf, math.inf
    return any_missing


@inlined
def _sides_by_order(data: Data, node: Struct, rows: Ints, sides: Array) -> bool:
    """The same for a threshold. It also finds `low` and `high`, the values nearest the cut.

    Reading a row's one-byte bin misses the cache less often than reading its value. So the value is
    read only in bins `first` to `last`, which could still hold a value nearer the cut than any so
    far. For other rows, the bin alone gives the side.
    """
    feature, cut, missing_right = np.uint32(node.feature), node.low, node.missing_branch == RIGHT
    column, bins, edges = column_of(data.columns, node.feature), data.bins_by_feature, data.edges
    is_binned = len(edges) > 0 and data.categories[feature] < 0 and len(rows) >= _WORTH_BINS
    low, high, any_missing = -math.inf, math.inf, False
    first, last = 0, BINS
    for at, row in enumerate(rows):
        own = np.int64(bins[feature, np.uint32(row)] if is_binned else 0)
        if np.uint64(own - first) >= np.uint64(last + 1 - first):  # outside, in one comparison
            sides[at] = (own > last) | ((own == 0) & missing_right)
            any_missing |= own == 0
            continue
        value = value_at(column, row)
        sides[at] = (value > cut) | (math.isnan(value) & missing_right)
        any_missing |= math.isnan(value)
        # These branches are rarely taken, so the CPU predicts them well.
        if (value > low) & (value <= cut):
            low = value
            if is_binned:
                first = own + (value == edges[feature, own])
        if (value < high) & (value > cut):
            high = value
            if is_binned:
                last = own - (math.nextafter(value, -math.inf) == edges[feature, own - 1])
    node.low, node.high = low, high
    return any_missing


@inlined
def partition_by_side(rows: Ints, sides: Array, spare: Ints) -> int:
    """Stable partition: move the rows whose side is 0 to the front, and count them.

    Callers compute `sides` in a separate pass. In one loop, each store's address would depend on a
    cache miss, and that would stall the loads after it.
    """
    lefts = rights = np.uint64(0)
    for at, row in enumerate(rows):
        right = np.uint64(sides[at])
        rows[lefts] = spare[rights] = row
        lefts += np.uint64(1) - right
        rights += right
    behind = rows[lefts:]
    for at in range(len(behind)):
        behind[at] = spare[at]
    return int(np.int64(lefts))
