"""The Hoeffding splitter: whether a leaf has seen enough rows to split, and making the split.

Two tests must pass, each at the confidence `1 - delta`:

- The best split is not chance. Hoeffding's bound in its sharp form says that noise gains more than
  g nats a row over n rows with probability about exp(-n g), for each split that is tried.
- It is the right split: it leads every other feature's by more than Hoeffding's epsilon, or epsilon
  has fallen below `tau`, so that the choice hardly matters (Domingos and Hulten 2000).
"""

import math

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.kernels.compiling import helper, inlined, spliced
from whytree.core.kernels.hoeffding import state
from whytree.core.kernels.hoeffding.histograms import find_rows
from whytree.core.kernels.predict.traversal import descend
from whytree.core.kernels.search.best_split import begin_feature, begin_search
from whytree.core.kernels.search.binned import search_edges
from whytree.core.kernels.search.categorical import search_bins
from whytree.core.kernels.search.impurity import ENTROPY, FIRST_CLASS, LOG_2, ROWS, WEIGHT, risk
from whytree.core.kernels.search.state import (
    LEFT,
    MOST_TO_ENUMERATE,
    NONE,
    NOWHERE,
    RAW,
    RIGHT,
    WEIGHTED,
    Limits,
    Search,
    Struct,
)
from whytree.core.kernels.thresholds import MICROSECONDS_A_SECOND, midpoints

_LIGHTEST_SIDE = 1e-9  # of the leaf's weight; less could be rounding error


@spliced
def should_split(context: state.Context, leaf: Struct) -> bool:
    """If so, the split is left in `scratch.search.best`."""
    _, _, store, settings, scratch = context
    best, totals = scratch.search.best[0], scratch.search.totals
    whole = scratch.totals[store.first_bin[1]]
    _load(store.tallies[leaf.histogram, : store.first_bin[1]], scratch.totals, np.bool_(True))  # type: ignore[arg-type]
    weight, freedom = whole[WEIGHT], -1  # degrees of freedom: the classes present, less one
    for slot in range(FIRST_CLASS, len(totals)):
        freedom += whole[slot] > 0
    if not freedom:
        return False
    rows = weight * weight / leaf.squares  # Kish's effective sample size
    nat = weight / rows / LOG_2  # the gain that makes a split e times less likely to be chance
    surprisal = settings.surprisal + math.log(len(store.kinds))
    by_chance = nat * (surprisal + (freedom - 1) / 2 + math.sqrt((freedom - 1) * surprisal))
    per_category = nat * LOG_2 * freedom  # each category doubles the subsets

    _search_features(leaf, store, settings, scratch, by_chance, per_category, NONE)
    if best.feature == NOWHERE:
        return False
    epsilon = math.log2(freedom + 1) * math.sqrt(settings.surprisal / (2 * rows))
    if epsilon < settings.tau * math.log2(freedom + 1):
        return True
    winner, close = best.feature, best.score - epsilon * weight
    if close <= 0:
        return False
    _search_features(leaf, store, settings, scratch, close, per_category, winner)
    if best.feature != NOWHERE:
        return False
    # No other feature came close. That search overwrote the best split, so find it again.
    _search_features(leaf, store, settings, scratch, by_chance, per_category, NONE)
    return True


@helper
def _search_features(
    leaf: Struct,
    store: state.Histograms,
    settings: state.Settings,
    scratch: state.Scratch,
    to_beat: float,
    per_category: float,
    left_out: int,
) -> None:
    """Find the best split that scores more than `to_beat`, on any feature but `left_out`."""
    search, best = scratch.search, scratch.search.best[0]
    best.feature, best.score, best.route_count = NOWHERE, to_beat, 0
    search.totals[ROWS] = 0
    for feature in range(len(store.kinds)):
        if feature == left_out:
            continue
        is_ordered = store.kinds[feature] != state.CATEGORY
        start, stop = store.first_bin[feature], store.first_bin[feature + 1] - (not is_ordered)
        bins = scratch.totals[: stop - start + 1]
        _load(store.tallies[leaf.histogram, start:stop], bins, is_ordered)
        # Rows past the limit on categories have no branch, so each feature has its own totals.
        if not bins[-1, ROWS]:
            continue
        if bins[-1, ROWS] != search.totals[ROWS] or not is_ordered:
            _restart(search, bins[-1], settings.min_leaf_rows)
        if not is_ordered:
            best.per_category = per_category / best.chance
            search_bins(search, bins[:-1], feature, scratch.groups, scratch.sorter)
            search.totals[ROWS] = 0
        elif begin_feature(best, feature, 0.0):
            edges = store.edges[leaf.histogram, feature]
            search_edges(search, bins[:-1], edges, feature, scratch.numbers)


@inlined
def _restart(search: Search, totals: Floats, min_rows: int) -> None:
    """Restart the search with these totals, and keep the best split so far."""
    best = search.best[0]
    feature, score, route_count = best.feature, best.score, best.route_count
    for slot in range(len(totals)):
        search.totals[slot] = totals[slot]
    # Only the criterion, the two leaf minimums and the last matter. numba knows no defaults.
    least = _LIGHTEST_SIDE * totals[WEIGHT]
    limits = Limits(ENTROPY, 0, 0, 0, min_rows, least, 0.0, 0, 0, 0, False, 1.0, MOST_TO_ENUMERATE)
    begin_search(search, limits, risk(totals, limits.criterion))
    best.feature, best.score, best.route_count = feature, score, route_count


