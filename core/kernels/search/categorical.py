"""Categorical split search: the best two subsets. Missing counts as one more category.

With two classes or a regression, the best subset is a prefix of the categories in order of their
mean (Breiman et al. 1984). With more classes, or where a leaf minimum forbids that prefix, every
subset of up to `MOST_TO_ENUMERATE` categories is tried. Beyond that it is the best allowed prefix,
in order of the share of each of the heaviest classes.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.kernels.columns import value_at
from whytree.core.kernels.compiling import helper, inlined, spliced
from whytree.core.kernels.search.best_split import (
    SLACK,
    begin_feature,
    first_gain_slot,
    is_allowed,
    is_scalar,
    try_split,
)
from whytree.core.kernels.search.impurity import ROUNDING, ROWS, WEIGHT, gain
from whytree.core.kernels.search.state import MOST_TO_ENUMERATE, NONE, NOWHERE, RowStats, Search
from whytree.core.kernels.search.totals import add_row, clear
from whytree.core.kernels.sorting import Sorter, sort

MOST_ORDERS = 32
_BITS = 64


class Groups(NamedTuple):
    """Scratch space. A *group* is 0 for missing values, and otherwise a category's code plus 1."""

    totals: Floats
    """[group] All zero between searches."""
    members: Ints
    """The groups at the node, rising."""
    branches: Ints
    """[group]"""
    routes: Ints
    """The best split's (category, branch) pairs."""
    rival_routes: Ints
    sides: Floats
    leans: Floats
    """These three are for `held_out`."""

    @classmethod
    def of_size(cls, categories: int, width: int) -> Self:
        members, branches = np.empty((2, categories + 1), np.int32)
        routes, rival_routes = np.empty((2, categories + 1, 2), np.int32)
        totals, sides = np.zeros((categories + 1, width)), np.empty((2, 2, width))
        return cls(totals, members, branches, routes, rival_routes, sides, np.empty(categories + 1))


@inlined
def group_of(value: float) -> int:
    return np.uint32(0.0 if math.isnan(value) else value + 1)  # type: ignore[return-value]


@helper
def search_rows(
    search: Search,
    stats: RowStats,
    rows: Ints,
    column: tuple[int, int],
    feature: int,
    groups: Groups,
    sorter: Sorter,
) -> None:
    """Search a feature for which the node has no histogram."""
    table, count, seen = groups.totals, np.int64(0), np.uint64(0)
    for row in rows:
        group = group_of(value_at(column, row))
        seen |= np.uint64(group < _BITS) << np.uint64(group % _BITS)
        if group >= _BITS and not table[group, ROWS]:
            sorter.keys[count], sorter.items[count] = group, group
            count += 1
        add_row(table[group], stats, np.uint32(row))  # type: ignore[arg-type]
    # The first groups are read off the bits in order, and any others have to be sorted.
    size = bit = 0
    while seen:
        groups.members[size] = bit
        size += bool(seen & np.uint64(1))
        bit, seen = bit + 1, seen >> np.uint64(1)
    if count:
        sort(sorter, count)  # type: ignore[arg-type]
    for at in range(count):
        groups.members[size + at] = sorter.items[at]
    members = groups.members[: size + count]
    _search_members(search, table, members, feature, groups, sorter)
    for member in members:
        clear(table[member])


@spliced
def search_bins(search: Search, bins: Floats, feature: int, groups: Groups, sorter: Sorter) -> None:
    """Search a feature whose bins are its groups."""
    count = 0
    for group in range(len(bins)):
        groups.members[count] = group
        count += bins[group, ROWS] > 0
    _search_members(search, bins, groups.members[:count], feature, groups, sorter)


@inlined
def copy_routes(source: Ints, target: Ints, count: int) -> None:
    for route in range(count):
        target[route, 0], target[route, 1] = source[route, 0], source[route, 1]


@inlined
def _search_members(
    search: Search, table: Floats, members: Ints, feature: int, groups: Groups, sorter: Sorter
) -> None:
    """No two subsets gain more than a branch for every category would, which is quick to find."""
    best, most = search.best[0], 0.0
    if len(members) < 2 or not begin_feature(best, feature, best.per_category * (len(members) - 2)):
        return
    for group in members:
        own = table[np.uint32(group)]
        most += _squared_excess(search, own) / own[WEIGHT]
    if most * (1 + ROUNDING) >= best.bar:
        _search_subsets(search, table, members, feature, groups, sorter)


