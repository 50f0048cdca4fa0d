"""Boosting's steps. A Newton step is a regression with the Hessian as each row's weight and the
negative gradient as its moment, so CART's histograms and searches serve as they are.
"""

import math

import numpy as np

from whytree.core.arrays import Bytes, Floats, Ints
from whytree.core.kernels.cart.partition import partition_by_side
from whytree.core.kernels.compiling import kernel
from whytree.core.kernels.search.best_split import begin_feature, begin_search, direction_of
from whytree.core.kernels.search.binned import search_edges
from whytree.core.kernels.search.categorical import Groups, search_bins
from whytree.core.kernels.search.held_out import must_earn_split, search_many_values
from whytree.core.kernels.search.impurity import ROWS
from whytree.core.kernels.search.state import Data, Limits, RowStats, Search
from whytree.core.kernels.sorting import Sorter


@kernel
def newton_stats(
    predicted: Floats,
    actual: Floats,
    weights: Floats,
    logistic: bool,
    grid: float,
    quantised: Floats,
) -> float:
    """Quantise each row's (Hessian, negative gradient), and return the sum of squared gradients."""
    squares, steps = 0.0, 1 / grid
    for row in range(len(predicted)):
        weight = weights[row] if len(weights) else 1.0
        curvature = predicted[row] * (1 - predicted[row]) if logistic else 1.0
        moment = weight * (actual[row] - predicted[row])
        quantised[row, 0] = max(np.rint(weight * curvature * steps), 1.0) * grid
        quantised[row, 1] = np.rint(moment * steps) * grid
        squares += np.rint(moment * moment * steps) * grid
    return squares


@kernel
def search_histogram(
    search: Search,
    data: Data,
    stats: RowStats,
    rows: Ints,
    limits: Limits,
    histogram: Floats,
    dispersion: float,
    bounds: Floats,
    groups: Groups,
    sorter: Sorter,
) -> None:
    """Find a node's totals, and its best split among the bins' edges.

    `dispersion` is what one random split would gain. Only many-valued categories read `rows`.
    """
    best, totals, first = search.best[0], search.totals, histogram[0, : data.bins_used[0]]
    # Each feature's bins cover all rows. An ordered feature's are cumulative, so take the last.
    for slot in range(len(totals)):
        totals[slot] = 0.0
        for at in range(len(first) - 1 if data.categories[0] < 0 else 0, len(first)):
            totals[slot] += first[at, slot]
    begin_search(search, limits, dispersion * totals[ROWS])
    best.risk = math.inf  # the risk is only estimated, so it must not cap the gain
    features = range(len(histogram) if totals[ROWS] >= limits.min_split_rows else 0)
    for feature in features:
        bins = histogram[feature][: data.bins_used[feature]]
        best.direction = direction_of(data, feature)
        if data.categories[feature] < 0:
            begin_feature(best, feature, 0.0)
            search_edges(search, bins, data.edges[feature], feature, bounds)
        elif not must_earn_split(data, feature):
            best.per_category = data.penalties[feature]
            search_bins(search, bins, feature, groups, sorter)
    for feature in features:
        if must_earn_split(data, feature):
            bins = histogram[feature][: data.bins_used[feature]]
            search_many_values(search, data, stats, rows, bins, feature, groups, sorter)


@kernel
def partition_by_bin(bins: Bytes, branches: Bytes, rows: Ints, sides: Bytes, spare: Ints) -> int:
    """Stable partition: move the rows whose bin goes left to the front, and count them."""
    for at, row in enumerate(rows):
        sides[at] = branches[bins[np.uint32(row)]]
    return partition_by_side(rows, sides, spare)


@kernel
def add_to_rows(scores: Floats, rows: Ints, spans: Ints, steps: Floats) -> None:
    """Add `steps[leaf]` to the scores of `rows[spans[leaf, 0] : spans[leaf, 1]]`."""
    for leaf in range(len(steps)):
        for row in rows[spans[leaf, 0] : spans[leaf, 1]]:
            scores[np.uint32(row)] += steps[leaf]
