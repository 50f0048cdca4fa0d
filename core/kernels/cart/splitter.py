"""The CART splitter: chooses a node's best split, from its sorted lists or its histogram."""

from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Array, Bytes, Floats, Ints
from whytree.core.kernels.columns import column_of, mix
from whytree.core.kernels.compiling import inlined, spliced
from whytree.core.kernels.search.best_split import begin_feature, direction_of
from whytree.core.kernels.search.binned import mark_promising_bins, search_edges, search_inside
from whytree.core.kernels.search.categorical import Groups, search_bins, search_rows
from whytree.core.kernels.search.held_out import must_earn_split, search_many_values
from whytree.core.kernels.search.presorted import list_start, search_list
from whytree.core.kernels.search.state import NOWHERE, Data, Limits, RowStats, Search, Struct
from whytree.core.kernels.sorting import Sorter

_STREAM = np.uint64(0xD1342543DE82EF95)  # keeps the draws of neighbouring nodes apart
_TOO_MANY_PROMISING = 0.25
"""If the bounds leave more than this share of cells to sort, the children use sorted lists."""


class Workspace(NamedTuple):
    """One thread's working memory."""

    features: Array
    """Every feature once. Those that a node searches come first."""
    lists: Ints
    histograms: Floats
    """[slot, feature, bin]"""
    counts: Array
    bounds: Floats
    promising: Bytes
    entries: Ints
    goes_right: Bytes
    sorter: Sorter
    groups: Groups


class Growth(NamedTuple):
    progress: Array
    rows: Ints
    nodes: Array
    classes: Floats
    """[node, WEIGHTED or RAW, class]"""
    routes: Ints
    frontier: Ints
    free_slots: Ints


class Context(NamedTuple):
    data: Data
    stats: RowStats
    limits: Limits
    search: Search
    space: Workspace
    growth: Growth


@inlined
def draw_features(features: Array, first: int, stop: int, seed: int, node: Struct) -> None:
    """Sample `features[first:stop]` from those not yet drawn, by the seed and the node alone."""
    for at in range(0 if first else len(features)):
        features[at] = at
    state = np.uint64(seed) ^ np.uint64(node.start) << np.uint64(32) ^ np.uint64(node.stop)
    for at in range(first, stop if stop < len(features) else first):
        drawn = mix(mix(state + np.uint64(at) * _STREAM)) >> np.uint64(32)
        other = at + np.int64(drawn * np.uint64(len(features) - at) >> np.uint64(32))
        features[at], features[other] = features[other], features[at]


@spliced
def search_node(context: Context, node: Struct, rows: Ints, features: Array) -> None:
    data, stats, _, search, space, _ = context
    best, is_listed = search.best[0], node.first_entry != NOWHERE
    for feature in features:
        column, is_ordered = column_of(data.columns, feature), data.categories[feature] < 0
        if must_earn_split(data, feature):
            continue
        if not begin_feature(best, feature, data.penalties[feature] * is_ordered):
            continue
        best.per_category, best.direction = data.penalties[feature], direction_of(data, feature)
        if is_listed and is_ordered:
            start = list_start(node, feature)
            search_list(search, stats, space.lists[start : start + len(rows)], column, feature)
        elif is_listed or not data.bins_used[feature]:
            search_rows(search, stats, rows, column, feature, space.groups, space.sorter)
        else:
            bins = space.histograms[node.histogram, feature][: data.bins_used[feature]]
            if is_ordered:
                search_edges(search, bins, data.edges[feature], feature, space.bounds[feature])
            else:
                search_bins(search, bins, feature, space.groups, space.sorter)
    if not is_listed:
        _refine(context, node, rows, features)

    # These come last, so that few of them lead and have to be validated.
    for feature in features:
        if must_earn_split(data, feature):
            bins = space.groups.totals[:0]
            if not is_listed:
                bins = space.histograms[node.histogram, feature][: data.bins_used[feature]]
            search_many_values(search, data, stats, rows, bins, feature, space.groups, space.sorter)


@spliced
def _refine(context: Context, node: Struct, rows: Ints, features: Array) -> None:
    """Search inside the bins that could still hold the best cut."""
    data, stats, _, search, space, _ = context
    best, gathered = search.best[0], 0
    for feature in features:
        if data.categories[feature] < 0 and begin_feature(best, feature, data.penalties[feature]):
            bins = space.histograms[node.histogram, feature][: data.bins_used[feature]]
            edges, bounds = data.edges[feature], space.bounds[feature]
            size = mark_promising_bins(search, bins, edges, bounds, space.promising)
            if size:
                best.direction = direction_of(data, feature)
                entries, promising = space.entries[:size], space.promising
                search_inside(
                    search, data, stats, rows, feature, bins, promising, space.sorter, entries
                )
                gathered += size
    node.bounds_failed = gathered > _TOO_MANY_PROMISING * len(rows) * len(features)
