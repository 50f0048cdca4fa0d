"""The contest for a node's best split.

Every search offers its splits here, and ties are settled by feature, then cut, then with missing
values on the right. So the winner does not depend on which search found it, or when. The exception
is a chain of gains, each tied with the next but not with the last, as weights 10**12 apart can
make. There the order of the offers counts, so it must follow from the rows' contents alone.

Most splits are dismissed without working out their gain. Let `excess[s]` be how much more of slot
`s` the left side holds than its share by weight. Then

    gain <= sum(emphasis[s] * excess[s] ** 2) * weight / (left weight * right weight)

with equality for Gini and squared error. For entropy the right side is the chi-square statistic.
"""

import math

from whytree.core.arrays import Floats
from whytree.core.kernels.compiling import helper, inlined
from whytree.core.kernels.impurity import (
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
from whytree.core.kernels.records import NOWHERE, Record, Rules, Search

SLACK = 1e-15
"""Times the node's weight, this is added to each excess: rounding must not dismiss a winner."""


@helper
def begin(search: Search, rules: Rules, node_risk: float) -> None:
    """Open the contest for the node whose totals are in `search.totals`."""
    leader, totals = search.leader[0], search.totals
    leader.criterion, leader.risk = rules.criterion, node_risk
    leader.tolerance = ROUNDING * node_risk
    leader.min_rows, leader.min_weight = rules.min_leaf_rows, rules.min_leaf_weight * (1 - ROUNDING)
    leader.feature, leader.score, leader.route_count = NOWHERE, -math.inf, 0
    present = 0
    for slot in range(FIRST_CLASS, len(totals)):
        present += totals[slot] > 0
        share = search.shares[slot] = totals[slot] / totals[WEIGHT]
        search.emphasis[slot] = 1.0
        if rules.criterion == ENTROPY:
            search.emphasis[slot] = 1 / (share * LOG_2) if share > 0 else 0.0
    spread = totals[WEIGHT] / (2 * LOG_2) if rules.criterion == ENTROPY else node_risk
    leader.chance = spread / totals[ROWS] / (max(present - 1, 1) if rules.criterion == GINI else 1)
    if is_scalar(totals) and rules.criterion != SQUARED_ERROR:
        # One class's excess is the other's shortfall, so MOMENT can stand for both.
        both = (
            2.0
            if rules.criterion == GINI
            else search.emphasis[FIRST_CLASS] + search.emphasis[MOMENT]
        )
        search.emphasis[MOMENT] = both


@inlined
def is_scalar(totals: Floats) -> bool:
    """Whether WEIGHT and MOMENT tell all: true of two classes, and of a regression."""
    return len(totals) == MOMENT + 1


@inlined
def first_telling_slot(totals: Floats) -> int:
    """Where the slots begin whose excesses decide a gain."""
    return MOMENT if is_scalar(totals) else FIRST_CLASS


@inlined
def turn_to(leader: Record, feature: int, handicap: float) -> bool:
    """Set the bar for a feature's splits. Returns whether any split at all could reach it."""
    margin = leader.tolerance if feature > leader.feature else -leader.tolerance
    leader.handicap = handicap * leader.chance
    leader.bar = max(leader.score + leader.handicap + margin, 0.0)
    return bool(leader.bar <= leader.risk + leader.tolerance / 2)


@inlined
def is_allowed(leader: Record, left: Floats, totals: Floats) -> bool:
    rows = min(left[ROWS], totals[ROWS] - left[ROWS])
    weight = min(left[WEIGHT], totals[WEIGHT] - left[WEIGHT])
    return bool(rows >= leader.min_rows and weight >= leader.min_weight)


@helper
def offer(
    leader: Record, left: Floats, totals: Floats, feature: int, cut: float, missing_branch: int
) -> bool:
    """Enter the split whose left side has the totals `left`. Returns whether it took the lead."""
    if not is_allowed(leader, left, totals):
        return False
    found = gain(left, totals, leader.criterion)
    found = found if found > leader.tolerance else 0.0
    score = found - leader.handicap
    if score < leader.score - leader.tolerance:
        return False
    if score <= leader.score + leader.tolerance:
        if feature != leader.feature:
            comes_first = feature < leader.feature
        elif cut != leader.cut:
            comes_first = cut < leader.cut
        else:
            comes_first = missing_branch > leader.missing_branch
        if not comes_first:
            return False
    leader.feature, leader.cut, leader.missing_branch = feature, cut, missing_branch
    leader.gain, leader.score, leader.route_count = found, score, 0
    leader.bar = max(found - leader.tolerance, 0.0)
    return True
