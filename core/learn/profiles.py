"""Measures each feature's marginal profile. Row order cannot change one: all sums are exact."""

from collections.abc import Iterable

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.data.features import Feature
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.profiles import Profile, looks_like_code

_BINS = 10
_SAMPLE, _LEAST_OF_A_CLASS = 10_000, 1000
_MOST_CELLS = 1000  # bins times classes. The trees' own splits speak for a feature that has more
_WEIGHT_STEPS = 2.0**20
_DECIMALS = 4
_GAP_SHARE, _GAP_ROWS = 0.02, 10
_MOST_CODES = 3
_FEW_REPEATS = 0.9  # the share of a sample that distinct rows must fill


def profiles_of(training: TrainingSet, names: Iterable[str]) -> dict[str, Profile]:
    rows, weights, evidence = _sample(training)
    outcomes, classes = training.outcomes[rows], len(training.classes or ())
    if not classes:  # twice the rank, which is whole even for a tie
        ordered = np.sort(outcomes)
        outcomes = ordered.searchsorted(outcomes) + ordered.searchsorted(outcomes, "right")
    profiles = {}
    for name in names:
        feature = training.schema.feature(name)
        size = _BINS if feature.is_ordered else feature.code_count
        codes = training.table.columns[training.schema.positions[name]][rows] + 0.0
        own, seen = weights, outcomes
        if (is_missing := np.isnan(codes)).any():
            codes, own, seen = (each.compress(~is_missing) for each in (codes, own, seen))
        if size * max(classes, 1) > _MOST_CELLS or not len(codes):
            continue
        if feature.is_ordered:
            ordered = np.sort(codes)
            firsts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
            starts, stretches = _bin_starts(ordered, firsts), _stretches(feature, ordered, firsts)
            passed = (codes >= starts[1:, None]).view(np.uint8)  # for ten, quicker than a search
            size, bins = len(starts), passed.sum(axis=0, dtype=np.uint8).astype(np.intp)
        else:
            starts, stretches, bins = np.empty(0), [], codes.astype(np.intp)
        totals: Array
        if classes:
            totals = np.bincount(bins * classes + seen, own, size * classes).reshape(size, classes)
            sizes = totals.sum(axis=1)
        else:
            totals = np.bincount(bins, own * seen, size)[:, None] / (2 * len(rows))
            sizes = np.bincount(bins, own, size)
        means = (totals / np.maximum(sizes, 1)[:, None]).round(_DECIMALS)
        profiles[name] = Profile(
            rows=tuple((sizes * evidence).round(2).tolist()),
            means=tuple(map(tuple, means.tolist())),
            starts=tuple(starts.tolist()),
            stretches=tuple(stretches),
        )
    return profiles


def _sample(training: TrainingSet) -> tuple[Ints, Floats, float]:
    """Some rows of each class, their weights as whole numbers, and the rows in a unit."""
    given, size = training.row_weights, len(training)
    labels = training.outcomes if training.classes else np.zeros(size, np.int8)
    counts = np.bincount(labels)
    most = max(_SAMPLE // len(counts), _LEAST_OF_A_CLASS) if size > _SAMPLE else size
    steps, rows = np.maximum(-(-counts // most), 1), np.arange(min(size, _SAMPLE))
    if size > _SAMPLE:
        keys = training.digests + training.outcomes.astype(np.float64).view(np.uint64)
        rows = _one_in(
            steps, labels, counts, keys if given is None else keys ^ given.view(np.uint64)
        )
    weights = steps[labels[rows]] * (1.0 if given is None else given[rows])
    whole = np.ceil(weights / weights.max() * _WEIGHT_STEPS)
    return rows, whole, size / steps[counts > 0].min() / float(whole.sum())


def _one_in(steps: Ints, labels: Ints, counts: Ints, keys: Array) -> Ints:
    """One row in each class's step: those with the lowest keys, which needs no sort.

    Where many rows repeat, that would be uneven. They are then spaced evenly in the keys' order.
    """
    rows = np.flatnonzero(keys <= (np.uint64(2**64 - 1) // steps.astype(np.uint64)).take(labels))
    distinct = np.count_nonzero(np.diff(np.sort(keys[rows]))) + 1
    if distinct >= _FEW_REPEATS * max(len(rows), (counts / steps).sum()):
        return rows
    order = np.argsort(keys)
    labels = labels[order]
    return np.sort(np.concatenate([order[labels == at][::step] for at, step in enumerate(steps)]))


def _bin_starts(ordered: Floats, firsts: Ints) -> Floats:
    """Deciles. A value goes by its middle rank, so a flag that is rarely set keeps two bins."""
    middles = firsts + np.append(firsts[1:], len(ordered))
    least = -(-2 * len(ordered) * np.arange(_BINS) // _BINS)  # twice a decile's first rank
    places = np.unique(middles.searchsorted(least))
    return np.asarray(ordered[firsts[places[places < len(firsts)]]])


def _stretches(feature: Feature, ordered: Floats, firsts: Ints) -> list[tuple[float, float]]:
    """A gap is wide if the next 2% of the rows, on one side of it, would fit in it.

    So a value that many rows share stands alone, and a loan of 36 or 60 months has no 48.
    """
    if feature.kind == "number":
        ordered, firsts = _without_codes(ordered, firsts)
    reach = max(int(_GAP_SHARE * len(ordered)), _GAP_ROWS)
    ends = np.full(reach, np.inf)
    halves = np.concatenate([-ends, ordered / 2, ends])  # halved, so that no difference overflows
    before, below, above, after = (
        halves[start:][: len(ordered) - 1] for start in (0, reach, reach + 1, 2 * reach + 1)
    )
    cuts = 1 + np.flatnonzero(above - below > np.minimum(below - before, after - above))
    lows, highs = ordered[np.append(0, cuts)], ordered[np.append(cuts - 1, -1)]
    return list(zip(lows.tolist(), highs.tolist(), strict=True))


def _without_codes(ordered: Floats, firsts: Ints) -> tuple[Floats, Ints]:
    """Leaves out a few values such as -9 below an otherwise positive column, or 999 far above."""
    values = ordered[firsts]
    negative = values[: values.searchsorted(0.0)]
    is_few = 0 < len(negative) <= _MOST_CODES and len(values) > 3 * len(negative)
    if is_few and all(map(looks_like_code, negative.tolist())):
        start = firsts[len(negative)]
        ordered, firsts = ordered[start:], firsts[len(negative) :] - start
    if len(firsts) > 2 and looks_like_code(float(values[-1])) and values[-1] > 2 * values[-2] > 0:
        ordered, firsts = ordered[: firsts[-1]], firsts[:-1]
    return ordered, firsts
