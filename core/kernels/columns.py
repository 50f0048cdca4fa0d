"""Column access without copying.

A table reaches the kernels as `columns[feature] = (address, stride)`. That fits a numpy matrix in
either order and the separate columns of a data frame alike, so no input is copied.
"""

import math

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.kernels.compiling import inlined, kernel
from whytree.core.kernels.intrinsics import float_at

BLOCK = 256
"""Rows taken at a time, so that a row-major table stays in cache from one column to the next."""

LOW, HIGH, MISSING = range(3)

_MIXER = np.uint64(0x9E3779B97F4A7C15)


@inlined
def column_of(columns: Ints, feature: int) -> tuple[int, int]:
    return columns[feature, 0], columns[feature, 1]


@inlined
def value_at(column: tuple[int, int], row: int) -> float:
    return float_at(column[0] + column[1] * row)


@inlined
def mix(bits: np.uint64) -> np.uint64:
    mixed = bits * _MIXER
    return mixed ^ (mixed >> np.uint64(32))


@inlined
def _bits(value: float) -> np.uint64:
    """The same for every NaN, and for both zeros."""
    return np.float64(math.inf if math.isnan(value) else value + 0.0).view(np.uint64)


@kernel
def add_checksums(columns: Ints, start: int, stop: int, salts: Array, sums: Array) -> None:
    """Add to each column's sum the upper half of a hash of each value with its row's salt."""
    for first in range(start, stop, BLOCK):
        for feature in range(len(columns)):
            column, total = column_of(columns, feature), np.uint64(0)
            for row in range(first, min(first + BLOCK, stop)):
                salted = mix(_bits(value_at(column, row))) ^ salts[np.uint64(row)]
                total += mix(salted) >> np.uint64(32)
            sums[feature] += total


@kernel
def summarise(columns: Ints, start: int, stop: int, summary: Floats, digests: Array) -> None:
    """Update each column's LOW, HIGH and MISSING count, and hash each row into `digests`."""
    for first in range(start, stop, BLOCK):
        for feature in range(len(columns)):
            column = column_of(columns, feature)
            low, high, missing = summary[feature, LOW], summary[feature, HIGH], 0
            for row in range(first, min(first + BLOCK, stop)):
                value = value_at(column, row) + 0.0  # so that -0.0 is 0.0
                low = value if value < low else low
                high = value if value > high else high
                missing += math.isnan(value)
                digests[np.uint64(row)] = mix(digests[np.uint64(row)] ^ _bits(value))
            summary[feature, LOW], summary[feature, HIGH] = low, high
            summary[feature, MISSING] += missing
