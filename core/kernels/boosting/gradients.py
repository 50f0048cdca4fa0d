"""Each row's gradient and Hessian, under log loss or squared error."""

from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.kernels.compiling import helper, inlined
from whytree.core.kernels.search.impurity import MOMENT, ROWS, SQUARES, WEIGHT

_MOST_ODDS = 1e150


class Objective(NamedTuple):
    """Targets and weights are scaled to about 1."""

    actual: Floats
    """[output, row]"""
    weights: Floats
    """Empty if all are alike."""
    is_logistic: bool
    grid: float
    """Statistics are rounded to multiples of this, so that their sums are exact."""
    state: Floats
    """[output, row] scores, or for log loss their exponentials, which a step just multiplies."""
    normaliser: Floats
    """What turns a row's `state` into probabilities, as it was when the round began."""


@helper
def take_steps(
    objective: Objective, output: int, steps: Floats, leaves: Ints, start: int, stop: int
) -> None:
    """Move each row by its leaf's step, which for log loss is given as its exponential."""
    state, leaves = objective.state[output, start:stop], leaves[start:stop]
    for row in range(len(state)):
        step = steps[np.uint32(leaves[row])]
        if objective.is_logistic:
            state[row] = min(max(state[row] * step, 1 / _MOST_ODDS), _MOST_ODDS)
        else:
            state[row] += step


@helper
def fill_gradients(
    objective: Objective, output: int, start: int, stop: int, quantised: Floats, totals: Floats
) -> None:
    """Quantise (Hessian, negative gradient) for a range of rows, and sum them into `totals`.

    Its SQUARES is the sum of the squared gradients.
    """
    if objective.is_logistic and not output:
        _normalise(objective.state, objective.normaliser[start:stop], start)
    state, actual = objective.state[output, start:stop], objective.actual[output, start:stop]
    normaliser, weights = objective.normaliser[start:stop], objective.weights[start:stop]
    own, grid, steps = quantised[start:stop], objective.grid, 1 / objective.grid
    hessians = moments = squares = 0  # in steps of the grid: sums of integers are vectorised
    for row in range(len(state)):
        weight = weights[row] if len(weights) else 1.0
        predicted = state[row] / normaliser[row]
        curvature = predicted * (1 - predicted) if objective.is_logistic else 1.0
        gradient = weight * (actual[row] - predicted)
        hessian, moment = max(np.rint(weight * curvature * steps), 1.0), np.rint(gradient * steps)
        own[row, 0], own[row, 1] = hessian * grid, moment * grid
        hessians, moments = hessians + int(hessian), moments + int(moment)
        squares += int(gradient * gradient * steps)
    totals[ROWS], totals[WEIGHT] = len(state), hessians * grid
    totals[SQUARES], totals[MOMENT] = squares * grid, moments * grid


@inlined
def _normalise(odds: Floats, normaliser: Floats, start: int) -> None:
    """A lone score is the second class's odds, against 1 for the first."""
    for row in range(len(normaliser)):
        normaliser[row] = len(odds) == 1
    for output in range(len(odds)):
        own = odds[output, start:]
        for row in range(len(normaliser)):
            normaliser[row] += own[row]
