"""Parting a node's rows between its children."""

import math

import numpy as np

from whytree.core.arrays import Bytes, Ints
from whytree.core.kernels.columns import value_at
from whytree.core.kernels.compiling import helper
from whytree.core.kernels.records import NOWHERE, RIGHT, Record
from whytree.core.kernels.subsets import group_of


@helper
def part_rows(
    node: Record,
    column: tuple[int, int],
    routes: Ints,
    branches: Ints,
    rows: Ints,
    spare: Ints,
    goes_right: Bytes,
) -> int:
    """Put the left child's rows first, in order, and return how many there are.

    This also completes the node's split: `low` and `high` become the values on either side of the
    cut, and missing values lose their branch if the node has none.
    """
    branches[0] = node.missing_branch
    for route in range(len(routes)):
        branches[routes[route, 0] + 1] = routes[route, 1]
    cut, missing_right = node.low, node.missing_branch == RIGHT
    low, high, any_missing = -math.inf, math.inf, False
    lefts = rights = np.uint64(0)
    for row in rows:
        value = value_at(column, row)
        any_missing |= math.isnan(value)
        if len(routes):
            right = np.uint64(branches[group_of(value)])
        else:
            right = np.uint64((value > cut) | (math.isnan(value) & missing_right))
            # Only a new record jumps, which is rare.
            if (value > low) & (value <= cut):
                low = value
            if (value < high) & (value > cut):
                high = value
        rows[lefts] = spare[rights] = row
        lefts += np.uint64(1) - right
        rights += right
    behind = rows[lefts:]
    for at in range(len(behind)):
        behind[at] = spare[at]
    if node.first_entry != NOWHERE:
        for at, row in enumerate(rows):
            goes_right[np.uint32(row)] = at >= lefts
    node.low, node.high = low, high
    node.missing_branch = node.missing_branch if any_missing else NOWHERE
    return int(np.int64(lefts))
