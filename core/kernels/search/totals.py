"""A node's totals, summed exactly so that the order of its rows cannot change them."""

import math

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.kernels.compiling import helper, inlined
from whytree.core.kernels.intrinsics import add_four
from whytree.core.kernels.search.impurity import FIRST_CLASS, MOMENT, ROWS, SQUARES, WEIGHT
from whytree.core.kernels.search.state import Data, RowStats

_CENTRE_STEPS = 2.0**26  # a centre with few digits keeps whole-number targets exact


@inlined
def add_row(totals: Floats, stats: RowStats, row: int) -> None:
    """Add a row to a vector of totals. A regression's SQUARES is left alone."""
    weight = stats.quantised[row, 0] if len(stats.quantised) else 1.0
    if not len(stats.labels):
        add_four(totals, np.int64(0), (1.0, weight, 0.0, stats.quantised[row, 1]))  # type: ignore[arg-type]
    elif len(totals) == MOMENT + 1:
        moment = weight * stats.labels[row]
        add_four(totals, np.int64(0), (1.0, weight, weight - moment, moment))  # type: ignore[arg-type]
    else:
        totals[ROWS] += 1
        totals[WEIGHT] += weight
        totals[np.uint32(FIRST_CLASS + stats.labels[row])] += weight


@helper
def tally_classes(
    data: Data, stats: RowStats, rows: Ints, totals: Floats, counts: Floats, scratch: Floats
) -> None:
    """Fill `totals`, and `counts` with each class's number of rows."""
    labels, is_weighted = stats.labels, len(stats.quantised) > 0
    if len(data.weights):
        _quantise_weights(data, stats, rows, scratch)
    if len(counts) == 2:
        ones, weight, moment = 0, 0.0, 0.0
        for row in rows:
            at = np.uint32(row)
            ones += labels[at]
            if is_weighted:
                own = stats.quantised[at, 1] = stats.quantised[at, 0] * labels[at]
                weight, moment = weight + stats.quantised[at, 0], moment + own
        counts[0], counts[1] = len(rows) - ones, ones
        totals[WEIGHT], totals[FIRST_CLASS], totals[MOMENT] = weight, weight - moment, moment
    else:
        clear(counts)
        clear(totals)
        for row in rows:
            counts[np.uint32(labels[np.uint32(row)])] += 1
            if is_weighted:
                stats.quantised[row, 1] = 0.0
                add_row(totals, stats, np.uint32(row))  # type: ignore[arg-type]
    totals[ROWS] = len(rows)
    if not is_weighted:
        totals[WEIGHT] = len(rows)
        for label in range(len(counts)):
            totals[FIRST_CLASS + label] = counts[label]


@helper
def tally_targets(
    data: Data, stats: RowStats, rows: Ints, totals: Floats, scratch: Floats
) -> tuple[float, float]:
    """Fill `totals` for a regression, and return the mean and the unit of the totals.

    Targets are centred near the node's mean and scaled by a power of two near their range, so a
    large offset or scale loses no precision. A constant target has a unit of 0.
    """
    if len(data.weights):
        _quantise_weights(data, stats, rows, scratch)
    quantised, terms = stats.quantised, scratch[: len(rows)]
    weight, low, high = 0.0, math.inf, -math.inf
    for at, row in enumerate(rows):
        target = terms[at] = data.targets[np.uint32(row)]
        weight += quantised[np.uint32(row), 0]
        low, high = target if target < low else low, target if target > high else high
    totals[ROWS], totals[WEIGHT], totals[SQUARES], totals[MOMENT] = len(rows), weight, 0.0, 0.0
    if low == high:
        return low, 0.0

    unit = _power_of_two_above(high - low)
    scale, grid, above = 1 / unit, _grid_for(2 * weight), 0.0
    for at, row in enumerate(rows):
        above += _rounded(quantised[np.uint32(row), 0] * ((terms[at] - low) * scale), grid)
    centre = low + unit * np.rint(above / weight * _CENTRE_STEPS) / _CENTRE_STEPS
    largest = 0.0
    for at, row in enumerate(rows):
        distance = (terms[at] - centre) * scale
        term = quantised[np.uint32(row), 1] = quantised[np.uint32(row), 0] * distance
        terms[at], largest = term * distance, abs(term) if abs(term) > largest else largest
    totals[SQUARES] = _exact_sum(terms, largest)[0]
    for at, row in enumerate(rows):
        terms[at] = quantised[np.uint32(row), 1]
    moment, grid = _exact_sum(terms, largest)
    total = 0.0
    for at, row in enumerate(rows):
        own = quantised[np.uint32(row), 1] = _rounded(terms[at], grid)
        total += own
    totals[MOMENT] = total
    return centre + unit * (moment / weight), unit


@inlined
def clear(vector: Floats) -> None:
    for slot in range(len(vector)):
        vector[slot] = 0.0


@helper
def _quantise_weights(data: Data, stats: RowStats, rows: Ints, scratch: Floats) -> None:
    """Round the rows' weights to the node's grid, but never to 0."""
    weights, largest = scratch[: len(rows)], 0.0
    for at, row in enumerate(rows):
        weights[at] = data.weights[row]
        largest = max(largest, weights[at])
    grid = _exact_sum(weights, largest)[1]
    for at, row in enumerate(rows):
        stats.quantised[row, 0] = max(_rounded(weights[at], grid), grid)


@inlined
def _exact_sum(terms: Floats, largest: float) -> tuple[float, float]:
    """The sum of terms in any order, and the finest grid on which every partial sum is exact.

    Each term, of at most `largest` in size, is split between a coarse grid and a fine one, and
    neither part's sum can round.
    """
    coarse = _grid_for(largest * len(terms))
    fine = _grid_for(coarse * len(terms))
    upper = lower = size = 0.0
    for term in terms:
        rounded = _rounded(term, coarse)
        upper += rounded
        lower += _rounded(term - rounded, fine)
        size += abs(rounded)
    return upper + lower, _grid_for(size + coarse * len(terms))


@inlined
def _rounded(value: float, grid: float) -> float:
    """The grid is a power of two, so its reciprocal is exact, and a loop computes that once."""
    return float(np.rint(value * (1 / grid)) * grid)


@inlined
def _grid_for(largest_sum: float) -> float:
    return max(_power_of_two_above(largest_sum) * 2.0**-52, 2.0**-1000)


@inlined
def _power_of_two_above(value: float) -> float:
    exponent = np.float64(value).view(np.int64) >> 52
    return float(np.int64((exponent + 1) << 52).view(np.float64))
