"""Where to put a threshold between two neighbouring values."""

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.kernels.compiling import kernel

MICROSECONDS_A_SECOND = 1e6

_MOST_DECIMALS = 22  # 10**22 is the last power of ten that a float holds exactly
_EXACT = 2.0**52


@kernel
def midpoints(lows: Floats, highs: Floats, thresholds: Floats) -> None:
    """The decimal midpoint of each pair (0.1 and 0.2 give 0.15), with low <= threshold < high."""
    for at in range(len(lows)):
        low, high = lows[at], highs[at]
        middle = low / 2 + high / 2
        scale = 1.0
        for _ in range(_MOST_DECIMALS + 1):
            whole_low, whole_high = np.rint(low * scale), np.rint(high * scale)
            if max(abs(whole_low), abs(whole_high)) >= _EXACT:
                break
            if whole_low / scale == low and whole_high / scale == high:
                middle = (whole_low + whole_high) / (2 * scale)
                break
            scale *= 10
        thresholds[at] = (middle if low <= middle < high else low) + 0.0
