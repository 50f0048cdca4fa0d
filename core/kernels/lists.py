"""The search of small nodes: sort each feature once, and keep the lists sorted through splits."""

import math

import numpy as np

from whytree.core.arrays import Bytes, Ints
from whytree.core.kernels.columns import value_at
from whytree.core.kernels.compiling import helper, inlined
from whytree.core.kernels.cuts import MISSING_ENTRY, row_of, scan_cuts, sort_into_entries
from whytree.core.kernels.impurity import ROWS
from whytree.core.kernels.leader import offer
from whytree.core.kernels.records import LEFT, RIGHT, Amounts, Record, Search
from whytree.core.kernels.sorting import Sorter
from whytree.core.kernels.tallying import add_row, clear


@inlined
def list_start(node: Record, feature: int) -> int:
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
    search: Search, amounts: Amounts, entries: Ints, column: tuple[int, int], feature: int
) -> None:
    left, missing, totals = search.left, search.missing, search.totals
    present = len(entries)
    clear(missing)
    while present and entries[present - 1] >= MISSING_ENTRY:
        present -= 1
        add_row(missing, amounts, row_of(entries[present]))
    if present and entries[0] >> 32 != entries[present - 1] >> 32:
        for missing_branch in range(LEFT if missing[ROWS] else RIGHT, RIGHT + 1):
            for slot in range(len(left)):
                left[slot] = missing[slot] if missing_branch == LEFT else 0.0
            scan_cuts(search, amounts, entries[:present], column, feature, missing_branch)
    if missing[ROWS]:
        for slot in range(len(left)):
            left[slot] = totals[slot] - missing[slot]
        offer(search.leader[0], left, totals, feature, math.inf, np.int64(RIGHT))  # type: ignore[arg-type]


@inlined
def part_list(entries: Ints, goes_right: Bytes, spare: Ints) -> None:
    """Move the right child's entries behind the left's. Both stay in order, and nothing jumps."""
    lefts = rights = np.uint64(0)
    for entry in entries:
        right = np.uint64(goes_right[row_of(entry)])
        entries[lefts] = spare[rights] = entry
        lefts += np.uint64(1) - right
        rights += right
    behind = entries[lefts:]
    for at in range(len(behind)):
        behind[at] = spare[at]
