"""Adding to a Hoeffding tree: a leaf's split, and a branch for a value that a split never saw."""

import math

from whytree.core.arrays import Floats
from whytree.core.kernels.compiling import helper, inlined, spliced
from whytree.core.kernels.hoeffding.histograms import find_rows
from whytree.core.kernels.hoeffding.state import (
    CATEGORY,
    DATE,
    ROOT,
    Histograms,
    Scratch,
    Settings,
    StreamTree,
    Window,
)
from whytree.core.kernels.predict.traversal import descend
from whytree.core.kernels.search.state import LEFT, NOWHERE, RAW, RIGHT, WEIGHTED, Struct
from whytree.core.kernels.thresholds import MICROSECONDS_A_SECOND, midpoints


@spliced
def split(
    tree: StreamTree,
    window: Window,
    store: Histograms,
    settings: Settings,
    scratch: Scratch,
    index: int,
) -> None:
    """Make the best's split. The children inherit their counts, and their rows in the window."""
    counters, leaf, best = tree.counters[0], tree.nodes[index], scratch.search.best[0]
    splits, feature, first_child = tree.splits, best.feature, counters.nodes
    tallies = store.tallies[leaf.histogram, store.first_bin[feature] : store.first_bin[feature + 1]]
    counters.nodes += 2
    splits.feature[index], splits.first_child[index] = feature, first_child
    if _inherit(tree.classes[first_child + max(best.missing_branch, LEFT)], tallies[0]):
        splits.missing_branch[index] = best.missing_branch
    if store.kinds[feature] == CATEGORY:
        splits.threshold[index] = math.nan
        _widen_routes(tree, index, splits.first_route[index], best.route_count)
        for at in range(best.route_count):
            category, branch = scratch.groups.routes[at, 0], scratch.groups.routes[at, 1]
            route = splits.first_route[index] + at
            splits.route_category[route], splits.route_branch[route] = category, branch
            _inherit(tree.classes[first_child + branch], tallies[category + 1])
    else:
        high = math.inf
        for at in range(1, len(tallies)):
            goes_right = store.edges[leaf.histogram, feature, at] > best.cut
            _inherit(tree.classes[first_child + goes_right], tallies[at])
            high = min(high, store.lowest[leaf.histogram, feature, at]) if goes_right else high
        splits.threshold[index] = _threshold(best.cut, high, store.kinds[feature], scratch.numbers)

    for child in tree.nodes[first_child : counters.nodes]:
        child.parent, child.depth, child.search_at = index, leaf.depth + 1, settings.grace_period
    _reassign_rows(tree, window, scratch, leaf)
    store.owner[leaf.histogram], leaf.histogram = NOWHERE, NOWHERE


@spliced
def add_branch(tree: StreamTree, index: int, value: float) -> None:
    """Give a missing value or a category the heavier branch, where later splits can part it off."""
    splits, lead = tree.splits, 0.0
    left = splits.first_child[index]
    for label in range(tree.classes.shape[1]):
        lead += tree.classes[left, label, WEIGHTED] - tree.classes[left + 1, label, WEIGHTED]
    branch = LEFT if lead >= 0 else RIGHT
    if math.isnan(value):
        splits.missing_branch[index] = branch
        return
    route = splits.first_route[index]
    while route < splits.first_route[index + 1] and splits.route_category[route] < value:
        route += 1
    _widen_routes(tree, index, route, 1)
    splits.route_category[route], splits.route_branch[route] = value, branch


@inlined
def link(leaf: Struct, window: Window, place: int, number: int) -> None:
    """Make a row its leaf's newest."""
    window.earlier[place], leaf.newest = leaf.newest, number
    leaf.rows += 1


@spliced
def _reassign_rows(tree: StreamTree, window: Window, scratch: Scratch, leaf: Struct) -> None:
    now, size = tree.counters[0].rows, len(window.labels)
    places = scratch.places[: find_rows(leaf, window, now, 0, scratch.places)]
    ends = scratch.ends[: len(places)]
    descend(tree.splits, scratch.window_columns, places, ends, scratch.row_block, ROOT)
    for at in range(len(places) - 1, -1, -1):
        place = places[at]
        window.node[place] = ends[at]
        link(tree.nodes[ends[at]], window, place, now - 1 - ((now - 1 - place) & (size - 1)))


@helper
def _inherit(classes: Floats, tally: Floats) -> bool:
    """Add a bin to a child's counts, and say whether it held any row."""
    rows = 0.0
    for label in range(len(classes)):
        classes[label, WEIGHTED] += tally[label, WEIGHTED]
        classes[label, RAW] += tally[label, RAW]
        rows += tally[label, RAW]
    return rows > 0


@inlined
def _threshold(low: float, high: float, kind: int, numbers: Floats) -> float:
    """`learn.thresholds.thresholds_between`, for one split in the middle of a kernel."""
    if low == math.inf:
        return low
    numbers[0], numbers[1] = low, high
    midpoints(numbers[:1], numbers[1:2], numbers[2:3])
    middle: float = numbers[2]
    if kind != DATE:
        return middle
    second = middle - middle % MICROSECONDS_A_SECOND
    return second if second >= low else middle - middle % 1


@inlined
def _widen_routes(tree: StreamTree, index: int, at: int, count: int) -> None:
    """Open a gap among a node's routes, which `descend` needs end to end in the order of nodes."""
    splits = tree.splits
    for route in range(splits.first_route[-1] - 1, at - 1, -1):
        splits.route_category[route + count] = splits.route_category[route]
        splits.route_branch[route + count] = splits.route_branch[route]
    for later in range(index + 1, len(splits.first_route)):
        splits.first_route[later] += count
