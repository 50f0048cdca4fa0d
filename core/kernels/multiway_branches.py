"""A node's rows under ID3 and C4.5, and how they are dealt to its branches."""

import math

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.kernels.columns import column_of, value_at
from whytree.core.kernels.compiling import helper, inlined, kernel
from whytree.core.kernels.impurity import FIRST_CLASS, ROWS, WEIGHT, risk
from whytree.core.kernels.records import Record
from whytree.core.kernels.sorting import Sorter, sort
from whytree.core.kernels.tallying import clear

ENTRY = np.dtype(
    [("row", np.int32), ("label", np.int32), ("fraction", np.float64), ("weight", np.float64)]
)
"""A row at a node. C4.5 may send only a `fraction` of it there, which `weight` allows for."""


@inlined
def add(totals: Floats, entry: Record) -> None:
    totals[ROWS] += entry["fraction"]
    totals[WEIGHT] += entry["weight"]
    totals[np.uint32(FIRST_CLASS + entry["label"])] += entry["weight"]


@helper
def line_up(entries: Array, column: tuple[int, int], threshold: float, sorter: Sorter) -> int:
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
def deal(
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
    known = line_up(entries, column_of(columns, feature), threshold, sorter)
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
def measure(tallies: Floats, classes: int, criterion: int, risks: Floats) -> None:
    """The risk of each tally."""
    for at in range(len(tallies)):
        risks[at] = risk(tallies[at][: FIRST_CLASS + classes], criterion)
