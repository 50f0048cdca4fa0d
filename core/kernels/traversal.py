"""Many rows' ways down a tree."""

import math
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.kernels.columns import column_of, value_at
from whytree.core.kernels.compiling import inlined, kernel


class Splits(NamedTuple):
    """The arrays of a `Tree` that a walk reads."""

    feature: Ints
    threshold: Floats
    first_child: Ints
    missing_branch: Ints
    first_route: Ints
    route_category: Ints
    route_branch: Ints


@kernel
def descend(splits: Splits, columns: Ints, rows: Ints, ends: Ints, walking: Ints) -> int:
    """Put in `ends` the node where each row's walk ends. Returns a feature met infinite, or -1.

    A block of `len(walking)` rows goes down a level at a time. Their loads overlap, and no jump
    depends on which way a row went.
    """
    infinite = -1
    for first in range(0, len(rows), len(walking)):
        count = min(len(walking), len(rows) - first)
        for at in range(count):
            walking[at], ends[first + at] = first + at, 0
        while count and splits.feature[0] >= 0:
            still = 0
            for at in range(count):
                place = np.uint32(walking[at])
                node = np.uint32(ends[place])
                feature, threshold = splits.feature[node], splits.threshold[node]
                value = value_at(column_of(columns, np.uint32(feature)), rows[place])
                branch = np.int64(value > threshold)
                if not abs(value - threshold) < math.inf:
                    infinite = feature if math.isinf(value) else infinite
                    branch = _unusual_branch(splits, node, value)
                    if branch < 0:
                        continue
                child = np.uint32(splits.first_child[node] + branch)
                ends[place], walking[np.uint32(still)] = child, place
                still += splits.feature[child] >= 0
            count = still
    return infinite


@inlined
def _unusual_branch(splits: Splits, node: int, value: float) -> int:
    """The branch for a missing value, a category or an infinite threshold; -1 if there is none."""
    if math.isnan(value):
        return int(splits.missing_branch[node])
    if not math.isnan(splits.threshold[node]):
        return int(value > splits.threshold[node])
    route = splits.first_route[node]
    count = splits.first_route[node + 1] - route
    while count > 1:
        half = count // 2
        route += half * (splits.route_category[route + half] <= value)
        count -= half
    return int(splits.route_branch[route]) if splits.route_category[route] == value else -1


@kernel
def look_up(table: Floats, nodes: Ints, found: Floats) -> None:
    """`found = table[nodes]`, which numpy does several times more slowly for short rows."""
    for at in range(len(nodes)):
        for slot in range(table.shape[1]):
            found[at, slot] = table[np.uint32(nodes[at]), slot]
