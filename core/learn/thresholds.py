"""Thresholds that print as they compare."""

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.data.schema import Schema
from whytree.core.kernels.thresholds import MICROSECONDS_A_SECOND, midpoints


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
