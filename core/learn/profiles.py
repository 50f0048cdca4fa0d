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
        codes = training.table.columns[training.schema.positions[name]][rows]
        known = np.flatnonzero(codes == codes)
        if size * max(classes, 1) > _MOST_CELLS or not len(known):
            continue
        codes, own, seen = codes[known] + 0.0, weights[known], outcomes[known]
        if feature.is_ordered:
            ordered = np.sort(codes)
            firsts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
            starts, stretches = _bin_starts(ordered, firsts), _stretches(feature, ordered, firsts)
            size, bins = len(starts), starts.searchsorted(codes, "right") - 1
        else:
            starts, stretches, bins = np.empty(0), [], codes.astype(np.intp)
        totals: Array
        if classes:
            totals = np.bincount(bins * classes + seen, own, size * classes).reshape(size, classes)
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
    """Evenly spaced rows of each class, their weights as whole numbers, and the rows in a unit."""
    given = training.row_weights
    weights = np.ones(len(training)) if given is None else given.copy()
    rows, least_step = np.arange(len(training)), 1.0
    if len(training) > _SAMPLE:
        keys = training.digests + training.outcomes.astype(np.float64).view(np.uint64)
        order = np.argsort(keys if given is None else keys ^ given.view(np.uint64))
        strata, most = [order], _SAMPLE
        if classes := training.classes:
            labels, most = training.outcomes[order], max(most // len(classes), _LEAST_OF_A_CLASS)
            strata = [order[labels == at] for at in np.flatnonzero(np.bincount(labels))]
        steps = [-(-len(stratum) // most) for stratum in strata]
        for stratum, step in zip(strata, steps, strict=True):
            weights[stratum[::step]] *= step
        rows = np.sort(np.concatenate([s[::step] for s, step in zip(strata, steps, strict=True)]))
        least_step = min(steps)
    whole = np.ceil(weights[rows] / weights[rows].max() * _WEIGHT_STEPS)
    return rows, whole, len(training) / least_step / float(whole.sum())


def _bin_starts(ordered: Floats, firsts: Ints) -> Floats:
    """Deciles. A value goes by its middle rank, so a flag that is rarely set keeps two bins."""
    middles = firsts + np.append(firsts[1:], len(ordered))
    deciles = middles * _BINS // (2 * len(ordered))
    return np.asarray(ordered[firsts[np.concatenate([[True], deciles[1:] != deciles[:-1]])]])


def _stretches(feature: Feature, ordered: Floats, firsts: Ints) -> list[tuple[float, float]]:
    """A gap is wide if the next 2% of the rows, on one side of it, would fit in it.

    So a value that many rows share stands alone, and a loan of 36 or 60 months has no 48.
    """
    if feature.kind == "number":
        ordered, firsts = _without_codes(ordered, firsts)
    reach = max(int(_GAP_SHARE * len(ordered)), _GAP_ROWS)
    ends = np.full(reach, np.inf)
    halves = np.concatenate([-ends, ordered / 2, ends])  # halved, so that no difference overflows
    after = firsts[1:] + reach
    below, above = halves[after - 1], halves[after]
    room = np.minimum(below - halves[after - 1 - reach], halves[after + reach] - above)
    cuts = firsts[1:][above - below > room]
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
