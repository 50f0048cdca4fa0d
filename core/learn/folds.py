"""Cross-validation folds that depend on the rows' contents and a seed, not on their order.

The duplicates of a row, or the rows of a group, share a fold. Rows that have times are held out
only from folds that grow on earlier ones.
"""

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.learn.fold_columns import NO_GROUP
from whytree.core.learn.training_set import TrainingSet

_MIXER = np.uint64(0xD6E8FEB86659FD93)
_GROUP_PARTS = 3

Fold = tuple[Ints, Ints]
"""The rows to grow on, and the rows to hold out."""


class RepeatedFolds:
    """Repeated stratified k-fold. Each fold's rows are built on demand, to save memory."""

    def __init__(
        self, training: TrainingSet, rows: Ints, count: int, rounds: int, seed: int
    ) -> None:
        self._rows, count = rows, min(count, len(rows))
        seeds = range(seed, seed + (rounds << 32), 1 << 32)
        self._rounds = [assign_folds(training, rows, count, seed) for seed in seeds]
        self._count = 1 + min(int(folds.max()) for folds in self._rounds)

    def __len__(self) -> int:
        return self._count * len(self._rounds)

    def __getitem__(self, number: int) -> Fold:
        held_out = self._rounds[number // self._count] == number % self._count
        return self._rows.compress(~held_out), self._rows.compress(held_out)


def forward_folds(
    training: TrainingSet, times: Floats, rows: Ints, count: int, start: float | None = None
) -> list[Fold]:
    """Forward chaining: the rows from `start` on in `count` periods, each grown on all before it.

    By default it starts halfway. Rows of one time are never parted, so there may be fewer folds,
    or none. A row without a time is in no fold.
    """
    times = times[rows]
    known = np.sort(times[~np.isnan(times)])
    if not len(known) or known[0] == known[-1]:
        return []
    start = known[len(known) // 2] if start is None else start
    later = known[(known >= start) & (known > known[0])]
    if not len(later):
        return []
    starts = np.unique(later[np.arange(count) * len(later) // count])
    folds = []
    for number, (first, end) in enumerate(zip(starts, [*starts[1:], np.inf], strict=True)):
        fold = rows[times < first], rows[(times >= first) & (times < end)]
        folds.append(_without_shared_groups(training, fold, number))
    return [fold for fold in folds if all(map(len, fold))]


def _without_shared_groups(training: TrainingSet, fold: Fold, number: int) -> Fold:
    """Of the groups that have rows on both sides, some keep their later rows and the others their
    earlier ones. So neither side is emptied where every group is in every period.
    """
    if training.groups is None:
        return fold
    past, future = (training.groups.codes[rows] for rows in fold)
    shared = np.setdiff1d(np.intersect1d(past, future), [NO_GROUP])
    measured = shared[(np.arange(len(shared)) + number) % _GROUP_PARTS == 0]
    grown_on = np.setdiff1d(shared, measured)
    return fold[0][~np.isin(past, measured)], fold[1][~np.isin(future, grown_on)]


def assign_folds(training: TrainingSet, rows: Ints, count: int, seed: int) -> Ints:
    """Each row's fold."""
    order, assigned = shuffled_folds(training, rows, count, seed)
    folds = np.empty(len(rows), np.int16)
    folds[order] = assigned
    return folds


def shuffled_folds(training: TrainingSet, rows: Ints, count: int, seed: int) -> tuple[Ints, Ints]:
    """The order that `shuffle` gives, and the fold of each row in that order.

    Duplicates share a fold, unless that would leave a fold empty. Too few groups make fewer folds.
    """
    order, cases = shuffle(training, rows, seed)
    are_enough = cases[-1] >= (1 if training.groups else count - 1)
    return order, (cases if are_enough else np.arange(len(rows))) % count


def shuffle(training: TrainingSet, rows: Ints, seed: int) -> tuple[Ints, Ints]:
    """Positions in `rows` sorted by class and hash, and for each a case number (see `_cases`)."""
    keys, weights = _keys(training, rows, seed), training.weights
    # The keys hash rounded weights, so rows with equal keys may still differ in weight.
    order = np.argsort(keys) if weights is None else np.lexsort((weights[rows], keys))
    if training.groups is None:
        return order, _cases(training, keys[order])
    codes = training.groups.codes[rows]
    keys = np.where(codes == NO_GROUP, keys, _group_keys(training, codes + 1, rows, seed))
    order = order[np.argsort(keys[order], kind="stable")]
    return order, np.r_[0, np.cumsum(np.diff(keys[order]) != 0)]


def _group_keys(training: TrainingSet, groups: Ints, rows: Ints, seed: int) -> Array:
    """A key for each row's group. Groups are stratified by the rarest class that they hold."""
    keys = _mix(_mix(groups.astype(np.uint64), np.uint64(0)), np.uint64(seed + 1))
    if not training.classes:
        return keys
    outcomes = training.outcomes[rows]
    rarity = np.argsort(np.argsort(-np.bincount(outcomes), kind="stable"))
    rarest = np.zeros(groups.max() + 1, np.int64)
    np.maximum.at(rarest, groups, rarity[outcomes])
    return _by_class(training, rarest[groups], keys)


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
    return _by_class(training, outcomes, keys) if training.classes else keys


def _by_class(training: TrainingSet, classes: Ints, keys: Array) -> Array:
    bits = np.uint64(len(training.classes or ()).bit_length())
    return (classes.astype(np.uint64) << (np.uint64(64) - bits)) | (keys >> bits)


def _mix(keys: Array, more: Array | np.uint64) -> Array:
    keys = (keys ^ more) * _MIXER
    return np.asarray(keys ^ (keys >> np.uint64(32)))
