"""The CART grower's main loop.

A new node is *opened*: summed, searched, and put on the frontier if it should split. Splitting the
frontier's last node makes two more to open. All state is in arrays, so the loop can stop anywhere
and resume, and a frontier node can move to another thread.
"""

import math

import numpy as np

from whytree.core.arrays import Array, Ints
from whytree.core.kernels.cart.partition import partition_rows
from whytree.core.kernels.cart.rounding import round_cut
from whytree.core.kernels.cart.splitter import Context, Growth, draw_features, search_node
from whytree.core.kernels.columns import column_of
from whytree.core.kernels.compiling import inlined, kernel, record_type, spliced
from whytree.core.kernels.search.best_split import begin_search
from whytree.core.kernels.search.histograms import fill_histogram, subtract_histogram
from whytree.core.kernels.search.impurity import FIRST_CLASS, SQUARED_ERROR, WEIGHT, risk
from whytree.core.kernels.search.presorted import list_start, make_list, partition_list
from whytree.core.kernels.search.state import NOWHERE, RAW, WEIGHTED, Struct
from whytree.core.kernels.search.totals import tally_classes, tally_targets

PROGRESS = record_type(
    nodes=np.int64,
    opened=np.int64,
    waiting=np.int64,  # nodes on the frontier
    listed=np.int64,  # those of them that have sorted lists
    routes=np.int64,
    entries=np.int64,  # how much of `Workspace.lists` is taken
    free=np.int64,  # histogram slots
    settled=np.int64,  # rows that have reached a leaf
)


@kernel
def grow(context: Context, budget: int) -> None:
    """Grow until the tree is done, an array is full, or `budget` rows have been partitioned."""
    limits, space, growth = context.limits, context.space, context.growth
    progress = growth.progress[0]
    while progress.nodes + 2 <= len(growth.nodes):
        if progress.routes + len(space.groups.routes) > len(growth.routes):
            return
        if progress.opened < progress.nodes:
            _open(context, progress.opened)
            progress.opened += 1
            continue
        if limits.max_leaves and progress.nodes >= 2 * limits.max_leaves - 1:
            progress.waiting = 0
        if not progress.waiting or budget <= 0:
            return
        progress.waiting -= 1
        node = growth.nodes[growth.frontier[progress.waiting]]
        budget -= node.stop - node.start
        _split(context, node)


@spliced
def _open(context: Context, index: int) -> None:
    """Sum a node's rows and find its best split. It then joins the frontier, or stays a leaf."""
    data, stats, limits, search, space, growth = context
    node, best, totals = growth.nodes[index], search.best[0], search.totals
    rows, unit = growth.rows[node.start : node.stop], 1.0
    if limits.criterion == SQUARED_ERROR:
        node.mean, unit = tally_targets(data, stats, rows, totals, space.sorter.keys)
    else:
        tally_classes(data, stats, rows, totals, growth.classes[index, RAW], space.sorter.keys)
        for label in range(growth.classes.shape[2]):
            growth.classes[index, WEIGHTED, label] = totals[FIRST_CLASS + label]
    node_risk = risk(totals, limits.criterion)
    node.weight, node.impurity = totals[WEIGHT], node_risk / totals[WEIGHT] * unit * unit

    begin_search(search, limits, node_risk)
    if node_risk > 0 and node.depth < limits.max_depth and len(rows) >= limits.min_split_rows:
        total = len(space.features)
        count = limits.max_features or total
        for first in range(0, total, count):  # more features are drawn until one can split
            draw_features(space.features, first, min(first + count, total), limits.seed, node)
            features = space.features[first : first + count]
            _prepare(context, node, rows, features)
            search_node(context, node, rows, features)
            if count < total:
                _release(growth, node)  # a histogram of only some features cannot be reused
                node.first_entry = node.first_entry if limits.keeps_lists else NOWHERE
            if best.feature != NOWHERE:
                break
    if best.feature != NOWHERE and data.rounded[best.feature] and best.cut < math.inf:
        round_cut(search, stats, rows, column_of(data.columns, best.feature), space.sorter)
    reached = (best.gain + best.tolerance) * unit * unit
    if best.feature == NOWHERE or reached < limits.min_gain:
        growth.progress[0].settled += len(rows)
        _release(growth, node)
        return
    node.feature, node.missing_branch, node.low = best.feature, best.missing_branch, best.cut
    node.gain = best.gain * unit * unit
    node.priority = best.score * unit * unit if limits.max_leaves else -float(len(rows))
    _push_frontier(growth, index, space.groups.routes[: best.route_count])
    # Histogram subtraction is exact only for counts: weights are quantised anew at each node.
    if len(stats.quantised) or growth.progress[0].free < 2:
        _release(growth, node)


