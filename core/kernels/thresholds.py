"""Split thresholds: short decimals between two values, so that what is printed is compared."""

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.data.schema import Schema
from whytree.core.kernels.compiling import kernel

MICROSECONDS_A_SECOND = 1e6

MOST_DECIMALS = 22  # 10**22 is the last power of ten that a float holds exactly
_EXACT = 2.0**52


@kernel
def midpoints(lows: Floats, highs: Floats, thresholds: Floats) -> None:
    """The decimal midpoint of each pair (0.1 and 0.2 give 0.15), with low <= threshold < high."""
    for at in range(len(lows)):
        low, high = lows[at], highs[at]
        middle = low / 2 + high / 2
        scale = 1.0
        for _ in range(MOST_DECIMALS + 1):
            whole_low, whole_high = np.rint(low * scale), np.rint(high * scale)
            if max(abs(whole_low), abs(whole_high)) >= _EXACT:
                break
            if whole_low / scale == low and whole_high / scale == high:
                middle = (whole_low + whole_high) / (2 * scale)
                break
            scale *= 10
        thresholds[at] = (middle if low <= middle < high else low) + 0.0


def thresholds_between(schema: Schema, features: Ints, lows: Floats, highs: Floats) -> Floats:
    """A threshold for each split, given its highest value on the left and lowest on the right.

    Numbers get the decimal midpoint; dates a whole day, or a whole second if one lies between.
    """
    lows, highs = np.array(lows, np.float64), np.array(highs, np.float64)
    thresholds = np.empty(len(lows))
    midpoints(lows, highs, thresholds)
    for position, feature in enumerate(schema.features):
        if feature.kind == "date":
            own = np.asarray(features) == position
            tick = MICROSECONDS_A_SECOND if feature.has_time else 1.0
            whole = np.floor(thresholds[own] / tick) * tick
            thresholds[own] = np.where(whole >= lows[own], whole, np.floor(thresholds[own]))
    return thresholds
