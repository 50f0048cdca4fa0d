"""A task board, by which threads share steps of a few microseconds without leaving compiled code.

One thread leads. It posts a step's tasks, takes the first itself, and waits until all are finished.
Any thread may claim the others. So the leader never waits for a thread that is asleep, only for one
that is in the middle of a task.

Counts only rise, and `claimed <= posted` between posts, so a late claim cannot take a stale task.
"""

from typing import Any

import numpy as np

from whytree.core.arrays import Ints
from whytree.core.kernels.compiling import inlined
from whytree.core.kernels.intrinsics import compare_and_swap, load_shared

NO_TASK = -1
_PLACES: Any = np.arange(4)  # for plain numbers, numba would compile a callee once for each
_POSTED, _CLAIMED, _FINISHED, _FIRST = _PLACES
_PADDING = 16  # keeps other data off the cache line that the threads contend for


def new_board() -> Ints:
    return np.zeros(2 * _PADDING, np.int64)[_PADDING:]


@inlined
def post(board: Ints, count: int) -> None:
    """Offer tasks 1 to `count - 1`. Task 0 is the caller's."""
    board[_FIRST] = board[_POSTED]
    _add(board, _CLAIMED, np.int64(1))  # type: ignore[arg-type]
    _add(board, _POSTED, count)


@inlined
def claim(board: Ints) -> int:
    taken = load_shared(board, _CLAIMED)
    if taken < load_shared(board, _POSTED) and compare_and_swap(board, _CLAIMED, taken, taken + 1):
        return int(taken - board[_FIRST])
    return NO_TASK


@inlined
def finish(board: Ints) -> None:
    _add(board, _FINISHED, np.int64(1))  # type: ignore[arg-type]


@inlined
def is_finished(board: Ints) -> bool:
    return bool(load_shared(board, _FINISHED) == board[_POSTED])


@inlined
def _add(board: Ints, place: int, amount: int) -> None:
    while True:
        before = load_shared(board, place)
        if compare_and_swap(board, place, before, before + amount):
            return
