"""Screening: finding the rows of a table that hold infinity or a value out of bounds."""

from typing import NamedTuple, Self

import numpy as np

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.data.encoding import EncodedTable
from whytree.core.kernels.compiling import inlined, kernel
from whytree.core.kernels.intrinsics import FLOAT_BYTES, float_among

_CELLS_AT_ONCE = 512


class Screen(NamedTuple):
    runs: Ints
    """`EncodedTable.runs`"""
    lows: Floats
    highs: Floats
    """Each feature's limits, repeated for `tile` rows to line up with a row-major matrix."""
    tile: int
    flagged: Flags
    """The result, for each row."""

    @classmethod
    def of(cls, table: EncodedTable, limits: Floats) -> Self:
        """`limits` is [feature, 2]: the least and the greatest code that pass."""
        tile = max(_CELLS_AT_ONCE // len(limits), 1)
        lows, highs = np.tile(limits[:, 0], tile), np.tile(limits[:, 1], tile)
        return cls(table.runs, lows, highs, tile, np.zeros(table.rows, bool))


@kernel
def flag_rows(screen: Screen, start: int, stop: int) -> None:
    """Flag the rows in a stretch with a value beyond its limits. A missing value passes.

    Cells that lie end to end are first checked together, which is vectorised.
    """
    feature = 0
    for run in range(len(screen.runs)):
        address, stride, width = screen.runs[run, 0], screen.runs[run, 1], screen.runs[run, 2]
        is_column = width == 1 and stride == FLOAT_BYTES
        is_matrix = len(screen.runs) == 1 and stride == FLOAT_BYTES * width
        step = _CELLS_AT_ONCE if is_column else screen.tile
        for first in range(start, stop, step):
            rows, at = min(step, stop - first), address + stride * first
            if is_column:
                is_clear = not _column_is_beyond(screen, feature, at, rows)
            else:
                is_clear = is_matrix and not _is_beyond(screen, 0, at, rows * width)
            if not is_clear:
                for row in range(rows):
                    beyond = _is_beyond(screen, feature, at + stride * row, width)
                    screen.flagged[first + row] |= beyond
        feature += width


@inlined
def _is_beyond(screen: Screen, feature: int, address: int, cells: int) -> bool:
    """For adjacent cells of successive features, beginning with `feature`."""
    beyond = False
    for cell in range(cells):
        value, at = float_among(address, cell), np.uint64(feature + cell)
        beyond |= (value < screen.lows[at]) | (value > screen.highs[at])
    return beyond


@inlined
def _column_is_beyond(screen: Screen, feature: int, address: int, cells: int) -> bool:
    """For adjacent cells of one feature."""
    low, high, beyond = screen.lows[feature], screen.highs[feature], False
    for cell in range(cells):
        value = float_among(address, cell)
        beyond |= (value < low) | (value > high)
    return beyond
