"""Impurity and gain.

A group of rows is described by a vector of *totals*:

    classes      ROWS  WEIGHT  weight of class 0  weight of class 1  ...
    regression   ROWS  WEIGHT  SQUARES            MOMENT

MOMENT and SQUARES are the weighted sums of the target's distance from a centre, and of its square.
With two classes, MOMENT is the weight of class 1, so that both cases can share their fast paths.
A group's *risk* is its weight times its impurity, and a split's *gain* is the risk that it removes.
"""

import math

from whytree.core.arrays import Floats
from whytree.core.kernels.compiling import helper

ROWS, WEIGHT, SQUARES, MOMENT = range(4)
FIRST_CLASS = 2

GINI, ENTROPY, SQUARED_ERROR = range(3)

ROUNDING = 1e-12
"""Gains that differ by less than this share of the node's risk are tied."""

LOG_2 = math.log(2.0)
_FLOOR = math.nextafter(-1.0, 0.0)  # rounding must not take log1p to minus infinity


@helper
def risk(totals: Floats, criterion: int) -> float:
    weight: float = totals[WEIGHT]
    if weight <= 0:
        return 0.0
    if criterion == SQUARED_ERROR:
        return float(max(totals[SQUARES] - totals[MOMENT] * totals[MOMENT] / weight, 0.0))
    result = 0.0
    for slot in range(FIRST_CLASS, len(totals)):
        own = totals[slot]
        if criterion == GINI:
            result += own * (weight - own) / weight
        elif own > 0:
            result += own * math.log1p((weight - own) / own) / LOG_2
    return result


@helper
def gain(left: Floats, totals: Floats, criterion: int) -> float:
    """The gain of splitting `left` from the rest of `totals`.

    It is computed from the contrast between the sides, not as a difference of risks. That avoids
    cancellation in a small gain, and gives exactly 0 for sides with the same distribution.
    """
    left_weight: float = left[WEIGHT]
    right_weight: float = totals[WEIGHT] - left_weight
    result = 0.0
    for slot in range(MOMENT if criterion == SQUARED_ERROR else FIRST_CLASS, len(totals)):
        on_left, on_right = left[slot], totals[slot] - left[slot]
        contrast = on_left * right_weight - on_right * left_weight
        if criterion != ENTROPY:
            result += contrast * contrast
            continue
        if on_left > 0:
            result += on_left * math.log1p(max(contrast / (left_weight * totals[slot]), _FLOOR))
        if on_right > 0:
            result += on_right * math.log1p(max(-contrast / (right_weight * totals[slot]), _FLOOR))
    if criterion == ENTROPY:
        return result / LOG_2
    return result / ((left_weight + right_weight) * left_weight * right_weight)
