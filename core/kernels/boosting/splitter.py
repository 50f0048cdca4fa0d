"""Boosting's histograms, and the best split among their bins' edges.

A histogram is [bin] totals, with every feature's bins end to end so that it stays in cache.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.kernels.compiling import helper, inlined, spliced
from whytree.core.kernels.intrinsics import add_four, prefetch
from whytree.core.kernels.search.best_split import begin_feature, begin_search, try_split
from whytree.core.kernels.search.categorical import Groups, search_bins
from whytree.core.kernels.search.held_out import must_earn_split, search_many_values
from whytree.core.kernels.search.histograms import AHEAD, BINS
from whytree.core.kernels.search.impurity import MOMENT, ROWS, WEIGHT
from whytree.core.kernels.search.state import LEFT, RIGHT, Data, Limits, RowStats, Search
from whytree.core.kernels.sorting import Sorter

WIDTH = MOMENT + 1
_NEARLY = 1 - 1e-9  # covers the rounding of a comparison that avoids a division


class Scratch(NamedTuple):
    """One thread's working memory."""

    search: Search
    groups: Groups
    sorter: Sorter

    @classmethod
    def new(cls) -> Self:
        return cls(Search.of_width(WIDTH), Groups.of_size(BINS, WIDTH), Sorter.of_size(BINS))


@helper
def fill_bins(
    bins: Array,
    quantised: Floats,
    rows: Ints,
    first_bins: Array,
    first: int,
    stop: int,
    histogram: Floats,
) -> None:
    """Fill the bins of the features from `first` to `stop` with the totals of `rows`."""
    own_bins = histogram[first_bins[first] : first_bins[stop]]
    for at in range(len(own_bins)):
        for slot in range(WIDTH):
            own_bins[at, slot] = 0.0
    starts = first_bins[first:stop]
    for at, row in enumerate(rows):
        coming = rows[min(at + AHEAD, len(rows) - 1)]
        prefetch(bins, coming)
        prefetch(quantised, coming)
        own, place = bins[np.uint32(row), first:], np.uint32(row)
        addends = 1.0, quantised[place, 0], 0.0, quantised[place, 1]
        for feature in range(len(starts)):
            cell = np.int64(starts[feature] + own[feature]) * WIDTH
            add_four(histogram, cell, addends)  # type: ignore[arg-type]


@inlined
def add_bins(bins: Floats, more: Floats, sign: float) -> None:
    for at in range(len(bins)):
        own = more[at]
        add_four(bins, at * WIDTH, (sign * own[0], sign * own[1], sign * own[2], sign * own[3]))


@spliced
def search_features(
    data: Data,
    stats: RowStats,
    limits: Limits,
    scratch: Scratch,
    rows: Ints,
    histogram: Floats,
    first_bins: Array,
    first: int,
    stop: int,
    dispersion: float,
) -> None:
    """Find the best split of the node whose totals are in `scratch.search`.

    `dispersion` is what one random split would gain. Only many-valued categories read `rows`.
    """
    search, groups, sorter = scratch
    best, features = search.best[0], range(first, stop)
    begin_search(search, limits, dispersion * len(rows))
    # The risk is only estimated, so it must not cap the gain. And without a tolerance for ties,
    # the best split is the same however the features are shared among threads.
    best.risk, best.tolerance, best.slot = math.inf, 0.0, MOMENT
    for feature in features:
        bins = histogram[first_bins[feature] : first_bins[feature + 1]]
        best.direction = data.directions[feature]
        if data.categories[feature] < 0:
            begin_feature(best, feature, 0.0)
            for missing_branch in range(LEFT if bins[0, ROWS] else RIGHT, RIGHT + 1):
                _search_cuts(search, bins, feature, missing_branch)
        elif not must_earn_split(data, feature):
            best.per_category = data.penalties[feature]
            search_bins(search, bins, feature, groups, sorter)
    for feature in features:
        if must_earn_split(data, feature):
            bins = histogram[first_bins[feature] : first_bins[feature + 1]]
            search_many_values(search, data, stats, rows, bins, feature, groups, sorter)


@inlined
def _search_cuts(search: Search, bins: Floats, feature: int, missing_branch: int) -> None:
    """Try the best cut after a bin. The split's `cut` is that bin's number, or infinity."""
    best, left, totals = search.best[0], search.left, search.totals
    whole, mean, most_rows = totals[WEIGHT], search.shares[MOMENT], totals[ROWS] - best.min_rows
    present = totals[ROWS] - (bins[0, ROWS] if missing_branch == RIGHT else 0.0)
    rows = weight = moment = 0.0
    if missing_branch == LEFT:
        rows, weight, moment = bins[0, ROWS], bins[0, WEIGHT], bins[0, MOMENT]
    without_values, highest, chosen = rows, best.bar / whole * _NEARLY, 0
    for at in range(1, len(bins)):
        rows += bins[at, ROWS]
        weight += bins[at, WEIGHT]
        moment += bins[at, MOMENT]
        excess, balance = moment - weight * mean, weight * (whole - weight)
        if excess * excess > highest * balance * _NEARLY:
            if rows > most_rows:
                break
            is_allowed = (
                rows >= best.min_rows
                and rows > without_values
                and min(weight, whole - weight) >= best.min_weight
                and (best.direction * excess <= 0 or rows == present)
            )
            if is_allowed and excess * excess / balance > highest:
                highest, chosen = excess * excess / balance, at
                left[ROWS], left[WEIGHT], left[MOMENT] = rows, weight, moment
    if chosen:
        cut = math.inf if left[ROWS] == present else float(chosen)
        try_split(best, left, totals, feature, cut, missing_branch)
