"""Cross-validation folds that depend on the rows' contents and a seed, not on their order."""

import numpy as np

from whytree.core.arrays import Array, Ints
from whytree.core.learn.training_set import TrainingSet

_MIXER = np.uint64(0xD6E8FEB86659FD93)

Fold = tuple[Ints, Ints]
"""The rows to grow on, and the rows to hold out."""


class RepeatedFolds:
    """Repeated stratified k-fold. Each fold's rows are built on demand, to save memory."""

    def __init__(
        self, training: TrainingSet, rows: Ints, count: int, rounds: int, seed: int
    ) -> None:
        self._rows, self._count = rows, min(count, len(rows))
        seeds = range(seed, seed + (rounds << 32), 1 << 32)
        self._rounds = [assign_folds(training, rows, self._count, seed) for seed in seeds]

    def __len__(self) -> int:
        return self._count * len(self._rounds)

    def __getitem__(self, number: int) -> Fold:
        held_out = self._rounds[number // self._count] == number % self._count
        return self._rows.compress(~held_out), self._rows.compress(held_out)


def assign_folds(training: TrainingSet, rows: Ints, count: int, seed: int) -> Ints:
    """Each row's fold."""
    order, assigned = shuffled_folds(training, rows, count, seed)
    folds = np.empty(len(rows), np.int16)
    folds[order] = assigned
    return folds


def shuffled_folds(training: TrainingSet, rows: Ints, count: int, seed: int) -> tuple[Ints, Ints]:
    """The order that `shuffle` gives, and the fold of each row in that order.

    Duplicates share a fold, unless that would leave a fold empty.
    """
    order, cases = shuffle(training, rows, seed)
    return order, (cases if cases[-1] >= count - 1 else np.arange(len(rows))) % count


def shuffle(training: TrainingSet, rows: Ints, seed: int) -> tuple[Ints, Ints]:
    """Positions in `rows` sorted by class and hash, and for each a case number (see `_cases`)."""
    keys, weights = _keys(training, rows, seed), training.weights
    # The keys hash rounded weights, so rows with equal keys may still differ in weight.
    order = np.argsort(keys) if weights is None else np.lexsort((weights[rows], keys))
    return order, _cases(training, keys[order])


def _cases(training: TrainingSet, keys: Array) -> Ints:
    """Number the rows with these sorted keys, giving duplicates the same number."""
    is_identical = keys[1:] == keys[:-1]
    if not is_identical.any():
        return np.arange(len(keys), dtype=np.int32)
    kinds = np.cumsum(~is_identical)
    sizes = np.bincount(np.r_[0, kinds])
    is_duplicate = is_identical & (sizes[kinds] <= training.max_duplicates)
    return np.asarray(np.r_[0, np.cumsum(~is_duplicate)])


def _keys(training: TrainingSet, rows: Ints, seed: int) -> Array:
    """Identical rows have the same key."""
    outcomes = training.outcomes[rows]
    keys = _mix(_mix(training.row_keys()[rows], np.uint64(seed + 1)), np.uint64(0))
    if training.weights is not None:
        keys = _mix(keys, training.weights[rows].astype(np.float32).view(np.uint32))
    if training.classes:
        bits = np.uint64(len(training.classes).bit_length())
        keys = (outcomes.astype(np.uint64) << (np.uint64(64) - bits)) | (keys >> bits)
    return keys


def _mix(keys: Array, more: Array | np.uint64) -> Array:
    keys = (keys ^ more) * _MIXER
    return np.asarray(keys ^ (keys >> np.uint64(32)))
