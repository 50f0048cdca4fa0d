"""The scan of every cut between rows that are in order of one feature.

Sorted rows are kept as *entries*: the rank of the row's value in the high half of an int64, and
the row in the low half. Equal values share a rank, so a scan never reads the values themselves.
"""

import numpy as np

from whytree.core.arrays import Ints
from whytree.core.kernels.columns import value_at
from whytree.core.kernels.compiling import helper, inlined
from whytree.core.kernels.impurity import FIRST_CLASS, MOMENT, ROWS, WEIGHT
from whytree.core.kernels.leader import SLACK, is_scalar, offer
from whytree.core.kernels.records import Amounts, Search
from whytree.core.kernels.sorting import Sorter, sort

MISSING_ENTRY = (2**31 - 1) << 32
"""The rank of a missing value, which sorts last."""

_MARGIN = 1e-9  # covers the rounding of the running sums in `_scan_classes`


@inlined
def row_of(entry: int) -> int:
    return np.uint32(entry)  # type: ignore[return-value]


@helper
def sort_into_entries(sorter: Sorter, entries: Ints) -> None:
    """Sort the values (keys) and rows (items) in `sorter`, one for each of `entries`."""
    sort(sorter, len(entries))
    rank, previous = 0, sorter.keys[0]
    for at in range(len(entries)):
        rank += sorter.keys[at] != previous
        previous = sorter.keys[at]
        entries[at] = rank << 32 | sorter.items[at]


@inlined
def scan_cuts(
    search: Search,
    amounts: Amounts,
    entries: Ints,
    column: tuple[int, int],
    feature: int,
    missing_branch: int,
) -> None:
    """Offer the cuts between `entries`. `search.left` begins as all else that goes left."""
    if is_scalar(search.totals):
        _scan_scalar(search, amounts, entries, column, feature, missing_branch)
    else:
        _scan_classes(search, amounts, entries, column, feature, missing_branch)


@inlined
def _scan_scalar(
    search: Search,
    amounts: Amounts,
    entries: Ints,
    column: tuple[int, int],
    feature: int,
    missing_branch: int,
) -> None:
    """For two classes or a regression, where two running sums describe the left side."""
    leader, left, totals = search.leader[0], search.left, search.totals
    rows, weight, moment = left[ROWS], left[WEIGHT], left[MOMENT]
    whole, share = totals[WEIGHT], search.shares[MOMENT]
    scale, slack = search.emphasis[MOMENT] * whole, SLACK * whole
    first, stop = _allowed_span(search, len(entries))
    bar = leader.bar / scale
    for at in range(stop):
        row = row_of(entries[at])
        if len(amounts.snapped):
            weight, moment = weight + amounts.snapped[row, 0], moment + amounts.snapped[row, 1]
        else:
            weight, moment = weight + 1.0, moment + amounts.labels[row]
        excess = abs(moment - weight * share) + slack
        is_cut = (entries[at] ^ entries[at + 1]) >> 32 != 0
        if is_cut & (excess * excess >= bar * weight * (whole - weight)) & (at >= first):
            left[ROWS], left[WEIGHT] = rows + at + 1, weight
            left[FIRST_CLASS], left[MOMENT] = weight - moment, moment
            if offer(leader, left, totals, feature, value_at(column, row), missing_branch):
                bar = leader.bar / scale


@inlined
def _scan_classes(
    search: Search,
    amounts: Amounts,
    entries: Ints,
    column: tuple[int, int],
    feature: int,
    missing_branch: int,
) -> None:
    """For over two classes. A row changes the sum of squared excesses in O(1), as that is

    sum(emphasis * (left - weight * share) ** 2)
        = held - 2 * weight * crossed + weight ** 2 * expected
    """
    leader, left, totals = search.leader[0], search.left, search.totals
    shares, emphasis = search.shares, search.emphasis
    rows, weight, whole = left[ROWS], left[WEIGHT], totals[WEIGHT]
    held = crossed = expected = 0.0
    for slot in range(FIRST_CLASS, len(totals)):
        held += emphasis[slot] * left[slot] * left[slot]
        crossed += emphasis[slot] * left[slot] * shares[slot]
        expected += emphasis[slot] * shares[slot] * shares[slot]
    first, stop = _allowed_span(search, len(entries))
    bar = leader.bar / whole
    for at in range(stop):
        row = row_of(entries[at])
        slot = np.uint32(FIRST_CLASS + amounts.labels[row])  # type: ignore[assignment]
        own = amounts.snapped[row, 0] if len(amounts.snapped) else 1.0
        held += emphasis[slot] * own * (2 * left[slot] + own)
        crossed += emphasis[slot] * own * shares[slot]
        left[slot] += own
        weight += own
        squares = held * (1 + _MARGIN) - weight * (2 * crossed - weight * expected)
        is_cut = (entries[at] ^ entries[at + 1]) >> 32 != 0
        if is_cut & (squares >= bar * weight * (whole - weight)) & (at >= first):
            left[ROWS], left[WEIGHT] = rows + at + 1, weight
            if offer(leader, left, totals, feature, value_at(column, row), missing_branch):
                bar = leader.bar / whole


@inlined
def _allowed_span(search: Search, size: int) -> tuple[int, int]:
    """The entries after which a cut leaves enough rows on both sides."""
    least, before = search.leader[0].min_rows, search.left[ROWS]
    return int(least - before - 1), min(int(search.totals[ROWS] - least - before), size - 1)
