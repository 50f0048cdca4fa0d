"""Leaf histograms, updated lazily.

Rows wait in the window until their leaf is searched, or one of them is about to be overwritten. All
are then added in one pass, while that histogram is in the CPU cache.
"""

import math
from typing import Any

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.kernels.compiling import helper, inlined, spliced
from whytree.core.kernels.hoeffding import state
from whytree.core.kernels.search.categorical import group_of
from whytree.core.kernels.search.histograms import assign_bins
from whytree.core.kernels.search.state import NOWHERE, RAW, WEIGHTED, Struct
from whytree.core.kernels.sorting import Sorter, sort

_REDRAW_GROWTH = 4
_FIRST_ROW: Any = np.int64(0)  # for a plain 0, numba would compile `assign_bins` again


@inlined
def find_rows(leaf: Struct, window: state.Window, now: int, since: int, places: Ints) -> int:
    """List the places of the leaf's rows from number `since` on, newest first, and count them."""
    size, count, number = len(window.labels), 0, leaf.newest
    while number >= max(since, now - size):
        places[count] = number & (size - 1)
        number = window.earlier[places[count]]
        count += 1
    return count


@spliced
def borrow_histogram(tree: state.StreamTree, store: state.Histograms, index: int) -> bool:
    """Take a free histogram, or else that of a leaf which has made under half as many mistakes."""
    leaf, chosen = tree.nodes[index], NOWHERE
    fewest = leaf.mistakes / 2
    for at in range(len(store.owner)):
        if store.owner[at] == NOWHERE:
            chosen = at
            break
        if tree.nodes[store.owner[at]].mistakes < fewest:
            chosen, fewest = at, tree.nodes[store.owner[at]].mistakes
    if chosen == NOWHERE:
        return False
    if store.owner[chosen] != NOWHERE:
        tree.nodes[store.owner[chosen]].histogram = NOWHERE
    store.owner[chosen], leaf.histogram, leaf.redraw_at = index, chosen, 0
    return True


@helper
def update_histogram(
    leaf: Struct, window: state.Window, store: state.Histograms, scratch: state.Scratch, now: int
) -> None:
    """Add the leaf's pending rows to its histogram.

    Whenever the leaf's rows have grown fourfold, the histogram is rebuilt from the window with new
    bin edges, so that they follow a feature whose range moves.
    """
    redraws = leaf.rows >= leaf.redraw_at
    since = 0 if redraws else leaf.untallied
    places = scratch.places[: find_rows(leaf, window, now, since, scratch.places)]
    if redraws:
        leaf.redraw_at, leaf.squares = _REDRAW_GROWTH * leaf.rows, 0.0
        store.tallies[leaf.histogram].fill(0.0)
        store.lowest[leaf.histogram].fill(math.inf)
        for feature in range(len(store.kinds)):
            if scratch.bins_used[feature]:
                edges = store.edges[leaf.histogram, feature]
                _draw_edges(window.values, feature, places, scratch.sorter, edges)
    for first in range(0, len(places), len(scratch.block)):
        _tally(leaf, window, store, scratch, places[first : first + len(scratch.block)])
    leaf.untallied = now


@spliced
def _tally(
    leaf: Struct,
    window: state.Window,
    store: state.Histograms,
    scratch: state.Scratch,
    places: Ints,
) -> None:
    block, bins, features = scratch.block, scratch.block_bins, len(store.kinds)
    for at, place in enumerate(places):
        leaf.squares += window.weights[place] ** 2
        source, copy = window.values[place], block[at]
        for feature in range(features):
            copy[feature] = source[feature]
    columns, edges, used = scratch.block_columns, store.edges[leaf.histogram], scratch.bins_used
    assign_bins(columns, edges, used, _FIRST_ROW, len(places), bins, scratch.numbers)
    tallies, lowest = store.tallies[leaf.histogram], store.lowest[leaf.histogram]
    for at, place in enumerate(places):
        label, weight = np.uint32(window.labels[place]), window.weights[place]
        for feature in range(features):
            value, own = block[at, feature], bins[at, feature]
            cell = store.first_bin[feature] + own
            if store.kinds[feature] != state.CATEGORY:
                low = lowest[feature, own]
                lowest[feature, own] = value if value < low else low
            elif value < 0:
                cell = store.first_bin[feature + 1] - 1
            else:
                cell += group_of(value)
            tallies[np.uint32(cell), label, WEIGHTED] += weight
            tallies[np.uint32(cell), label, RAW] += 1


@inlined
def _draw_edges(values: Floats, feature: int, places: Ints, sorter: Sorter, edges: Floats) -> None:
    """Every distinct value of a sample if there is room, and otherwise its quantiles."""
    keys, size, wanted = sorter.keys, 0, min(len(places), state.EDGE_SAMPLE)
    stride = len(places) / wanted
    for at in range(wanted):
        keys[size] = values[places[int(at * stride)], feature]
        size += not math.isnan(keys[size])
    sort(sorter, size)
    distinct = 0
    for at in range(size):
        distinct += at == 0 or keys[at] != keys[at - 1]

    edges[0], count = -math.inf, 1
    if size > 1 and keys[0] == keys[1]:
        # If the sample's minimum repeats, give any rarer, lower values a bin of their own.
        edges[1] = -math.inf
        for place in places:
            if edges[1] < values[place, feature] < keys[0]:
                edges[1] = values[place, feature]
        count += edges[1] > -math.inf
    room = state.ORDERED_BINS - 1 - count
    for at in range(size if distinct <= room else room):
        value = keys[at if distinct <= room else int((at + 1) * (size / (room + 1))) - 1]
        if value > edges[count - 1]:
            edges[count] = value
            count += 1
    edges[count:].fill(math.inf)
