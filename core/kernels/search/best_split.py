"""The best split so far at a node, and the rules for replacing it.

Every search passes its splits to `try_split`. Ties go to the lower feature, then the lower cut,
then missing values on the right, so the order of the searches does not matter. The exception is a
chain of gains, each within tolerance of the next, which weights 10**12 apart can cause. There the
order counts, so it must depend only on the rows' contents.

A cheap upper bound rejects most splits before their gain is computed. Let `excess[s]` be how much
more of slot `s` the left side holds than its share by weight. Then

    gain <= sum(emphasis[s] * excess[s] ** 2) * weight / (left weight * right weight)

with equality for Gini and squared error. For entropy the right side is the chi-square statistic.
"""

import math

from whytree.core.arrays import Floats
from whytree.core.kernels.compiling import helper, inlined
from whytree.core.kernels.search.impurity import (
    ENTROPY,
    FIRST_CLASS,
    GINI,
    LOG_2,
    MOMENT,
    ROUNDING,
    ROWS,
    SQUARED_ERROR,
    WEIGHT,
    gain,
)
from whytree.core.kernels.search.state import NOWHERE, Data, Limits, Search, Struct

SLACK = 1e-15
"""Added to each excess, times the node's weight, so that rounding cannot reject the best split."""


@helper
def begin_search(search: Search, limits: Limits, node_risk: float) -> None:
    """Reset the best split, for the node whose totals are in `search.totals`."""
    best, totals = search.best[0], search.totals
    best.criterion, best.risk = limits.criterion, node_risk
    best.tolerance, best.step = ROUNDING * node_risk, limits.step
    best.most_retried = limits.most_retried
    best.min_rows, best.min_weight = limits.min_leaf_rows, limits.min_leaf_weight * (1 - ROUNDING)
    best.feature, best.score, best.route_count = NOWHERE, -math.inf, 0
    present = 0
    for slot in range(FIRST_CLASS, len(totals)):
        present += totals[slot] > 0
        share = search.shares[slot] = totals[slot] / totals[WEIGHT]
        search.emphasis[slot] = 1.0
        if limits.criterion == ENTROPY:
            search.emphasis[slot] = 1 / (share * LOG_2) if share > 0 else 0.0
    spread = totals[WEIGHT] / (2 * LOG_2) if limits.criterion == ENTROPY else node_risk
    best.chance = spread / totals[ROWS] / (max(present - 1, 1) if limits.criterion == GINI else 1)
    if is_scalar(totals) and limits.criterion != SQUARED_ERROR:
        # The two classes' excesses are equal and opposite, so MOMENT stands for both.
        search.emphasis[MOMENT] += search.emphasis[FIRST_CLASS]


@inlined
def is_scalar(totals: Floats) -> bool:
    """Whether WEIGHT and MOMENT determine the gain: true for two classes, and a regression."""
    return len(totals) == MOMENT + 1


@inlined
def first_gain_slot(totals: Floats) -> int:
    """The first slot of the totals that enters the bound on a gain."""
    return MOMENT if is_scalar(totals) else FIRST_CLASS


@inlined
def begin_feature(best: Struct, feature: int, penalty: float) -> bool:
    """Set `bar`, the gain that this feature needs to win. Returns whether that is attainable."""
    margin = best.tolerance if feature > best.feature else -best.tolerance
    best.penalty = penalty * best.chance
    best.bar = max(best.score + best.penalty + margin, 0.0)
    return bool(best.bar <= best.risk + best.tolerance / 2)


@inlined
def direction_of(data: Data, feature: int) -> int:
    return int(data.directions[feature]) if len(data.directions) else 0


@inlined
def is_allowed(best: Struct, left: Floats, totals: Floats) -> bool:
    rows = min(left[ROWS], totals[ROWS] - left[ROWS])
    weight = min(left[WEIGHT], totals[WEIGHT] - left[WEIGHT])
    return bool(rows >= best.min_rows and weight >= best.min_weight)


@helper
def try_split(
    best: Struct, left: Floats, totals: Floats, feature: int, cut: float, missing_branch: int
) -> bool:
    """Evaluate the split whose left side has the totals `left`. Returns whether it is now best."""
    if not is_allowed(best, left, totals):
        return False
    if best.direction and cut < math.inf:  # whether a value is missing has no direction
        excess = left[best.slot] * totals[WEIGHT] - totals[best.slot] * left[WEIGHT]
        if best.direction * excess > 0:
            return False
    found = gain(left, totals, best.criterion)
    found = found if found > best.tolerance else 0.0
    score = found - best.penalty
    if score < best.score - best.tolerance:
        return False
    if score <= best.score + best.tolerance:
        if feature != best.feature:
            comes_first = feature < best.feature
        elif cut != best.cut:
            comes_first = cut < best.cut
        else:
            comes_first = missing_branch > best.missing_branch
        if not comes_first:
            return False
    best.feature, best.cut, best.missing_branch = feature, cut, missing_branch
    best.gain, best.score, best.route_count = found, score, 0
    best.bar = max(found - best.tolerance, 0.0)
    return True
