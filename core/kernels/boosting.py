"""Boosting's steps. A Newton step is a regression with the Hessian as each row's weight and the
negative gradient as its moment, so CART's histograms and searches serve as they are.
"""

import math

import numpy as np

from whytree.core.arrays import Bytes, Floats, Ints
from whytree.core.kernels.bounds import search_edges
from whytree.core.kernels.compiling import kernel
from whytree.core.kernels.impurity import ROWS
from whytree.core.kernels.leader import begin, turn_to
from whytree.core.kernels.parting import part_by_side
from whytree.core.kernels.records import Data, Rules, Search
from whytree.core.kernels.sorting import Sorter
from whytree.core.kernels.subsets import Groups, search_bins


@kernel
def newton_amounts(
    predicted: Floats, actual: Floats, weights: Floats, logistic: bool, grid: float, snapped: Floats
) -> float:
    """Fill each row's (weight, moment), on a grid where sums are exact.

    Returns the sum of the squared moments.
    """
    squares, steps = 0.0, 1 / grid
    for row in range(len(predicted)):
        weight = weights[row] if len(weights) else 1.0
        curvature = predicted[row] * (1 - predicted[row]) if logistic else 1.0
        moment = weight * (actual[row] - predicted[row])
        snapped[row, 0] = max(np.rint(weight * curvature * steps), 1.0) * grid
        snapped[row, 1] = np.rint(moment * steps) * grid
        squares += np.rint(moment * moment * steps) * grid
    return squares


@kernel
def search_histogram(
    search: Search,
    data: Data,
    rules: Rules,
    histogram: Floats,
    dispersion: float,
    ceilings: Floats,
    groups: Groups,
    sorter: Sorter,
) -> None:
    """Find a node's totals, and its best split among the bins' edges.

    `dispersion` is what one random split would gain.
    """
    leader, totals, first = search.leader[0], search.totals, histogram[0, : data.bins_used[0]]
    # Any feature's bins hold all the rows. An ordered one's are running totals: take the last.
    for slot in range(len(totals)):
        totals[slot] = 0.0
        for at in range(len(first) - 1 if data.categories[0] < 0 else 0, len(first)):
            totals[slot] += first[at, slot]
    begin(search, rules, dispersion * totals[ROWS])
    leader.risk = math.inf  # that was an estimate, and no ceiling on a gain
    for feature in range(len(histogram) if totals[ROWS] >= rules.min_split_rows else 0):
        bins = histogram[feature][: data.bins_used[feature]]
        if data.categories[feature] < 0:
            turn_to(leader, feature, 0.0)
            search_edges(search, bins, data.edges[feature], feature, ceilings)
        else:
            leader.per_category = data.handicaps[feature]
            search_bins(search, bins, feature, groups, sorter)


@kernel
def part_by_bin(bins: Bytes, branches: Bytes, rows: Ints, sides: Bytes, spare: Ints) -> int:
    """Put first, in order, the rows whose bin takes branch 0, and return how many there are."""
    for at, row in enumerate(rows):
        sides[at] = branches[bins[np.uint32(row)]]
    return part_by_side(rows, sides, spare)


@kernel
def add_to_rows(scores: Floats, rows: Ints, spans: Ints, steps: Floats) -> None:
    """Add `steps[leaf]` to the scores of `rows[spans[leaf, 0] : spans[leaf, 1]]`."""
    for leaf in range(len(steps)):
        for row in rows[spans[leaf, 0] : spans[leaf, 1]]:
            scores[np.uint32(row)] += steps[leaf]
