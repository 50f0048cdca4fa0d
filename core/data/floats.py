"""The one rule for float32 and float16: a fraction is the decimal that it prints as.

Widened bit for bit, a float32 0.15 is 0.15000000596, and so above a threshold of 0.15. Whole
numbers are widened exactly, since a large one prints with fewer digits than it has.
"""

from functools import cache

import numpy as np

from whytree.core.arrays import Array, Floats

NARROW_FLOATS = np.float16, np.float32

_CHUNK = 16_384  # values at a time, so that every step works in cache
_MOST_DECIMALS = 12  # a float32 times 10**12 is still exact in a float64

# For each sign and exponent of a float32: the power of ten of the finest decimal grid that is
# coarser than the gap between neighbouring floats.
_GAPS = 2.0 ** (np.arange(512) % 256 - 150)
_SCALES = 10.0 ** (np.ceil(-np.log10(_GAPS)) - 1).clip(0, _MOST_DECIMALS - 1)


def widen(value: np.float16 | np.float32) -> float:
    exact = float(value)
    return exact if exact.is_integer() else float(str(value))


def widen_all(array: Array) -> Floats:
    """`widen` for an array of any shape. Other numbers are only cast, and float64 is not copied."""
    if array.dtype.type not in NARROW_FLOATS:
        return array.astype(np.float64, copy=False)
    array = array.astype(array.dtype.type, copy=False)  # in this machine's byte order
    if array.dtype == np.float16:
        return np.asarray(_every_float16()[array.view(np.uint16)])
    if np.isfortran(array):
        return widen_all(array.T).T
    narrow, wide = array.ravel(), np.empty(array.size)
    with np.errstate(invalid="ignore"):
        for start in range(0, len(narrow), _CHUNK):
            _shortest_decimals(narrow[start : start + _CHUNK], wide[start : start + _CHUNK])
    return wide.reshape(array.shape)


def _shortest_decimals(narrow: Array, wide: Floats) -> None:
    """The shortest decimal that rounds to each float32, several times faster than printing it.

    At most one point of the grid in `_SCALES` rounds to the float, and if one does, no decimal is
    shorter. Otherwise the answer is the nearest point of the next finer grid.
    """
    exact, scale = narrow.astype(np.float64), _SCALES.take(narrow.view(np.uint32) >> 23)

    def misses() -> Array:
        np.rint(np.multiply(exact, scale, out=wide), out=wide)
        return np.asarray(np.divide(wide, scale, out=wide).astype(np.float32) != narrow)

    scale *= misses().view(np.uint8) * np.uint8(9) + np.uint8(1)
    if (tiny := misses() & (narrow == narrow)).any():
        import polars as pl  # here, since a client that sends only rows never loads it

        wide[tiny] = pl.Series(narrow[tiny]).cast(pl.String).cast(pl.Float64).to_numpy()


@cache
def _every_float16() -> Floats:
    return np.array(list(map(widen, np.arange(2**16, dtype=np.uint16).view(np.float16))))
