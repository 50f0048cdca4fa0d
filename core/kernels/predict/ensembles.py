"""Summing many trees' answers for many rows.

Trees far outnumber columns, so a tile of rows is first copied into a form in which any step, on a
number, a category or a missing value, is the same few instructions and no CPU branch.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from whytree.core.arrays import Array, Flags, Floats, Ints
from whytree.core.kernels.columns import column_of, value_at
from whytree.core.kernels.compiling import inlined, kernel, record_type
from whytree.core.kernels.predict.traversal import Splits, branch_of

# A row goes right if its value is above the threshold, or its bit is in the mask. A node that this
# cannot describe has a threshold of NaN, and is read from `Splits`.
FORK = record_type(threshold=np.float64, mask=np.uint64, column=np.uint32, first_child=np.uint32)
CELL = record_type(value=np.float64, bit=np.uint64)
_MISSING_BIT, _OTHER_BIT, _FIRST_CATEGORY_BIT = range(3)
_MASKED_CATEGORIES = 64 - _FIRST_CATEGORY_BIT

_TILE_CELLS, _MOST_TILE_ROWS = 1 << 15, 2048
_ROWS_IN_BLOCK = 128
_STRIDE = 4  # levels to descend between checks for rows that have reached a leaf


class Forest(NamedTuple):
    """Several trees whose `Splits` are concatenated."""

    roots: Ints
    """Each tree's first node, and then the number of nodes."""
    outputs: Ints
    """Each tree's first output. It adds to as many as `values` has columns."""
    values: Floats
    forks: Array


class Tile(NamedTuple):
    """Scratch space: some rows' cells, and the block of them that is being traversed."""

    cells: Array
    """[row * columns + column]"""
    ends: Array
    """[row]"""
    chosen: Array
    """The rows that one tree answers."""
    places: Array
    nodes: Array

    @classmethod
    def new(cls, rows: int, columns: int) -> Self:
        rows = max(min(rows, _TILE_CELLS // columns, _MOST_TILE_ROWS), 1)
        block = np.empty((2, _ROWS_IN_BLOCK), np.uint32)
        return cls(np.empty(rows * columns, CELL), *np.empty((2, rows), np.uint32), *block)


def forks_of(splits: Splits, child_count: Ints, asked: Ints) -> Array:
    """`asked` lists, in order, the features that a tile holds."""
    owner = np.arange(len(child_count)).repeat(np.diff(splits.first_route))
    is_right = splits.otherwise == 1
    is_exception = splits.route_branch != splits.otherwise[owner]
    shifts = np.minimum(splits.route_category + _FIRST_CATEGORY_BIT, 63).astype(np.uint64)
    running = np.r_[np.zeros(1, np.uint64), np.cumsum(is_exception.astype(np.uint64) << shifts)]
    has_routes = np.isnan(splits.threshold)
    otherwise = np.where(has_routes & is_right, ~np.uint64(1 << _MISSING_BIT), np.uint64(0))
    missing_right = np.where(splits.missing_branch < 0, is_right, splits.missing_branch == 1)
    forks = np.empty(len(child_count), FORK)
    forks["mask"] = otherwise ^ np.diff(running[splits.first_route]) | missing_right
    forks["threshold"] = np.where(has_routes | (child_count == 0), np.inf, splits.threshold)
    forks["threshold"][child_count > 2] = np.nan
    forks["threshold"][owner[is_exception & (splits.route_category >= _MASKED_CATEGORIES)]] = np.nan
    forks["column"] = np.searchsorted(asked, np.arange(asked[-1] + 1))[splits.feature]
    forks["first_child"] = splits.first_child
    return forks


@kernel
def add_up(
    splits: Splits,
    forest: Forest,
    columns: Ints,
    rows: Ints,
    counted: Flags,
    totals: Floats,
    tile: Tile,
) -> None:
    """Add each tree's answer to `totals[row]`, in order, if `counted[tree, row]` or it is empty."""
    for first in range(0, len(rows), len(tile.ends)):
        some = rows[first : first + len(tile.ends)]
        _load(tile, columns, some)
        for tree, output in enumerate(forest.outputs):
            count = 0
            for at in range(len(some)):
                tile.chosen[np.uint32(count)] = at
                count += not len(counted) or counted[tree, first + at]
            for start in range(0, count, _ROWS_IN_BLOCK):
                block = tile.chosen[start : min(start + _ROWS_IN_BLOCK, count)]
                for at, place in enumerate(block):
                    tile.places[at], tile.nodes[at] = place, forest.roots[tree]
                _descend(splits, forest.forks, tile, len(columns), np.uint64(len(block)))  # type: ignore[arg-type]
            for slot in range(forest.values.shape[1]):
                own, values = totals[first:, output + slot], forest.values[:, slot]
                for place in tile.chosen[:count]:
                    own[place] += values[tile.ends[place]]


@inlined
def _load(tile: Tile, columns: Ints, rows: Ints) -> None:
    for feature in range(len(columns)):
        column = column_of(columns, feature)
        for at, row in enumerate(rows):
            cell, value = tile.cells[np.uint32(at * len(columns) + feature)], value_at(column, row)
            is_masked = (value >= 0) & (value < _MASKED_CATEGORIES)
            other = _MISSING_BIT if math.isnan(value) else _OTHER_BIT
            bit = int(value) + _FIRST_CATEGORY_BIT if is_masked else other
            cell.value, cell.bit = value, np.uint64(1) << np.uint64(bit)


@inlined
def _descend(splits: Splits, forks: Array, tile: Tile, width: int, count: int) -> None:
    """The block's rows go down a level at a time, so that their memory loads overlap."""
    cells, ends, _, places, nodes = tile
    while count:
        for _level in range(_STRIDE):
            for at in range(count):
                nodes[at] = _step(splits, forks, cells, np.uint64(places[at] * width), nodes[at])  # type: ignore[arg-type]
        # A pass of its own: some hosts make loads wait for a store whose address is not yet known.
        still = np.uint32(0)
        for at in range(count):
            place, node = places[at], nodes[at]
            is_inner = forks[node].first_child != node
            places[still], nodes[still], ends[place] = place, node, node
            still += np.uint32(is_inner)
        count = still  # type: ignore[assignment]


@inlined
def _step(splits: Splits, forks: Array, cells: Array, row_start: int, node: int) -> int:
    fork = forks[node]
    cell = cells[row_start + fork.column]
    if math.isnan(fork.threshold):
        return np.uint32(fork.first_child + branch_of(splits, node, cell.value))  # type: ignore[return-value]
    goes_right = (cell.value > fork.threshold) | (cell.bit & fork.mask != 0)
    return np.uint32(fork.first_child + goes_right)  # type: ignore[return-value]
