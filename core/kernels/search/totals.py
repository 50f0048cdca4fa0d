"""A node's totals, summed exactly so that the order of its rows cannot change them."""

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.kernels.compiling import helper, inlined
from whytree.core.kernels.search.impurity import FIRST_CLASS, MOMENT, ROWS, SQUARES, WEIGHT
from whytree.core.kernels.search.state import Data, RowStats

_CENTRE_STEPS = 2.0**26  # a centre with few digits keeps whole-number targets exact


@inlined
def add_row(totals: Floats, stats: RowStats, row: int) -> None:
    """Add a row to a vector of totals. A regression's SQUARES is left alone."""
    weight = stats.quantised[row, 0] if len(stats.quantised) else 1.0
    totals[ROWS] += 1
    totals[WEIGHT] += weight
    if len(stats.labels):
        totals[np.uint32(FIRST_CLASS + stats.labels[row])] += weight
    else:
        totals[MOMENT] += stats.quantised[row, 1]


@helper
def tally_classes(
    data: Data, stats: RowStats, rows: Ints, totals: Floats, counts: Floats, scratch: Floats
) -> None:
    """Fill `totals`, and `counts` with each class's number of rows."""
    labels = stats.labels
    if len(counts) == 2:
        ones = 0
        for row in rows:
            ones += labels[np.uint32(row)]
        counts[0], counts[1] = len(rows) - ones, ones
    else:
        clear(counts)
        for row in rows:
            counts[np.uint32(labels[np.uint32(row)])] += 1
    if not len(stats.quantised):
        totals[ROWS] = totals[WEIGHT] = len(rows)
        for label in range(len(counts)):
            totals[FIRST_CLASS + label] = counts[label]
        return
    _quantise_weights(data, stats, rows, scratch)
    clear(totals)
    for row in rows:
        stats.quantised[row, 1] = stats.quantised[row, 0] * labels[row]
        add_row(totals, stats, row)


@helper
def tally_targets(
    data: Data, stats: RowStats, rows: Ints, totals: Floats, scratch: Floats
) -> tuple[float, float]:
    """Fill `totals` for a regression, and return the mean and the unit of the totals.

    Targets are centred near the node's mean and scaled by a power of two near their range, so a
    large offset or scale loses no precision. A constant target has a unit of 0.
    """
    weights, terms = stats.quantised[:, 0], scratch[: len(rows)]
    weight = _quantise_weights(data, stats, rows, scratch)
    totals[ROWS], totals[WEIGHT], totals[SQUARES], totals[MOMENT] = len(rows), weight, 0.0, 0.0
    low = high = data.targets[rows[0]]
    for row in rows:
        low, high = min(low, data.targets[row]), max(high, data.targets[row])
    if low == high:
        return low, 0.0

    unit = _power_of_two_above(high - low)
    for at, row in enumerate(rows):
        terms[at] = weights[row] * ((data.targets[row] - low) / unit)
    centre = low + unit * np.rint(_exact_sum(terms)[0] / weight * _CENTRE_STEPS) / _CENTRE_STEPS
    for at, row in enumerate(rows):
        terms[at] = weights[row] * ((data.targets[row] - centre) / unit) ** 2
    totals[SQUARES] = _exact_sum(terms)[0]
    for at, row in enumerate(rows):
        terms[at] = weights[row] * ((data.targets[row] - centre) / unit)
    moment, grid = _exact_sum(terms)
    for at, row in enumerate(rows):
        stats.quantised[row, 1] = np.rint(terms[at] / grid) * grid
        totals[MOMENT] += stats.quantised[row, 1]
    return centre + unit * (moment / weight), unit


@inlined
def clear(vector: Floats) -> None:
    for slot in range(len(vector)):
        vector[slot] = 0.0


@helper
def _quantise_weights(data: Data, stats: RowStats, rows: Ints, scratch: Floats) -> float:
    """Round the rows' weights to the node's grid, but never to 0, and return their sum."""
    if not len(data.weights):
        return float(len(rows))
    weights = scratch[: len(rows)]
    for at, row in enumerate(rows):
        weights[at] = data.weights[row]
    grid, total = _exact_sum(weights)[1], 0.0
    for at, row in enumerate(rows):
        stats.quantised[row, 0] = max(np.rint(weights[at] / grid), 1.0) * grid
        total += stats.quantised[row, 0]
    return total


@helper
def _exact_sum(terms: Floats) -> tuple[float, float]:
    """The sum of terms in any order, and the finest grid on which every partial sum is exact.

    Each term is split between a coarse grid and a fine one, and neither part's sum can round.
    """
    largest = 0.0
    for term in terms:
        largest = max(largest, abs(term))
    coarse = _grid_for(largest * len(terms))
    fine = _grid_for(coarse * len(terms))
    upper = lower = size = 0.0
    for term in terms:
        rounded = np.rint(term / coarse) * coarse
        upper += rounded
        lower += np.rint((term - rounded) / fine) * fine
        size += abs(rounded)
    return upper + lower, _grid_for(size + coarse * len(terms))


@inlined
def _grid_for(largest_sum: float) -> float:
    return max(_power_of_two_above(largest_sum) * 2.0**-52, 2.0**-1000)


@inlined
def _power_of_two_above(value: float) -> float:
    exponent = np.float64(value).view(np.int64) >> 52
    return float(np.int64((exponent + 1) << 52).view(np.float64))
