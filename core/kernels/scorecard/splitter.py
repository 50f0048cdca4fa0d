"""Each feature's best split of one leaf, by Newton gain summed over the outputs.

A histogram is [output, cell, slot]. The features' bins lie end to end as *cells*, and each
feature's first bin holds its missing values.
"""

from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Array, Bytes, Flags, Floats, Ints
from whytree.core.kernels.compiling import helper, inlined, kernel, record_type
from whytree.core.kernels.intrinsics import add_four
from whytree.core.kernels.scorecard.newton import HESSIAN, MOMENT
from whytree.core.kernels.search.state import Struct

ROWS, REAL_ROWS = 2, 3
SLOTS = 4

CUT = record_type(
    gain=np.float64,
    chance=np.float64,  # what its choice of categories would gain on pure noise
    last_left=np.int64,  # for an ordered feature, the last bin that goes left
    missing_left=np.bool_,
)


class Layout(NamedTuple):
    first_cell: Ints
    """For each feature, and then the number of cells."""
    is_ordered: Flags
    directions: Ints
    """[feature, output] 1 or -1 where the score may only rise or fall with the feature, else 0."""
    min_rows: float
    ridge: float


class Scratch(NamedTuple):
    totals: Floats
    left: Floats
    """With `totals`, [output, slot]."""
    order: Ints
    keys: Floats


@kernel
def fill_histogram(
    bins: Bytes, first_cell: Ints, rows: Ints, real: int, derivatives: Floats, histogram: Floats
) -> None:
    """Sum `derivatives[row, output]` into the cells of `bins[row]`. The first rows are `real`."""
    for output in range(len(histogram)):
        own = histogram[output]
        for row in rows:
            given, own_bins = derivatives[row, output], bins[row]
            amounts = given[HESSIAN], given[MOMENT], 1.0, 1.0 if row < real else 0.0
            for feature in range(len(own_bins)):
                add_four(own, (first_cell[feature] + own_bins[feature]) * SLOTS, amounts)


@kernel
def search_leaf(
    histogram: Floats,
    layout: Layout,
    per_category: float,
    cuts: Array,
    goes_left: Flags,
    scratch: Scratch,
) -> None:
    """Fill `cuts[feature]`, which come zeroed, and `goes_left[cell]` for those that gain."""
    scratch.totals[:] = 0.0
    for cell in range(layout.first_cell[1]):
        _add(scratch.totals, histogram, cell)
    for feature in range(len(cuts)):
        if layout.is_ordered[feature]:
            _search_ordered(histogram, layout, feature, cuts[feature], goes_left, scratch)
        else:
            cut = cuts[feature]
            _search_categories(histogram, layout, feature, per_category, cut, goes_left, scratch)


@helper
def _search_ordered(
    histogram: Floats, layout: Layout, feature: int, cut: Struct, goes_left: Flags, scratch: Scratch
) -> None:
    """Try missing values on each side. Where there are none, they follow the most rows."""
    first, stop = layout.first_cell[feature], layout.first_cell[feature + 1]
    left, missing = scratch.left, histogram[0, first, ROWS]
    for missing_left in range(2 if missing else 1):
        left[:] = 0.0
        if missing_left:
            _add(left, histogram, first)
        for cell in range(first + 1, stop):
            if histogram[0, cell, ROWS]:
                _add(left, histogram, cell)
                takes_all = not missing_left and left[0, ROWS] + missing == scratch.totals[0, ROWS]
                gain = _gain(layout, feature, not takes_all, scratch)
                if gain > cut.gain:
                    cut.gain, cut.last_left = gain, (stop - 1 if takes_all else cell) - first
                    is_larger = 2 * left[0, ROWS] >= scratch.totals[0, ROWS]
                    cut.missing_left = missing_left == 1 if missing else is_larger
    for cell in range(first, stop):
        goes_left[cell] = cell - first <= cut.last_left
    goes_left[first] = cut.missing_left


@helper
def _search_categories(
    histogram: Floats,
    layout: Layout,
    feature: int,
    per_category: float,
    cut: Struct,
    goes_left: Flags,
    scratch: Scratch,
) -> None:
    """Cut the categories in the order of their steps. One with no rows follows the most rows."""
    first, stop = layout.first_cell[feature], layout.first_cell[feature + 1]
    count = _sort_categories(histogram, first, stop, layout.ridge, scratch)
    scratch.left[:] = 0.0
    taken, is_larger = 0, False
    for at in range(count - 1):
        _add(scratch.left, histogram, scratch.order[at])
        gain = _gain(layout, feature, False, scratch)
        if gain > cut.gain:
            cut.gain, taken = gain, at + 1
            is_larger = 2 * scratch.left[0, ROWS] >= scratch.totals[0, ROWS]
    cut.chance = per_category * max(count - 2, 0)
    for cell in range(first, stop):
        goes_left[cell] = is_larger
    for at in range(count):
        goes_left[scratch.order[at]] = at < taken


@helper
def _sort_categories(
    histogram: Floats, first: int, stop: int, ridge: float, scratch: Scratch
) -> int:
    """Sort the cells that have rows by the output in which they differ most, and count them."""
    totals, order, keys = scratch.totals, scratch.order, scratch.keys
    chosen, most = 0, 0.0
    for output in range(len(histogram)):
        spread = -(totals[output, MOMENT] ** 2) / (totals[output, HESSIAN] + ridge)
        for cell in range(first, stop):
            sums = histogram[output, cell]
            spread += sums[MOMENT] ** 2 / (sums[HESSIAN] + ridge)
        if spread > most:
            chosen, most = output, spread
    count = 0
    for cell in range(first, stop):
        sums = histogram[chosen, cell]
        if sums[ROWS]:
            key, at = sums[MOMENT] / (sums[HESSIAN] + ridge), count
            while at and keys[at - 1] > key:
                keys[at], order[at] = keys[at - 1], order[at - 1]
                at -= 1
            keys[at], order[at] = key, cell
            count += 1
    return count


@inlined
def _add(sums: Floats, histogram: Floats, cell: int) -> None:
    for output in range(len(sums)):
        for slot in range(SLOTS):
            sums[output, slot] += histogram[output, cell, slot]


@inlined
def _gain(layout: Layout, feature: int, is_threshold: bool, scratch: Scratch) -> float:
    """Twice the fall in loss. An output that would move against its direction adds nothing."""
    left, totals, gain = scratch.left, scratch.totals, 0.0
    if min(left[0, REAL_ROWS], totals[0, REAL_ROWS] - left[0, REAL_ROWS]) < layout.min_rows:
        return 0.0
    for output in range(len(left)):
        left_weight = left[output, HESSIAN] + layout.ridge
        right_weight = totals[output, HESSIAN] - left[output, HESSIAN] + layout.ridge
        right_moment = totals[output, MOMENT] - left[output, MOMENT]
        rise = right_moment / right_weight - left[output, MOMENT] / left_weight
        if not is_threshold or rise * layout.directions[feature, output] >= 0:
            gain += rise * rise * left_weight * right_weight / (left_weight + right_weight)
    return gain
