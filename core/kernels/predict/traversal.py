"""Tree traversal for many rows at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.kernels.columns import column_of, value_at
from whytree.core.kernels.compiling import inlined, kernel
from whytree.core.kernels.intrinsics import prefetch_at
from whytree.core.kernels.predict.screening import Screen, flag_rows
from whytree.core.model.tree import Tree, heaviest, offsets

_ROWS_IN_BLOCK = 32
_SCREENED_ROWS = 1024
_AHEAD = 64  # rows to prefetch ahead: later rows will probably read the same column
_STRIDE = 4  # levels to descend between checks for rows that have reached a leaf


class Splits(NamedTuple):
    """A `Tree`'s arrays, with each leaf made into a split that leads back to itself."""

    feature: Array
    threshold: Floats
    first_child: Array
    missing_branch: Ints
    first_route: Ints
    route_category: Ints
    route_branch: Ints
    otherwise: Ints
    """The branch for a value that has none of its own, or -1 to stop there."""

    @classmethod
    def of(cls, trees: Sequence[Tree], take_heavier: bool) -> Self:
        """Concatenate the trees' arrays, numbering the nodes across all of them."""

        def joined(name: str) -> Array:
            return np.concatenate([getattr(tree, name) for tree in trees])

        child_count, feature = joined("child_count"), joined("feature")
        own, is_leaf = np.arange(len(feature)), child_count == 0
        owner = np.arange(len(trees)).repeat([len(tree) for tree in trees])
        is_child = np.diff(owner, prepend=-1) == 0
        otherwise = np.full(len(own), -1, np.int32)
        if take_heavier:
            otherwise[~is_leaf] = heaviest(joined("weight")[is_child], child_count[~is_leaf])
        of_parent = np.full(len(own), feature.max(initial=0))
        of_parent[is_child] = feature.repeat(child_count)
        return cls(
            np.where(is_leaf, of_parent, feature).astype(np.uint32),
            np.where(is_leaf, np.finfo(float).max, joined("threshold")),
            np.where(is_leaf, own, offsets(child_count)[:-1] + owner + 1).astype(np.uint32),
            joined("missing_branch"),
            offsets(joined("route_count")),
            joined("route_category"),
            joined("route_branch"),
            otherwise,
        )


class RowBlock(NamedTuple):
    """Scratch space for the block of rows that is being traversed."""

    place: Array
    row: Array
    node: Array
    before: Array

    @classmethod
    def new(cls) -> Self:
        return cls(*np.empty((len(cls._fields), _ROWS_IN_BLOCK), np.uint32))


@kernel
def descend(
    splits: Splits, columns: Ints, rows: Ints, ends: Ints, row_block: RowBlock, root: int
) -> int:
    """Put in `ends` the node where each row stops, and count those with no matching branch.

    A block of rows descends one level at a time, so that their memory loads overlap and no CPU
    branch depends on which way a row went.
    """
    places, active, nodes, before = row_block
    stuck = 0
    for first in range(0, len(rows), len(nodes)):
        count = min(len(nodes), len(rows) - first)
        for at in range(count):
            places[at], active[at] = first + at, rows[first + at]
            nodes[at] = ends[first + at] = root
        while count and splits.first_child[root] != root:
            for _ in range(_STRIDE):
                for at in range(count):
                    node = before[at] = nodes[at]
                    threshold = splits.threshold[node]
                    column = column_of(columns, splits.feature[node])
                    value = value_at(column, active[at])
                    prefetch_at(column[0] + column[1] * (active[at] + _AHEAD))
                    nodes[at] = splits.first_child[node] + (value > threshold)
                    if not abs(value - threshold) < math.inf:
                        # Infinity is refused later, but must not pass a leaf's threshold now.
                        branch = -1 if math.isinf(value) else branch_of(splits, node, value)
                        nodes[at] = splits.first_child[node] + branch if branch >= 0 else node
            still = 0
            for at in range(count):
                node = ends[places[at]] = nodes[at]
                if node == splits.first_child[node]:
                    continue
                if node == before[at]:
                    stuck += 1
                else:
                    places[still], active[still], nodes[still] = places[at], active[at], node
                    still += 1
            count = still
    return stuck


@kernel
def descend_and_screen(
    splits: Splits,
    columns: Ints,
    screen: Screen,
    rows: Ints,
    ends: Ints,
    row_block: RowBlock,
    root: int,
) -> int:
    """`descend` and `flag_rows` for consecutive rows.

    Each block is checked while its traversal has left it in cache, so the table is read only once.
    """
    stuck = 0
    for first in range(0, len(rows), _SCREENED_ROWS):
        some = rows[first : first + _SCREENED_ROWS]
        stuck += descend(splits, columns, some, ends[first : first + len(some)], row_block, root)
        start = int(rows[0]) + first
        flag_rows(screen, start, start + len(some))
    return stuck


@inlined
def branch_of(splits: Splits, node: int, value: float) -> int:
    """The branch for any value at any split; -1 if there is none."""
    if math.isnan(value):
        branch = splits.missing_branch[node]
    elif not math.isnan(splits.threshold[node]):
        return int(value > splits.threshold[node])
    else:
        route = splits.first_route[node]
        count = splits.first_route[node + 1] - route
        while count > 1:
            half = count // 2
            route += half * (splits.route_category[route + half] <= value)
            count -= half
        branch = splits.route_branch[route] if splits.route_category[route] == value else -1
    return int(branch if branch >= 0 else splits.otherwise[node])


@kernel
def look_up(table: Floats, nodes: Ints, found: Floats) -> None:
    """`found = table[nodes]`, which numpy does several times more slowly for short rows."""
    for at in range(len(nodes)):
        for slot in range(table.shape[1]):
            found[at, slot] = table[np.uint32(nodes[at]), slot]