@helper
def _search_subsets(
    search: Search, table: Floats, members: Ints, feature: int, groups: Groups, sorter: Sorter
) -> None:
    best, totals = search.best[0], search.totals
    few, must_enumerate = len(members) <= MOST_TO_ENUMERATE, True
    if is_scalar(totals) or not few:
        must_enumerate = False
        for slot in range(first_gain_slot(totals), len(totals)):
            if is_scalar(totals) or _is_heavy(totals, slot):
                must_enumerate |= _try_prefixes(
                    search, table, members, slot, feature, groups, sorter
                )
    if few and must_enumerate and (len(members) <= best.most_retried or not is_scalar(totals)):
        _try_every_subset(search, table, members, feature, groups)
    if best.feature == feature:
        _note_routes(search, members, groups)


@inlined
def _try_prefixes(
    search: Search,
    table: Floats,
    members: Ints,
    slot: int,
    feature: int,
    groups: Groups,
    sorter: Sorter,
) -> bool:
    """Try each prefix in order of `slot`. Returns whether a leaf minimum ruled out a winner."""
    best, left, totals = search.best[0], search.left, search.totals
    for at, group in enumerate(members):
        sorter.keys[at], sorter.items[at] = table[group, slot] / table[group, WEIGHT], group
    sort(sorter, len(members))
    clear(left)
    best_size, best_forbidden = 0, -1.0
    for at in range(len(members) - 1):
        _move(left, table[sorter.items[at]], 1.0)
        if not _might_win(search):
            continue
        if not is_allowed(best, left, totals):
            best_forbidden = max(best_forbidden, gain(left, totals, best.criterion))
        elif try_split(best, left, totals, feature, 0.0, NONE):
            best_size = at + 1
    if best_size:
        for at in range(len(members)):
            groups.branches[sorter.items[at]] = at >= best_size
    return bool(best_forbidden >= best.bar)


@inlined
def _try_every_subset(
    search: Search, table: Floats, members: Ints, feature: int, groups: Groups
) -> None:
    """In Gray code order, so that one group moves at each step. The last never does."""
    best, left = search.best[0], search.left
    clear(left)
    subset = chosen = 0
    for step in range(1, 1 << (len(members) - 1)):
        moved = 0
        while not step >> moved & 1:
            moved += 1
        subset ^= 1 << moved
        _move(left, table[members[moved]], 1.0 if subset >> moved & 1 else -1.0)
        if _might_win(search) and try_split(best, left, search.totals, feature, 0.0, NONE):
            chosen = subset
    if chosen:
        for at, group in enumerate(members):
            groups.branches[group] = chosen >> at & 1


@inlined
def _note_routes(search: Search, members: Ints, groups: Groups) -> None:
    """Record the best split's routes, flipped if need be so that its first category goes left."""
    best, has_missing = search.best[0], members[0] == 0
    categories = members[1:] if has_missing else members
    turn = groups.branches[categories[0]]
    for at, group in enumerate(categories):
        groups.routes[at, 0], groups.routes[at, 1] = group - 1, groups.branches[group] ^ turn
    best.route_count = len(categories)
    best.missing_branch = groups.branches[0] ^ turn if has_missing else NOWHERE


@inlined
def _might_win(search: Search) -> bool:
    left, whole = search.left, search.totals[WEIGHT]
    balance = left[WEIGHT] * (whole - left[WEIGHT])
    return bool(_squared_excess(search, left) * whole >= search.best[0].bar * balance)


@inlined
def _squared_excess(search: Search, part: Floats) -> float:
    """The sum in the upper bound on a gain; see `best_split`."""
    squares, slack = 0.0, SLACK * search.totals[WEIGHT]
    for slot in range(first_gain_slot(part), len(part)):
        at = np.uint32(slot)
        excess = abs(part[at] - part[WEIGHT] * search.shares[at]) + slack
        squares += search.emphasis[at] * excess * excess
    return squares


@inlined
def _is_heavy(totals: Floats, slot: int) -> bool:
    heavier = 0
    for other in range(first_gain_slot(totals), len(totals)):
        heavier += totals[other] > totals[slot] or (totals[other] == totals[slot] and other < slot)
    return bool(totals[slot] > 0 and heavier < MOST_ORDERS)


@inlined
def _move(left: Floats, group: Floats, sign: float) -> None:
    for slot in range(len(left)):
        left[slot] += sign * group[slot]
