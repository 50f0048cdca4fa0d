"""Whether a leaf has seen enough to split. The search itself is CART's, on the leaf's histogram.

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
from whytree.core.kernels.hoeffding.state import CATEGORY, Histograms, Scratch, Settings
from whytree.core.kernels.search.best_split import begin_feature, begin_search
from whytree.core.kernels.search.binned import search_edges
from whytree.core.kernels.search.categorical import search_bins
from whytree.core.kernels.search.impurity import ENTROPY, FIRST_CLASS, LOG_2, ROWS, WEIGHT, risk
from whytree.core.kernels.search.state import NOWHERE, RAW, WEIGHTED, Limits, Search, Struct

_LIGHTEST_SIDE = 1e-9  # of the leaf's weight; anything less could be the rounding of a sum


@spliced
def should_split(leaf: Struct, store: Histograms, settings: Settings, scratch: Scratch) -> bool:
    """If so, the split is the best of `scratch.search`."""
    best, totals = scratch.search.best[0], scratch.search.totals
    whole = scratch.totals[store.first_bin[1]]
    _load(store.tallies[leaf.histogram, : store.first_bin[1]], scratch.totals, np.bool_(True))  # type: ignore[arg-type]
    weight, freedom = whole[WEIGHT], -1  # degrees of freedom: the classes present, less one
    for slot in range(FIRST_CLASS, len(totals)):
        freedom += whole[slot] > 0
    if not freedom:
        return False
    rows = weight * weight / leaf.squares  # unequal weights tell less than their number (Kish)
    nat = weight / rows / LOG_2  # the gain that makes a split e times less likely to be chance
    surprisal = settings.surprisal + math.log(len(store.kinds))
    by_chance = nat * (surprisal + (freedom - 1) / 2 + math.sqrt((freedom - 1) * surprisal))
    per_category = nat * LOG_2 * freedom  # each category doubles the subsets

    _search_features(leaf, store, settings, scratch, by_chance, per_category, np.int64(NOWHERE))  # type: ignore[arg-type]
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
    # No other feature came close. That contest took the best's place, so find it again.
    _search_features(leaf, store, settings, scratch, by_chance, per_category, np.int64(NOWHERE))  # type: ignore[arg-type]
    return True


@helper
def _search_features(
    leaf: Struct,
    store: Histograms,
    settings: Settings,
    scratch: Scratch,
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
        is_ordered = store.kinds[feature] != CATEGORY
        start, stop = store.first_bin[feature], store.first_bin[feature + 1] - (not is_ordered)
        bins = scratch.totals[: stop - start + 1]
        _load(store.tallies[leaf.histogram, start:stop], bins, is_ordered)
        # Rows past the limit on categories have no branch, so each feature has its own totals.
        if not bins[-1, ROWS]:
            continue
        if bins[-1, ROWS] != search.totals[ROWS] or not is_ordered:
            _resume(search, bins[-1], settings.min_leaf_rows)
        if not is_ordered:
            best.per_category = per_category / best.chance
            search_bins(search, bins[:-1], feature, scratch.groups, scratch.sorter)
            search.totals[ROWS] = 0
        elif begin_feature(best, feature, 0.0):
            edges = store.edges[leaf.histogram, feature]
            search_edges(search, bins[:-1], edges, feature, scratch.numbers)


@inlined
def _resume(search: Search, totals: Floats, min_rows: int) -> None:
    """Go on with the contest, and its best, over rows that have these totals."""
    best = search.best[0]
    feature, score, route_count = best.feature, best.score, best.route_count
    for slot in range(len(totals)):
        search.totals[slot] = totals[slot]
    # `begin_search` reads only the criterion and the two leaf minimums.
    limits = Limits(ENTROPY, 0, 0, 0, min_rows, _LIGHTEST_SIDE * totals[WEIGHT], 0.0, 0, 0, 0)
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
