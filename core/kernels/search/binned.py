"""Exact split search on a histogram, for large nodes: branch and bound.

Every bin edge is a real cut, so the best edge is a lower bound on the best gain. The histogram also
gives an upper bound for the cuts inside each bin. Only the few bins whose upper bound reaches the
lower have their rows gathered, sorted and scanned. The result equals that of scanning every cut.
"""

import math

import numpy as np

from whytree.core.arrays import Bytes, Floats, Ints
from whytree.core.kernels.columns import column_of, value_at
from whytree.core.kernels.compiling import helper, inlined
from whytree.core.kernels.search.best_split import SLACK, first_gain_slot, try_split
from whytree.core.kernels.search.impurity import (
    ENTROPY,
    FIRST_CLASS,
    ROWS,
    SQUARED_ERROR,
    SQUARES,
    WEIGHT,
    risk,
)
from whytree.core.kernels.search.presorted import scan_cuts, sort_into_entries
from whytree.core.kernels.search.state import LEFT, RIGHT, Data, RowStats, Search
from whytree.core.kernels.sorting import Sorter

_NO_CUT_INSIDE = -1.0
_MARGIN = 1e-9  # covers the rounding of a histogram's SQUARES, and of differences of risks


@helper
def search_edges(search: Search, bins: Floats, edges: Floats, feature: int, bounds: Floats) -> None:
    """Try the cut after each bin, and store an upper bound on the gain of cuts inside each bin.

    In a bin, an excess (see `best_split`) goes from `before` to `after` in steps that add up to
    `travel`, in whatever order. So it never gets beyond (|before + after| + travel) / 2.

    Say half of a node is class 1, so that each row moves the excess by 0.5. A bin of 10 rows, 6 of
    them class 1, takes it from 3 to 4 with a travel of 5. It peaks at 6, if those 6 come first.
    """
    best, totals, aside = search.best[0], search.totals, search.missing
    whole, slack = totals[WEIGHT], SLACK * totals[WEIGHT]
    regression = best.criterion == SQUARED_ERROR
    for at in range(len(bins)):
        bounds[at] = _NO_CUT_INSIDE
    for missing_branch in range(LEFT if bins[0, ROWS] else RIGHT, RIGHT + 1):
        for slot in range(len(totals)):
            aside[slot] = bins[0, slot] if missing_branch == RIGHT else 0.0
        for at in range(1, len(bins)):
            if bins[at, ROWS] == bins[at - 1, ROWS]:
                continue
            start, end = bins[at - 1, WEIGHT] - aside[WEIGHT], bins[at, WEIGHT] - aside[WEIGHT]
            at_edge = inside = 0.0
            for slot in range(first_gain_slot(totals), len(totals)):
                share = search.shares[slot]
                before = bins[at - 1, slot] - aside[slot] - start * share
                after = bins[at, slot] - aside[slot] - end * share
                if regression:
                    squares = bins[at, SQUARES] - bins[at - 1, SQUARES] + _MARGIN * totals[SQUARES]
                    travel = math.sqrt((end - start) * squares) + (end - start) * abs(share)
                else:
                    own = bins[at, slot] - bins[at - 1, slot]
                    travel = own * (1 - share) + (end - start - own) * share
                at_edge += search.emphasis[slot] * (abs(after) + slack) ** 2
                inside += search.emphasis[slot] * ((abs(before + after) + travel) / 2 + slack) ** 2
            if at_edge * whole >= best.bar * end * (whole - end):
                _load_left(search.left, bins, at, missing_branch)
                cut = math.inf if bins[at, ROWS] == totals[ROWS] else edges[at]
                try_split(best, search.left, totals, feature, cut, missing_branch)
            first_cut, last_cut = bins[at - 1, ROWS] + 1, bins[at, ROWS] - 1
            lowest, highest = best.min_rows, totals[ROWS] - best.min_rows
            if max(first_cut - aside[ROWS], lowest) <= min(last_cut - aside[ROWS], highest):
                balance = min(start * (whole - start), end * (whole - end))
                bounds[at] = max(bounds[at], inside * whole / balance * (1 + _MARGIN))


@helper
def mark_promising_bins(
    search: Search, bins: Floats, edges: Floats, bounds: Floats, promising: Bytes
) -> int:
    """Mark the bins whose upper bound reaches the gain to beat, and count their rows."""
    bar, size = search.best[0].bar, 0
    promising[0] = False
    for at in range(1, len(bins)):
        promising[at] = False
        if bounds[at] >= bar and math.nextafter(edges[at - 1], math.inf) < edges[at]:
            for missing_branch in range(LEFT if bins[0, ROWS] else RIGHT, RIGHT + 1):
                if _bound_by_risk(search, bins, at, missing_branch) >= bar:
                    promising[at] = True
            size += promising[at] * int(bins[at, ROWS] - bins[at - 1, ROWS])
    return size


@helper
def search_inside(
    search: Search,
    data: Data,
    stats: RowStats,
    rows: Ints,
    feature: int,
    bins: Floats,
    promising: Bytes,
    sorter: Sorter,
    entries: Ints,
) -> None:
    """Gather, sort and scan the rows of the promising bins. `entries` has room for just those."""
    column, size = column_of(data.columns, feature), np.uint64(0)
    own_bins = data.bins_by_feature[feature]
    for row in rows:
        sorter.items[size] = row
        size += np.uint64(promising[own_bins[np.uint32(row)]])
    for at in range(len(entries)):
        sorter.keys[at] = value_at(column, sorter.items[at])
    sort_into_entries(sorter, entries)

    first = 0
    for at in range(1, len(bins)):
        if promising[at]:
            stop = first + int(bins[at, ROWS] - bins[at - 1, ROWS])
            for missing_branch in range(LEFT if bins[0, ROWS] else RIGHT, RIGHT + 1):
                _load_left(search.left, bins, at - 1, missing_branch)
                scan_cuts(search, stats, entries[first:stop], column, feature, missing_branch)
            first = stop


@inlined
def _load_left(left: Floats, bins: Floats, last_bin: int, missing_branch: int) -> None:
    for slot in range(len(left)):
        left[slot] = bins[last_bin, slot] - (bins[0, slot] if missing_branch == RIGHT else 0.0)


@inlined
def _bound_by_risk(search: Search, bins: Floats, at: int, missing_branch: int) -> float:
    """A second upper bound, tighter near the ends of a feature's range and for entropy.

    Adding rows never lowers a side's risk, so no cut gains more than leaving the bin out would.
    Under entropy, each of the bin's rows also adds at least -log2(p) on the side where p is higher.
    """
    best, left, right = search.best[0], search.left, search.spare
    _load_left(left, bins, at - 1, missing_branch)
    for slot in range(len(left)):
        right[slot] = search.totals[slot] - left[slot] - (bins[at, slot] - bins[at - 1, slot])
    least = risk(left, best.criterion) + risk(right, best.criterion)
    if best.criterion == ENTROPY:
        for slot in range(FIRST_CLASS, len(left)):
            own = bins[at, slot] - bins[at - 1, slot]
            if own > 0:
                on_left = (left[slot] + own) / (left[WEIGHT] + own)
                on_right = (right[slot] + own) / (right[WEIGHT] + own)
                least -= own * math.log2(max(on_left, on_right))
    return float(best.risk * (1 + _MARGIN) - least)
