"""Leave-one-out validation of a split on a category with many values.

Among hundreds of values, some subset always fits a node's rows well. So each row is sent to the
side that the *other* rows of its category resemble, and the split is credited only with the
squared error that its two sides' means then remove. On noise, that is less than nothing.
"""

import math

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.kernels.columns import column_of, value_at
from whytree.core.kernels.compiling import helper, inlined
from whytree.core.kernels.search.best_split import first_gain_slot
from whytree.core.kernels.search.categorical import (
    Groups,
    copy_routes,
    group_of,
    search_bins,
    search_rows,
)
from whytree.core.kernels.search.impurity import FIRST_CLASS, MOMENT, ROWS, WEIGHT
from whytree.core.kernels.search.state import LEFT, MOST_TO_ENUMERATE, RIGHT, Data, RowStats, Search
from whytree.core.kernels.search.totals import add_row, clear
from whytree.core.kernels.sorting import Sorter

MOST_FEW_VALUES = MOST_TO_ENUMERATE
"""A category with more values than this is *many-valued*."""


@inlined
def must_earn_split(data: Data, feature: int) -> bool:
    """True for a many-valued category, wherever splits are penalised at all."""
    return bool(data.categories[feature] > MOST_FEW_VALUES and data.penalties[feature] > 0)


@helper
def search_many_values(
    search: Search,
    data: Data,
    stats: RowStats,
    rows: Ints,
    bins: Floats,
    feature: int,
    groups: Groups,
    sorter: Sorter,
) -> None:
    """Search a feature whose score is at most its held-out gain, and which needs one above 0.

    `bins` is its histogram at this node, or empty.
    """
    best, column = search.best[0], column_of(data.columns, feature)
    rival = best.feature, best.cut, best.missing_branch, best.route_count, best.gain, best.score
    copy_routes(groups.routes, groups.rival_routes, best.route_count)
    best.per_category, best.direction = data.penalties[feature], 0
    if len(bins):
        search_bins(search, bins, feature, groups, sorter)
    else:
        search_rows(search, stats, rows, column, feature, groups, sorter)
    if best.feature != feature:
        return
    earned = best.gain * _share_earned(search, data, stats, rows, bins, groups)
    # A split that keeps all of its gain keeps its place in a tie, too.
    if earned < best.score - best.tolerance or earned <= best.tolerance:
        best.score = earned
        if earned <= max(rival[-1], 0.0) + best.tolerance:
            best.feature, best.cut, best.missing_branch, best.route_count = rival[:4]
            best.gain, best.score = rival[4:]
            copy_routes(groups.rival_routes, groups.routes, best.route_count)


@helper
def _share_earned(
    search: Search, data: Data, stats: RowStats, rows: Ints, bins: Floats, groups: Groups
) -> float:
    """The best split's leave-one-out fall in squared error, over its fall on the same rows."""
    best, totals, left, sides = search.best[0], search.totals, search.left, groups.sides
    table, column = bins if len(bins) else groups.totals, column_of(data.columns, best.feature)
    for row in rows[: 0 if len(bins) else len(rows)]:
        add_row(table[group_of(value_at(column, row))], stats, np.uint32(row))  # type: ignore[arg-type]
    for slot in range(len(left)):
        left[slot] = table[0, slot] if best.missing_branch == LEFT else 0.0
        for route in range(best.route_count):
            if groups.routes[route, 1] == LEFT:
                left[slot] += table[groups.routes[route, 0] + 1, slot]

    # Means are nearer the right side's if their product with `direction` is above `middle`.
    direction, middle = search.spare, 0.0
    clear(direction)
    for slot in range(first_gain_slot(totals), len(totals)):
        on_left, on_right = _side_means(left, totals, slot)
        direction[slot] = on_right - on_left
        middle += direction[slot] * (on_left + on_right) / 2
    _lean_categories(table, groups, best.route_count, direction, middle)
    for row in rows:
        at = np.uint32(row)
        group = (
            data.bins_by_feature[best.feature, at] if len(bins) else group_of(value_at(column, row))
        )
        weight = stats.quantised[at, 0] if len(stats.quantised) else 1.0
        if len(stats.labels):
            own = weight * direction[np.uint32(FIRST_CLASS + stats.labels[at])]
        else:
            own = stats.quantised[at, 1] * direction[MOMENT]
        with_row, without = groups.leans[group] > 0, groups.leans[group] > own - middle * weight
        if with_row != without:
            add_row(sides[np.uint32(with_row), np.uint32(without)], stats, at)  # type: ignore[arg-type]
    clear(groups.totals[0])
    for route in range(best.route_count):
        clear(groups.totals[groups.routes[route, 0] + 1])

    # A step from the node's mean removes twice its product with the residuals, less its square.
    products = squares = 0.0
    for slot in range(first_gain_slot(totals), len(totals)):
        mean = search.shares[slot]
        for branch, side_mean in enumerate(_side_means(left, totals, slot)):
            step = side_mean - mean
            products += step * (_sent(sides, branch, slot) - _sent(sides, branch, WEIGHT) * mean)
            squares += step * step * (totals[WEIGHT] - left[WEIGHT] if branch else left[WEIGHT])
    return (2 * products / squares - best.step) / (2 - best.step) if squares > 0 else 0.0


@inlined
def _lean_categories(
    table: Floats, groups: Groups, routes: int, direction: Floats, middle: float
) -> None:
    """Find how far each category leans right, and sum it in `sides[its side, its side]`.

    Few rows go elsewhere once they are left out. Those go in `sides[its side, their side]`.
    """
    for side in range(2):
        clear(groups.sides[side, LEFT])
        clear(groups.sides[side, RIGHT])
    for route in range(-1, routes):
        group = groups.routes[route, 0] + 1 if route >= 0 else 0
        own = table[group]
        groups.leans[group] = -math.inf
        if own[ROWS] > 1:  # a row that is alone in its category is no evidence for the split
            lean = -middle * own[WEIGHT]
            for slot in range(first_gain_slot(own), len(own)):
                lean += direction[slot] * own[slot]
            groups.leans[group], side = lean, int(lean > 0)
            for slot in range(len(own)):
                groups.sides[side, side, slot] += own[slot]


@inlined
def _sent(sides: Floats, side: int, slot: int) -> float:
    """A total of the rows that go to a side when each is left out."""
    other = 1 - side
    return float(sides[side, side, slot] - sides[side, other, slot] + sides[other, side, slot])


@inlined
def _side_means(left: Floats, totals: Floats, slot: int) -> tuple[float, float]:
    return left[slot] / left[WEIGHT], (totals[slot] - left[slot]) / (totals[WEIGHT] - left[WEIGHT])
