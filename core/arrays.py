"""Names for the kinds of array that the library passes around, and two ways to allocate one."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Array = NDArray[Any]


def padded(array: Any, shape: tuple[int, ...]) -> Any:
    """A copy with zeros added. Unlike `np.pad`, it leaves the pages of those untouched."""
    larger = np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def aligned(shape: tuple[int, ...]) -> Floats:
    """Empty, and aligned to 64 bytes, so that no bin of four totals straddles two cache lines."""
    size = math.prod(shape)
    memory = np.empty(size + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size].reshape(shape)