@helper
def _load(tallies: Floats, bins: Floats, running: bool) -> None:
    """Fill `bins` with each one's totals, running or not, and then the totals of all."""
    size, whole = len(tallies), bins[len(tallies)]
    for slot in range(len(whole)):
        whole[slot] = 0.0
    for at in range(size):
        rows = weight = 0.0
        for label in range(tallies.shape[1]):
            own, slot = tallies[at, label, WEIGHTED], FIRST_CLASS + label
            rows, weight = rows + tallies[at, label, RAW], weight + own
            whole[slot] += own
            bins[at, slot] = whole[slot] if running else own
        whole[ROWS] += rows
        whole[WEIGHT] += weight
        bins[at, ROWS] = whole[ROWS] if running else rows
        bins[at, WEIGHT] = whole[WEIGHT] if running else weight


@spliced
def split(context: state.Context, index: int) -> None:
    """Apply the best split. The children inherit their counts, and their rows in the window."""
    tree, window, store, settings, scratch = context
    counters, leaf, best = tree.counters[0], tree.nodes[index], scratch.search.best[0]
    splits, feature, first_child = tree.splits, best.feature, counters.nodes
    tallies = store.tallies[leaf.histogram, store.first_bin[feature] : store.first_bin[feature + 1]]
    counters.nodes += 2
    splits.feature[index], splits.first_child[index] = feature, first_child
    if _add_bin(tree.classes[first_child + max(best.missing_branch, LEFT)], tallies[0]):
        splits.missing_branch[index] = best.missing_branch
    if store.kinds[feature] == state.CATEGORY:
        splits.threshold[index] = math.nan
        _widen_routes(tree, index, splits.first_route[index], best.route_count)
        for at in range(best.route_count):
            category, branch = scratch.groups.routes[at, 0], scratch.groups.routes[at, 1]
            route = splits.first_route[index] + at
            splits.route_category[route], splits.route_branch[route] = category, branch
            _add_bin(tree.classes[first_child + branch], tallies[category + 1])
    else:
        high = math.inf
        for at in range(1, len(tallies)):
            goes_right = store.edges[leaf.histogram, feature, at] > best.cut
            _add_bin(tree.classes[first_child + goes_right], tallies[at])
            high = min(high, store.lowest[leaf.histogram, feature, at]) if goes_right else high
        splits.threshold[index] = _threshold(best.cut, high, store.kinds[feature], scratch.numbers)

    for child in tree.nodes[first_child : counters.nodes]:
        child.parent, child.depth, child.search_at = index, leaf.depth + 1, settings.grace_period
    _reassign_rows(tree, window, scratch, leaf)
    store.owner[leaf.histogram], leaf.histogram = NOWHERE, NOWHERE


@spliced
def add_branch(tree: state.StreamTree, index: int, value: float) -> None:
    """Route a missing value or a new category to the heavier branch of an existing split."""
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
def link(leaf: Struct, window: state.Window, place: int, number: int) -> None:
    """Push a row onto its leaf's linked list."""
    window.earlier[place], leaf.newest = leaf.newest, number
    leaf.rows += 1


@spliced
def _reassign_rows(
    tree: state.StreamTree, window: state.Window, scratch: state.Scratch, leaf: Struct
) -> None:
    now, size = tree.counters[0].rows, len(window.labels)
    places = scratch.places[: find_rows(leaf, window, now, 0, scratch.places)]
    ends = scratch.ends[: len(places)]
    descend(tree.splits, scratch.window_columns, places, ends, scratch.row_block, state.ROOT)
    for at in range(len(places) - 1, -1, -1):
        place = places[at]
        window.node[place] = ends[at]
        link(tree.nodes[ends[at]], window, place, now - 1 - ((now - 1 - place) & (size - 1)))


@helper
def _add_bin(classes: Floats, tally: Floats) -> bool:
    """Add a bin to a child's counts, and say whether it held any row."""
    rows = 0.0
    for label in range(len(classes)):
        classes[label, WEIGHTED] += tally[label, WEIGHTED]
        classes[label, RAW] += tally[label, RAW]
        rows += tally[label, RAW]
    return rows > 0


@inlined
def _threshold(low: float, high: float, kind: int, numbers: Floats) -> float:
    """`thresholds_between` for one split, callable from a kernel."""
    if low == math.inf:
        return low
    numbers[0], numbers[1] = low, high
    midpoints(numbers[:1], numbers[1:2], numbers[2:3])
    middle: float = numbers[2]
    if kind != state.DATE:
        return middle
    second = middle - middle % MICROSECONDS_A_SECOND
    return second if second >= low else middle - middle % 1


@inlined
def _widen_routes(tree: state.StreamTree, index: int, at: int, count: int) -> None:
    """Insert room for `count` routes at `at`. `descend` needs them contiguous, in node order."""
    splits = tree.splits
    for route in range(splits.first_route[-1] - 1, at - 1, -1):
        splits.route_category[route + count] = splits.route_category[route]
        splits.route_branch[route + count] = splits.route_branch[route]
    for later in range(index + 1, len(splits.first_route)):
        splits.first_route[later] += count
