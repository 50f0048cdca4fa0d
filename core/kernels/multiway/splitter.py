"""The ID3 and C4.5 splitter: each feature's best split at a node, and the partition of its rows."""

import math
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.kernels.columns import column_of, value_at
from whytree.core.kernels.compiling import helper, inlined, kernel
from whytree.core.kernels.search.impurity import FIRST_CLASS, GINI, LOG_2, ROWS, WEIGHT, gain, risk
from whytree.core.kernels.search.state import Struct
from whytree.core.kernels.search.totals import clear
from whytree.core.kernels.sorting import Sorter, sort

BRANCHES, GAIN, INFORMATION, LOW, HIGH, CUTS = FIGURES = range(6)
"""What is found for a feature. It has no valid split unless there are two BRANCHES or more.

GAIN is the risk removed, and INFORMATION the entropy of the branches' shares. An ordered feature is
cut between LOW and HIGH, the best of so many CUTS; a LOW of infinity splits on being missing.
"""

SUMS = 3
"""How many vectors of totals a search needs as scratch space."""

J48_SLACK = 1e-6
"""J48 takes numbers this close as equal. It also absorbs the rounding of fractional rows."""
ENTRY = np.dtype(
    [("row", np.int32), ("label", np.int32), ("fraction", np.float64), ("weight", np.float64)]
)
"""A row at a node. C4.5 may send only a `fraction` of it there, which `weight` allows for."""


class Constraints(NamedTuple):
    """What a split must satisfy at one node."""

    criterion: int
    blends: bool
    """True for C4.5: missing values get no branch, and each side needs a share of the rows."""
    two_branch_rows: float
    """At least two branches must have this many rows."""
    every_branch_rows: float
    every_branch_weight: float
    tolerance: float
    """A later cut must gain this much more than an earlier one to replace it."""


@kernel
def search(
    entries: Array,
    columns: Ints,
    ordered: Array,
    needs: Constraints,
    sorter: Sorter,
    sums: Floats,
    found: Floats,
) -> None:
    """Fill in `found[feature]` for every feature of `columns`."""
    known, missing, group = sums[0], sums[1], sums[2]
    for feature in range(len(columns)):
        figures = found[feature]
        clear(figures)
        size = sort_entries(entries, column_of(columns, feature), math.nan, sorter)
        _sum(entries, sorter.items[:size], known)
        _sum(entries, sorter.items[size : len(entries)], missing)
        if not size:
            continue
        weight = known[WEIGHT] + missing[WEIGHT]
        if ordered[feature]:
            large_branches = _search_cuts(entries, size, needs, sorter, sums, figures)
        else:
            large_branches = _search_categories(entries, size, needs, sorter, sums, figures)
        if size < len(entries):
            figures[INFORMATION] += _information(missing[WEIGHT], weight)
            if not needs.blends and figures[BRANCHES] and _may_branch(missing, needs):
                for slot in range(len(group)):
                    group[slot] = known[slot] + missing[slot]
                figures[GAIN] += gain(known, group, needs.criterion)
                figures[BRANCHES] += 1
                large_branches += _is_large(missing, needs)
            elif not needs.blends:
                large_branches = 0
        if large_branches < 2:
            figures[BRANCHES] = 0


@inlined
def _search_categories(
    entries: Array, size: int, needs: Constraints, sorter: Sorter, sums: Floats, figures: Floats
) -> int:
    """A branch per category. Returns how many of them have `two_branch_rows`."""
    known, missing, group = sums[0], sums[1], sums[2]
    figures[GAIN], figures[LOW] = risk(known, needs.criterion), math.nan
    large_branches = start = 0
    for stop in range(1, size + 1):
        if stop < size and sorter.keys[stop] == sorter.keys[start]:
            continue
        _sum(entries, sorter.items[start:stop], group)
        if not _may_branch(group, needs):
            figures[BRANCHES] = 0
            return 0
        figures[BRANCHES] += 1
        figures[GAIN] -= risk(group, needs.criterion)
        figures[INFORMATION] += _information(group[WEIGHT], known[WEIGHT] + missing[WEIGHT])
        large_branches += _is_large(group, needs)
        start = stop
    return large_branches


@inlined
def _search_cuts(
    entries: Array, size: int, needs: Constraints, sorter: Sorter, sums: Floats, figures: Floats
) -> int:
    """The best threshold. Returns how many branches have `two_branch_rows`.

    Cut `at` has the first `at` sorted entries on its left.
    """
    known, missing, left = sums[0], sums[1], sums[2]
    keys, items = sorter.keys, sorter.items
    rows = needs.two_branch_rows
    if needs.blends:
        rows = max(rows, min(0.1 * known[ROWS] / (len(known) - FIRST_CLASS), 25.0))
    first = _fewest(entries, items, 0, size, 1, rows, needs.every_branch_weight)
    last = size - _fewest(entries, items, size - 1, -1, -1, rows, needs.every_branch_weight)

    best, best_gain, best_weight, cuts = 0, -math.inf, 0.0, 0
    clear(left)
    for at in range(1, last + 1):
        entry = entries[items[at - 1]]
        add(left, entry)
        if at < first or keys[at - 1] == keys[at]:
            continue
        cuts += 1
        # Gain is convex along a run of one class, so the best cut is never inside one (Fayyad
        # and Irani 1992).
        between_cuts = first < at < last and keys[at - 2] < keys[at - 1] and keys[at] < keys[at + 1]
        if between_cuts and entry["label"] == entries[items[at]]["label"]:
            continue
        bar = best_gain + needs.tolerance
        if left[WEIGHT] < known[WEIGHT] and _might_pass(left, known, needs.criterion, bar):
            found = gain(left, known, needs.criterion)
            if found > bar:
                best, best_gain, best_weight = at, found, left[WEIGHT]

    only_missing_matters = missing[ROWS] > 0 and best_gain <= needs.tolerance
    if not best or only_missing_matters:
        figures[BRANCHES], figures[LOW] = _may_branch(known, needs), math.inf
        return _is_large(known, needs)
    weight = known[WEIGHT] + missing[WEIGHT]
    figures[BRANCHES], figures[GAIN], figures[CUTS] = 2, best_gain, cuts
    figures[LOW], figures[HIGH] = keys[best - 1], keys[best]
    figures[INFORMATION] = _information(best_weight, weight)
    figures[INFORMATION] += _information(known[WEIGHT] - best_weight, weight)
    return 2


