"""Many rows' ways down a tree."""

import math
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.kernels.columns import column_of, value_at
from whytree.core.kernels.compiling import inlined, kernel

_STRIDE = 4  # levels that rows go down between looks at which have arrived


class Splits(NamedTuple):
    """A `Tree`'s arrays, with each leaf made into a split that leads back to itself."""

    feature: Array
    threshold: Floats
    first_child: Array
    missing_branch: Ints
    first_route: Ints
    route_category: Ints
    route_branch: Ints


class Abreast(NamedTuple):
    """Scratch space for the rows that are on their way down."""

    place: Array
    row: Array
    node: Array
    before: Array


class Walks(NamedTuple):
    stuck: int
    """How many ended for want of a branch."""
    infinite: int
    """A feature that a walk found infinite, or -1."""


@kernel
def descend(splits: Splits, columns: Ints, rows: Ints, ends: Ints, abreast: Abreast) -> Walks:
    """Put in `ends` the node where each row's walk ends.

    A block of rows goes down a level at a time. Their loads overlap, and no jump depends on which
    way a row went.
    """
    places, walking, nodes, before = abreast
    stuck, infinite = 0, -1
    for first in range(0, len(rows), len(nodes)):
        count = min(len(nodes), len(rows) - first)
        for at in range(count):
            places[at], walking[at], nodes[at], ends[first + at] = (
                first + at,
                rows[first + at],
                0,
                0,
            )
        while count and splits.first_child[0]:
            for _ in range(_STRIDE):
                for at in range(count):
                    node = before[at] = nodes[at]
                    threshold = splits.threshold[node]
                    value = value_at(column_of(columns, splits.feature[node]), walking[at])
                    nodes[at] = splits.first_child[node] + (value > threshold)
                    if not abs(value - threshold) < math.inf:
                        infinite = splits.feature[node] if math.isinf(value) else infinite
                        branch = _unusual_branch(splits, node, value)
                        nodes[at] = splits.first_child[node] + branch if branch >= 0 else node
            still = 0
            for at in range(count):
                node = ends[places[at]] = nodes[at]
                if node == splits.first_child[node]:
                    continue
                if node == before[at]:
                    stuck += 1
                else:
                    places[still], walking[still], nodes[still] = places[at], walking[at], node
                    still += 1
            count = still
    return Walks(stuck, infinite)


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
