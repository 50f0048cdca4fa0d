"""Binning, and histograms: a node's totals in each bin of each feature."""

import math

import numpy as np

from whytree.core.arrays import Array, Bytes, Floats, Ints
from whytree.core.kernels.columns import BLOCK, column_of, value_at
from whytree.core.kernels.compiling import helper, inlined, kernel
from whytree.core.kernels.intrinsics import LANES, add_four, count_below, prefetch
from whytree.core.kernels.search.impurity import FIRST_CLASS, MOMENT, ROWS, WEIGHT
from whytree.core.kernels.search.state import Data, RowStats

BINS = 256
AHEAD = 16  # rows to prefetch ahead, which about covers the latency of memory


@kernel
def assign_bins(
    columns: Ints, edges: Floats, used: Ints, start: int, stop: int, bins: Bytes, marks: Floats
) -> None:
    """A value's bin is the number of edges below it: 0 for NaN, as the first is minus infinity.

    Edges come in groups of `LANES`, and the last is infinity. `marks` is scratch space for each
    group's highest edge. One comparison with those finds a value's group, and one more its bin.
    """
    for first in range(start, stop, BLOCK):
        block = bins[first : min(first + BLOCK, stop)]
        for feature in range(len(columns)):
            column, own_edges = column_of(columns, feature), edges[feature]
            for group in range(LANES):
                marks[group] = own_edges[min((group + 1) * LANES, len(own_edges)) - 1]
            for at in range(len(block)):
                value = value_at(column, first + at) if used[feature] else math.nan
                before = LANES * count_below(marks, np.int64(0), value)  # type: ignore[arg-type]
                block[at, feature] = before + count_below(own_edges, before, value)


@kernel
def transpose_bins(bins: Bytes, start: int, stop: int, turned: Bytes) -> None:
    """`turned[:, start:stop] = bins[start:stop].T`, a block at a time so that it stays in cache."""
    for first in range(start, stop, BLOCK):
        block = bins[first : min(first + BLOCK, stop)]
        for feature in range(len(turned)):
            own = turned[feature, first:]
            for at in range(len(block)):
                own[at] = block[at, feature]


@kernel
def fill_histogram(
    data: Data, stats: RowStats, rows: Ints, features: Ints, histogram: Floats, counts: Array
) -> None:
    """Fill `histogram[feature, bin]` with the totals of `rows`, for these features at least.

    An ordered feature's are running totals: a bin holds its own rows and all before, the missing
    ones included. `counts[class, feature, bin]` is scratch space.
    """
    if len(stats.quantised):
        _add_stats(data, stats, rows, features, histogram)
    else:
        _count_rows(data, stats.labels, rows, histogram, counts)
    for feature in features:
        if data.categories[feature] < 0:
            own = histogram[feature]
            for at in range(1, data.bins_used[feature]):
                for slot in range(own.shape[1]):
                    own[at, slot] += own[at - 1, slot]


@helper
def subtract_histogram(whole: Floats, part: Floats, bins_used: Ints) -> None:
    for feature in range(len(whole)):
        for at in range(bins_used[feature]):
            for slot in range(whole.shape[2]):
                whole[feature, at, slot] -= part[feature, at, slot]


@inlined
def _count_rows(data: Data, labels: Ints, rows: Ints, histogram: Floats, counts: Array) -> None:
    """Count in 32-bit integers, which fit the L1 cache, and convert to floats afterwards."""
    classes, features = counts.shape[0], counts.shape[1]
    for label in range(classes):
        for feature in range(features):
            for at in range(data.bins_used[feature]):
                counts[label, feature, at] = 0
    for at, row in enumerate(rows):
        coming = rows[min(at + AHEAD, len(rows) - 1)]
        prefetch(data.bins, coming)
        prefetch(labels, coming)
        own_bins, own_counts = data.bins[np.uint32(row)], counts[np.uint32(labels[np.uint32(row)])]
        for feature in range(features):
            own_counts[feature, own_bins[feature]] += 1
    for feature in range(features):
        for at in range(data.bins_used[feature]):
            size = 0
            for label in range(classes):
                histogram[feature, at, FIRST_CLASS + label] = counts[label, feature, at]
                size += counts[label, feature, at]
            histogram[feature, at, ROWS] = histogram[feature, at, WEIGHT] = size


@inlined
def _add_stats(data: Data, stats: RowStats, rows: Ints, features: Ints, histogram: Floats) -> None:
    for feature in features:
        for at in range(max(data.bins_used[feature], 1)):
            for slot in range(histogram.shape[2]):
                histogram[feature, at, slot] = 0.0
    for at, row in enumerate(rows):
        coming = rows[min(at + AHEAD, len(rows) - 1)]
        prefetch(data.bins, coming)
        prefetch(stats.quantised, coming)
        own_bins = data.bins[np.uint32(row)]
        weight, moment = stats.quantised[row, 0], stats.quantised[row, 1]
        if histogram.shape[2] == MOMENT + 1:
            # The third slot is the weight of class 0, or a regression's SQUARES.
            third = weight - moment if len(stats.labels) else moment * moment / weight
            for feature in features:
                place = (np.int64(feature) * BINS + own_bins[feature]) * (MOMENT + 1)
                add_four(histogram, place, (1.0, weight, third, moment))
        else:
            own_slot = np.uint32(FIRST_CLASS + stats.labels[row])
            for feature in features:
                totals = histogram[feature, own_bins[feature]]
                totals[ROWS] += 1
                totals[WEIGHT] += weight
                totals[own_slot] += weight
