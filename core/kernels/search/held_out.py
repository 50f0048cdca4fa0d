"""Leave-one-out validation of a split on a category with many values.

Among hundreds of values, some subset always fits a node's rows well. So each row is sent to the
side that the *other* rows of its category resemble, and the split is credited only with the
squared error that its two sides' means then remove. On noise, that is less than nothing.
"""

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.kernels.columns import column_of, value_at
from whytree.core.kernels.compiling import helper, inlined
from whytree.core.kernels.search.best_split import first_gain_slot
from whytree.core.kernels.search.categorical import (
    MOST_TO_ENUMERATE,
    Groups,
    group_of,
    search_bins,
    search_rows,
)
from whytree.core.kernels.search.impurity import FIRST_CLASS, ROWS, WEIGHT
from whytree.core.kernels.search.state import LEFT, RIGHT, Data, RowStats, Search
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
    _copy_routes(groups.routes, groups.rival_routes, best.route_count)
    best.per_category, best.direction = data.penalties[feature], 0
    if len(bins):
        search_bins(search, bins, feature, groups, sorter)
    else:
        search_rows(search, stats, rows, column, feature, groups, sorter)
    if best.feature != feature:
        return
    earned = best.gain * _share_earned(search, stats, rows, bins, column, groups)
    # A split that keeps all of its gain keeps its place in a tie, too.
    if earned < best.score - best.tolerance or earned <= best.tolerance:
        best.score = earned
        if earned <= max(rival[-1], 0.0) + best.tolerance:
            best.feature, best.cut, best.missing_branch, best.route_count = rival[:4]
            best.gain, best.score = rival[4:]
            _copy_routes(groups.rival_routes, groups.routes, best.route_count)


@inlined
def _share_earned(
    search: Search,
    stats: RowStats,
    rows: Ints,
    bins: Floats,
    column: tuple[int, int],
    groups: Groups,
) -> float:
    """The best split's leave-one-out fall in squared error, over its fall on the same rows."""
    best, totals, left, sides = search.best[0], search.totals, search.left, groups.sides
    table = bins if len(bins) else groups.totals
    for row in rows[: 0 if len(bins) else len(rows)]:
        add_row(table[group_of(value_at(column, row))], stats, np.uint32(row))  # type: ignore[arg-type]
    for slot in range(len(left)):
        left[slot] = table[0, slot] if best.missing_branch == LEFT else 0.0
        sides[LEFT, slot] = sides[RIGHT, slot] = 0.0
        for route in range(best.route_count):
            if groups.routes[route, 1] == LEFT:
                left[slot] += table[groups.routes[route, 0] + 1, slot]

    # Means are nearer the right side's if their product with `direction` is above `middle`.
    direction, middle = search.spare, 0.0
    for slot in range(first_gain_slot(totals), len(totals)):
        on_left, on_right = _side_means(left, totals, slot)
        direction[slot] = on_right - on_left
        middle += direction[slot] * (on_left + on_right) / 2
    for row in rows:
        own = table[group_of(value_at(column, row))]
        if own[ROWS] > 1:  # a row that is alone in its category is no evidence for the split
            side = _leans_right(own, stats, np.uint32(row), direction, middle)  # type: ignore[arg-type]
            add_row(sides[np.uint32(side)], stats, np.uint32(row))  # type: ignore[arg-type]
    clear(groups.totals[0])
    for route in range(best.route_count):
        clear(groups.totals[groups.routes[route, 0] + 1])

    # A step from the node's mean removes twice its product with the residuals, less its square.
    products = squares = 0.0
    for slot in range(first_gain_slot(totals), len(totals)):
        mean = search.shares[slot]
        for branch, side_mean in enumerate(_side_means(left, totals, slot)):
            step, judged = side_mean - mean, sides[branch]
            products += step * (judged[slot] - judged[WEIGHT] * mean)
            squares += step * step * (totals[WEIGHT] - left[WEIGHT] if branch else left[WEIGHT])
    return (2 * products / squares - best.step) / (2 - best.step) if squares > 0 else 0.0


@inlined
def _leans_right(
    category: Floats, stats: RowStats, row: int, direction: Floats, middle: float
) -> bool:
    """Whether the mean of a category, without this row of it, is nearer the right side's."""
    weight = stats.quantised[row, 0] if len(stats.quantised) else 1.0
    product = 0.0
    for slot in range(first_gain_slot(category), len(category)):
        if len(stats.labels):
            own = weight * (FIRST_CLASS + stats.labels[row] == slot)
        else:
            own = stats.quantised[row, 1]
        product += direction[slot] * (category[slot] - own)
    return bool(product > middle * (category[WEIGHT] - weight))


@inlined
def _side_means(left: Floats, totals: Floats, slot: int) -> tuple[float, float]:
    return left[slot] / left[WEIGHT], (totals[slot] - left[slot]) / (totals[WEIGHT] - left[WEIGHT])


@inlined
def _copy_routes(source: Ints, target: Ints, count: int) -> None:
    for route in range(count):
        target[route, 0], target[route, 1] = source[route, 0], source[route, 1]