@spliced
def _prepare(context: Context, node: Struct, rows: Ints, searched: Array) -> None:
    """Build the node's sorted lists, or its histogram of `searched`, unless it inherited them."""
    data, stats, limits, _, space, growth = context
    progress, features = growth.progress[0], len(data.columns)
    if node.first_entry != NOWHERE:
        return
    if not progress.listed:
        progress.entries = 0
    fits = progress.entries + features * len(rows) <= len(space.lists)
    if fits and (len(rows) < limits.sort_below or (node.bounds_failed and limits.keeps_lists)):
        _release(growth, node)
        node.first_entry, node.list_stride = progress.entries, len(rows)
        progress.entries += features * len(rows)
        for feature in space.features if limits.keeps_lists else searched:
            if data.categories[feature] < 0:
                entries = space.lists[list_start(node, feature) :][: len(rows)]
                make_list(column_of(data.columns, feature), rows, space.sorter, entries)
    elif node.histogram == NOWHERE:
        node.histogram = _take_slot(growth)
        fill_histogram(data, stats, rows, searched, space.histograms[node.histogram], space.counts)


@inlined
def _push_frontier(growth: Growth, index: int, routes: Ints) -> None:
    """Store a node's category routes, and insert it in the frontier, sorted by priority."""
    progress, node, frontier = growth.progress[0], growth.nodes[index], growth.frontier
    node.first_route, node.route_count = progress.routes, len(routes)
    for route in range(len(routes)):
        growth.routes[progress.routes, 0] = routes[route, 0]
        growth.routes[progress.routes, 1] = routes[route, 1]
        progress.routes += 1
    place = progress.waiting
    while place and growth.nodes[frontier[place - 1]].priority >= node.priority:
        frontier[place] = frontier[place - 1]
        place -= 1
    frontier[place] = index
    progress.waiting += 1
    progress.listed += node.first_entry != NOWHERE


@spliced
def _split(context: Context, node: Struct) -> None:
    """Make the node's two children, and hand them its sorted lists or its histogram."""
    data, stats, limits, _, space, growth = context
    progress, rows = growth.progress[0], growth.rows[node.start : node.stop]
    routes = growth.routes[node.first_route : node.first_route + node.route_count]
    branches, cut = space.groups.branches, node.low
    lefts = partition_rows(data, node, routes, branches, rows, space.sorter, space.goes_right)
    if data.rounded[node.feature] and cut < math.inf:
        node.low, node.high = cut, math.nextafter(cut, math.inf)  # so the threshold is the cut

    node.first_child = progress.nodes
    left, right = growth.nodes[progress.nodes], growth.nodes[progress.nodes + 1]
    progress.nodes += 2
    _begin_child(left, node, 0, lefts)
    _begin_child(right, node, lefts, len(rows))
    progress.listed -= node.first_entry != NOWHERE
    larger_size = max(lefts, len(rows) - lefts)
    goes_on = left.depth < limits.max_depth and larger_size >= limits.min_split_rows

    if goes_on and node.first_entry != NOWHERE:
        for feature in range(len(data.columns)):
            if data.categories[feature] < 0:
                entries = space.lists[list_start(node, feature) :][: len(rows)]
                partition_list(entries, space.goes_right, space.entries)
    elif goes_on and node.histogram != NOWHERE and larger_size >= limits.sort_below:
        smaller, larger = (right, left) if lefts == larger_size else (left, right)
        smaller.histogram, larger.histogram = _take_slot(growth), node.histogram
        node.histogram = NOWHERE
        part, whole = space.histograms[smaller.histogram], space.histograms[larger.histogram]
        fewer = growth.rows[smaller.start : smaller.stop]
        fill_histogram(data, stats, fewer, space.features, part, space.counts)
        subtract_histogram(whole, part, data.bins_used)
    _release(growth, node)


@inlined
def _begin_child(child: Struct, parent: Struct, start: int, stop: int) -> None:
    child.start, child.stop = parent.start + start, parent.start + stop
    child.depth, child.bounds_failed = parent.depth + 1, parent.bounds_failed
    child.first_child = child.feature = child.histogram = child.first_entry = NOWHERE
    if parent.first_entry != NOWHERE:
        child.first_entry, child.list_stride = parent.first_entry + start, parent.list_stride


@inlined
def _take_slot(growth: Growth) -> int:
    growth.progress[0].free -= 1
    return int(growth.free_slots[growth.progress[0].free])


@inlined
def _release(growth: Growth, node: Struct) -> None:
    if node.histogram != NOWHERE:
        growth.free_slots[growth.progress[0].free] = node.histogram
        growth.progress[0].free += 1
        node.histogram = NOWHERE
