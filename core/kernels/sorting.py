"""A stable sort of float keys, each with an integer item."""

import math
from typing import NamedTuple, Self

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.kernels.compiling import helper, inlined
from whytree.core.kernels.intrinsics import LANES, count_below

_VERY_FEW = 4  # an insertion sort is the fastest up to here
_RANKED = 192  # and counting the keys below each, up to here
_FEW = 16  # in a bucket
_MOST_BUCKETS = 4096


class Sorter(NamedTuple):
    """Fill `keys` (never NaN) and `items`, then call `sort`. The rest is its scratch space."""

    keys: Floats
    items: Ints
    spare_keys: Floats
    spare_items: Ints
    buckets: Array
    ends: Array
    pending: Ints

    @classmethod
    def of_size(cls, size: int) -> Self:
        keys, spare_keys = np.empty((2, size + LANES))
        items, spare_items = np.empty((2, size + 1), np.int32)
        buckets, ends = np.empty(size, np.uint16), np.empty(_MOST_BUCKETS + 1, np.uint32)
        pending = np.empty((size // _FEW + 1, 2), np.int64)
        return cls(keys, items, spare_keys, spare_items, buckets, ends, pending)


@helper
def sort(sorter: Sorter, size: int) -> None:
    """Sort the first `size` keys and items.

    Ranges are distributed into evenly spaced buckets until each is short or constant. Every key is
    then near its final position, so one insertion sort finishes quickly.
    """
    if _VERY_FEW < size <= _RANKED:
        _sort_by_rank(sorter, size)
        return
    keys, items, pending = sorter.keys, sorter.items, sorter.pending
    pending[0, 0], pending[0, 1] = 0, size
    waiting = 1 if size > _FEW else 0
    while waiting:
        waiting -= 1
        start, stop = pending[waiting, 0], pending[waiting, 1]
        begin = start
        for bucket in range(_distribute(sorter, start, stop)):
            end = start + sorter.ends[bucket]
            if end - begin > _FEW:
                pending[waiting, 0], pending[waiting, 1] = begin, end
                waiting += 1
            begin = end

    for position in range(1, size):
        key, item = keys[position], items[position]
        while position > 0 and keys[position - 1] > key:
            keys[position], items[position] = keys[position - 1], items[position - 1]
            position -= 1
        keys[position], items[position] = key, item


@inlined
def _sort_by_rank(sorter: Sorter, size: int) -> None:
    """It compares every pair, but many at a time and with no branch to mispredict."""
    keys, items, ties = sorter.spare_keys, sorter.spare_items, sorter.ends
    for at in range(size):
        keys[at], items[at], ties[at] = sorter.keys[at], sorter.items[at], 0
    for at in range(size, size + LANES):
        keys[at] = math.inf
    for at in range(size):
        rank = 0
        for first in range(0, size, LANES):
            rank += count_below(keys, first, keys[at])
        place = np.uint32(rank + ties[np.uint32(rank)])
        ties[np.uint32(rank)] += 1
        sorter.keys[place], sorter.items[place] = keys[at], items[at]


@inlined
def _distribute(sorter: Sorter, start: int, stop: int) -> int:
    """Sort a range into buckets, put each one's end in `ends`, and return their number."""
    keys, items = sorter.keys[start:stop], sorter.items[start:stop]
    spare_keys, spare_items = sorter.spare_keys, sorter.spare_items
    buckets, ends = sorter.buckets, sorter.ends
    low = high = keys[0]
    for key in keys:
        low = key if key < low else low
        high = key if key > high else high
    if low == high:
        return 0
    count = min(2 * len(keys), _MOST_BUCKETS)
    shrink = 0.5 if math.isinf(high - low) else 1.0
    low, span = low * shrink, high * shrink - low * shrink
    for bucket in range(count + 1):
        ends[bucket] = 0
    for at in range(len(keys)):
        buckets[at] = int((keys[at] * shrink - low) / span * (count - 1))
        spare_keys[at], spare_items[at] = keys[at], items[at]
    for at in range(len(keys)):
        ends[buckets[at]] += 1
    begin = 0
    for bucket in range(count):
        ends[bucket], begin = begin, begin + ends[bucket]
    for at in range(len(keys)):
        place = ends[buckets[at]]
        keys[place], items[place] = spare_keys[at], spare_items[at]
        ends[buckets[at]] = place + 1
    return count
