"""Exact split search on presorted lists, for small nodes. Partitioning keeps the lists sorted.

Sorted rows are kept as *entries*: the rank of the row's value in the high half of an int64, and
the row in the low half. Equal values share a rank, so a scan never reads the values themselves.
"""

import math

import numpy as np

from whytree.core.arrays import Bytes, Ints
from whytree.core.kernels.columns import value_at
from whytree.core.kernels.compiling import helper, inlined
from whytree.core.kernels.search.best_split import SLACK, is_scalar, try_split
from whytree.core.kernels.search.impurity import FIRST_CLASS, MOMENT, ROWS, WEIGHT
from whytree.core.kernels.search.state import LEFT, RIGHT, RowStats, Search, Struct
from whytree.core.kernels.search.totals import add_row, clear
from whytree.core.kernels.sorting import Sorter, sort

MISSING_ENTRY = (2**31 - 1) << 32
"""The rank of a missing value, which sorts last."""

_MARGIN = 1e-9  # covers the rounding of the running sums in `_scan_classes`


@inlined
def list_start(node: Struct, feature: int) -> int:
    return int(node.first_entry + feature * node.list_stride)


@helper
def make_list(column: tuple[int, int], rows: Ints, sorter: Sorter, entries: Ints) -> None:
    present, end = 0, len(rows)
    for row in rows:
        value = value_at(column, row)
        if math.isnan(value):
            end -= 1
            entries[end] = MISSING_ENTRY | np.int64(row)
        else:
            sorter.keys[np.uint32(present)], sorter.items[np.uint32(present)] = value, row
            present += 1
    sort_into_entries(sorter, entries[:present])


@inlined
def search_list(
    search: Search, stats: RowStats, entries: Ints, column: tuple[int, int], feature: int
) -> None:
    left, missing, totals = search.left, search.missing, search.totals
    present = len(entries)
    clear(missing)
    while present and entries[present - 1] >= MISSING_ENTRY:
        present -= 1
        add_row(missing, stats, row_of(entries[present]))
    if present and entries[0] >> 32 != entries[present - 1] >> 32:
        for missing_branch in range(LEFT if missing[ROWS] else RIGHT, RIGHT + 1):
            for slot in range(len(left)):
                left[slot] = missing[slot] if missing_branch == LEFT else 0.0
            scan_cuts(search, stats, entries[:present], column, feature, missing_branch)
    if missing[ROWS]:
        for slot in range(len(left)):
            left[slot] = totals[slot] - missing[slot]
        try_split(search.best[0], left, totals, feature, math.inf, np.int64(RIGHT))  # type: ignore[arg-type]


@inlined
def partition_list(entries: Ints, goes_right: Bytes, spare: Ints) -> None:
    """Stable, branch-free partition: move the right child's entries behind the left's."""
    lefts = rights = np.uint64(0)
    for entry in entries:
        right = np.uint64(goes_right[row_of(entry)])
        entries[lefts] = spare[rights] = entry
        lefts += np.uint64(1) - right
        rights += right
    behind = entries[lefts:]
    for at in range(len(behind)):
        behind[at] = spare[at]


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
    stats: RowStats,
    entries: Ints,
    column: tuple[int, int],
    feature: int,
    missing_branch: int,
) -> None:
    """Try each cut between `entries`. `search.left` starts as the other rows that go left."""
    if is_scalar(search.totals):
        _scan_scalar(search, stats, entries, column, feature, missing_branch)
    else:
        _scan_classes(search, stats, entries, column, feature, missing_branch)


@inlined
def _scan_scalar(
    search: Search,
    stats: RowStats,
    entries: Ints,
    column: tuple[int, int],
    feature: int,
    missing_branch: int,
) -> None:
    """For two classes or a regression, where two running sums describe the left side."""
    best, left, totals = search.best[0], search.left, search.totals
    rows, weight, moment = left[ROWS], left[WEIGHT], left[MOMENT]
    whole, share = totals[WEIGHT], search.shares[MOMENT]
    scale, slack = search.emphasis[MOMENT] * whole, SLACK * whole
    first, stop = _allowed_span(search, len(entries))
    bar = best.bar / scale
    for at in range(stop):
        row = row_of(entries[at])
        if len(stats.quantised):
            weight, moment = weight + stats.quantised[row, 0], moment + stats.quantised[row, 1]
        else:
            weight, moment = weight + 1.0, moment + stats.labels[row]
        excess = abs(moment - weight * share) + slack
        is_cut = (entries[at] ^ entries[at + 1]) >> 32 != 0
        if is_cut & (excess * excess >= bar * weight * (whole - weight)) & (at >= first):
            left[ROWS], left[WEIGHT] = rows + at + 1, weight
            left[FIRST_CLASS], left[MOMENT] = weight - moment, moment
            if try_split(best, left, totals, feature, value_at(column, row), missing_branch):
                bar = best.bar / scale


@inlined
def _scan_classes(
    search: Search,
    stats: RowStats,
    entries: Ints,
    column: tuple[int, int],
    feature: int,
    missing_branch: int,
) -> None:
    """For over two classes. A row changes the sum of squared excesses in O(1), as that is

    sum(emphasis * (left - weight * share) ** 2)
        = held - 2 * weight * crossed + weight ** 2 * expected
    """
    best, left, totals = search.best[0], search.left, search.totals
    shares, emphasis = search.shares, search.emphasis
    rows, weight, whole = left[ROWS], left[WEIGHT], totals[WEIGHT]
    held = crossed = expected = 0.0
    for slot in range(FIRST_CLASS, len(totals)):
        held += emphasis[slot] * left[slot] * left[slot]
        crossed += emphasis[slot] * left[slot] * shares[slot]
        expected += emphasis[slot] * shares[slot] * shares[slot]
    first, stop = _allowed_span(search, len(entries))
    bar = best.bar / whole
    for at in range(stop):
        row = row_of(entries[at])
        slot = np.uint32(FIRST_CLASS + stats.labels[row])  # type: ignore[assignment]
        own = stats.quantised[row, 0] if len(stats.quantised) else 1.0
        held += emphasis[slot] * own * (2 * left[slot] + own)
        crossed += emphasis[slot] * own * shares[slot]
        left[slot] += own
        weight += own
        squares = held * (1 + _MARGIN) - weight * (2 * crossed - weight * expected)
        is_cut = (entries[at] ^ entries[at + 1]) >> 32 != 0
        if is_cut & (squares >= bar * weight * (whole - weight)) & (at >= first):
            left[ROWS], left[WEIGHT] = rows + at + 1, weight
            if try_split(best, left, totals, feature, value_at(column, row), missing_branch):
                bar = best.bar / whole


@inlined
def _allowed_span(search: Search, size: int) -> tuple[int, int]:
    """The entries after which a cut leaves enough rows on both sides."""
    least, before = search.best[0].min_rows, search.left[ROWS]
    return int(least - before - 1), min(int(search.totals[ROWS] - least - before), size - 1)
