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
from whytree.core.model.tree import Tree, offsets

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

        sizes = np.array([len(tree) for tree in trees])
        root, is_leaf = np.repeat(offsets(sizes)[:-1], sizes), joined("child_count") == 0
        feature, own = joined("feature"), np.arange(len(root))
        return cls(
            np.where(is_leaf, feature[joined("parent") + root], feature).clip(0).astype(np.uint32),
            np.where(is_leaf, np.finfo(float).max, joined("threshold")),
            np.where(is_leaf, own, joined("first_child") + root).astype(np.uint32),
            joined("missing_branch"),
            offsets(joined("route_count")),
            joined("route_category"),
            joined("route_branch"),
            joined("heavier_branch") if take_heavier else np.full(len(root), -1, np.int32),
        )


class Forest(NamedTuple):
    """Several trees whose `Splits` are concatenated."""

    roots: Ints
    """Each tree's first node, and then the number of nodes."""
    outputs: Ints
    """Each tree's first output. It adds to as many as `values` has columns."""
    values: Floats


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


@kernel
def add_up(
    splits: Splits,
    forest: Forest,
    columns: Ints,
    rows: Ints,
    totals: Floats,
    ends: Ints,
    row_block: RowBlock,
) -> None:
    """Add each tree's answer to `totals[row]`, in order."""
    for first in range(0, len(rows), len(ends)):
        some = rows[first : first + len(ends)]
        for tree, root in enumerate(forest.roots[:-1]):
            descend(splits, columns, some, ends, row_block, root)
            for at in range(len(some)):
                for slot in range(forest.values.shape[1]):
                    totals[first + at, forest.outputs[tree] + slot] += forest.values[ends[at], slot]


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