@inlined
def _might_pass(left: Floats, totals: Floats, criterion: int, bar: float) -> bool:
    """A cheap test that avoids most logarithms: information gain is at most chi-squared."""
    if criterion == GINI:
        return True
    squares = 0.0
    for slot in range(FIRST_CLASS, len(totals)):
        if totals[slot] > 0:
            contrast = left[slot] * totals[WEIGHT] - totals[slot] * left[WEIGHT]
            squares += contrast * contrast / totals[slot]
    return bool(squares >= bar * LOG_2 * left[WEIGHT] * (totals[WEIGHT] - left[WEIGHT]))


@helper
def _fewest(
    entries: Array, items: Ints, start: int, stop: int, step: int, rows: float, weight: float
) -> int:
    """How many entries from one end reach these rows and this weight; too many if none do."""
    held_rows = held_weight = 0.0
    for at in range(start, stop, step):
        held_rows += entries[items[at]]["fraction"]
        held_weight += entries[items[at]]["weight"]
        if held_rows >= rows - J48_SLACK and held_weight >= weight - J48_SLACK:
            return abs(at - start) + 1
    return len(entries) + 1


@helper
def _sum(entries: Array, positions: Ints, totals: Floats) -> None:
    clear(totals)
    for position in positions:
        add(totals, entries[position])


@helper
def _may_branch(totals: Floats, needs: Constraints) -> bool:
    enough_rows = totals[ROWS] >= needs.every_branch_rows - J48_SLACK
    return bool(enough_rows and totals[WEIGHT] >= needs.every_branch_weight - J48_SLACK)


@helper
def _is_large(totals: Floats, needs: Constraints) -> int:
    return int(totals[ROWS] >= needs.two_branch_rows - J48_SLACK)


@helper
def _information(part: float, whole: float) -> float:
    return part / whole * math.log2(whole / part) if part > 0 else 0.0


@inlined
def add(totals: Floats, entry: Struct) -> None:
    totals[ROWS] += entry["fraction"]
    totals[WEIGHT] += entry["weight"]
    totals[np.uint32(FIRST_CLASS + entry["label"])] += entry["weight"]


@helper
def sort_entries(entries: Array, column: tuple[int, int], threshold: float, sorter: Sorter) -> int:
    """Sort the entries' positions by value, or by their side of `threshold` unless that is NaN.

    Returns how many have a value. The positions of the others follow theirs in `sorter.items`.
    """
    keys, items = sorter.keys, sorter.items
    known, first_missing = 0, len(entries)
    for at in range(len(entries)):
        value = value_at(column, entries[at]["row"])
        if math.isnan(value):
            first_missing -= 1
            items[first_missing] = at
        else:
            keys[known] = value if math.isnan(threshold) else 1.0 * (value > threshold)
            items[known] = at
            known += 1
    sort(sorter, known)
    return known


@kernel
def partition_entries(
    entries: Array,
    columns: Ints,
    feature: int,
    threshold: float,
    sorter: Sorter,
    spare: Array,
    groups: Floats,
    tallies: Floats,
) -> int:
    """Put the entries in order of branch, and return how many branches have any.

    `groups[branch]` gets its key (a category, 0 or 1 for a side of the threshold, or infinity for
    missing values) and where its entries end. `tallies[branch]` gets its totals, and after them
    its unweighted rows of each class.
    """
    known = sort_entries(entries, column_of(columns, feature), threshold, sorter)
    first_count = FIRST_CLASS + (tallies.shape[1] - FIRST_CLASS) // 2
    for at in range(len(entries)):
        spare[at] = entries[at]
    branch = -1
    for at in range(len(entries)):
        key = sorter.keys[at] if at < known else math.inf
        if branch < 0 or key != groups[branch, 0]:
            branch += 1
            clear(tallies[branch])
        entry = spare[sorter.items[at]]
        entries[at] = entry
        groups[branch, 0], groups[branch, 1] = key, at + 1
        add(tallies[branch], entry)
        tallies[branch, first_count + entry["label"]] += entry["fraction"]
    return branch + 1


@kernel
def fill_risks(tallies: Floats, classes: int, criterion: int, risks: Floats) -> None:
    """Compute each tally's weight times its impurity."""
    for at in range(len(tallies)):
        risks[at] = risk(tallies[at][: FIRST_CLASS + classes], criterion)
