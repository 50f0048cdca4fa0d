"""Rounding a tuned tree's cut to a decimal of few digits, before the rows are partitioned by it.

The best cut's last digits are noise. So it moves to the roundest number nearby that gains almost
as much. A sharp boundary keeps the digits that it needs, since moving it would cost more.
"""

import math

import numpy as np

from whytree.core.arrays import Ints
from whytree.core.kernels.columns import value_at
from whytree.core.kernels.compiling import helper, inlined
from whytree.core.kernels.search.best_split import is_allowed
from whytree.core.kernels.search.impurity import gain
from whytree.core.kernels.search.state import LEFT, RowStats, Search, Struct
from whytree.core.kernels.search.totals import add_row, clear
from whytree.core.kernels.sorting import Sorter
from whytree.core.kernels.thresholds import MOST_DECIMALS

_ENOUGH_DIGITS, _ENOUGH_STEPS = 3, 50  # in a cut, and of its last digit across the node's range
_REACH = 0.05  # of the node's range. In a wider gap between values, a cut stays in the middle half.


@helper
def round_cut(
    search: Search, stats: RowStats, rows: Ints, column: tuple[int, int], sorter: Sorter
) -> None:
    """Replace the best split's cut with its threshold, and its gain with that threshold's.

    Each finer power of ten offers the multiples on either side of the cut. Only the rows between
    those two are read again: `below` has the totals of the others that go left.
    """
    best, totals, below, left = search.best[0], search.totals, search.spare, search.left
    values, undecided = sorter.keys, sorter.items
    clear(below)
    count, least, low, high, most = 0, math.inf, -math.inf, math.inf, -math.inf
    for row in rows:
        value = value_at(column, row)
        if not math.isnan(value):
            values[count], undecided[count] = value, row
            count += 1
            least, most = min(least, value), max(most, value)
            low = max(low, value if value <= best.cut else -math.inf)
            high = min(high, value if value > best.cut else math.inf)
        elif best.missing_branch == LEFT:
            add_row(below, stats, np.uint32(row))  # type: ignore[arg-type]
    middle = low / 2 + high / 2
    best.cut = middle = middle if low <= middle < high else low
    span = most - least
    reach = max(high / 4 - low / 4, _REACH * span)

    coarsest = int(math.log10(max(abs(least), abs(most)))) + 1
    for power in range(min(coarsest, MOST_DECIMALS), -MOST_DECIMALS - 1, -1):
        lower, upper = _multiples_around(middle, power)
        if not lower <= middle < upper or min(middle - lower, upper - middle) > reach:
            continue
        step, kept = 10.0**power, 0
        is_fine = step <= min(abs(middle) / 10 ** (_ENOUGH_DIGITS - 1), span / _ENOUGH_STEPS)
        for at in range(count):
            value, row = values[at], undecided[at]
            if value <= lower:
                add_row(below, stats, np.uint32(row))  # type: ignore[arg-type]
            values[kept], undecided[kept] = value, row
            kept += (lower < value) & (value <= upper)
        count = kept
        for cut in (lower, upper) if middle - lower <= upper - middle else (upper, lower):
            if abs(cut - middle) > reach or not least <= cut < most:
                continue
            for slot in range(len(left)):
                left[slot] = below[slot]
            for row in undecided[: count if cut == upper else 0]:
                add_row(left, stats, np.uint32(row))  # type: ignore[arg-type]
            if is_allowed(best, left, totals):
                found = gain(left, totals, best.criterion)
                if found >= best.gain - _tolerated_loss(best, is_fine):
                    best.cut, best.gain = cut + 0.0, found if found > best.tolerance else 0.0
                    return


@inlined
def _tolerated_loss(best: Struct, is_fine: bool) -> float:
    """How much gain a cut may give up.

    For a coarse cut, it is half of what one random split gains. For one with enough digits, only a
    loss beyond chance justifies more. Between cuts near the best, the gain varies by chance as its
    own cube root, and not at all if the split leaves no impurity.
    """
    in_chances = 0.5
    if is_fine:
        variation = (best.gain / best.chance) ** (1 / 3) * (1 - best.gain / best.risk)
        in_chances = max(2 * variation, in_chances)
    return float(min(in_chances * best.chance, best.gain / 2) + best.tolerance)


@inlined
def _multiples_around(value: float, power: int) -> tuple[float, float]:
    """The multiples of `10**power` below and above a value, each as its decimal would parse."""
    scale = 10.0 ** abs(power)
    if power >= 0:
        whole = np.floor(value / scale)
        return whole * scale, (whole + 1) * scale
    whole = np.rint(value * scale)
    whole -= whole / scale > value
    return whole / scale, (whole + 1) / scale
