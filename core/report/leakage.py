"""Leakage checks: id columns, target leaks, and validation rows that were trained on."""

import re

import numpy as np

from whytree.core.arrays import Array, Floats
from whytree.core.data.features import Feature
from whytree.core.learn.training_set import TrainingSet
from whytree.core.notices import Notice

_FEWEST_ROWS = 20
_SAMPLE = 20_000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|no|nr|number|index)$|^id[\W_])|[a-z]I[dD]$")
_FEWEST_EXPECTED_REPEATS = 8  # where chance predicts so many, none has odds of 1 in 3,000
_FEWEST_EXPECTED_CHANGES = 9
_LEAK = 0.95  # of the target's variation, explained by one feature
_EXCESS_OVERLAP = 0.1


def check_columns(training: TrainingSet) -> list[Notice]:
    if len(training) < _FEWEST_ROWS:
        return []
    sample = np.random.default_rng(0).permutation(len(training))[:_SAMPLE]
    sample = np.argsort(training.digests)[sample]
    outcomes = training.outcomes[sample]
    if not training.classes:
        outcomes = np.searchsorted(np.sort(outcomes), outcomes)  # ranks, so no outlier dominates
    notices = []
    for feature, column in zip(training.schema.features, training.table.columns, strict=True):
        name = feature.name
        if _is_numeric_id(feature, column):
            message = (
                f"{name!r} looks like an id: a different whole number in every row. "
                "It was used as a feature; if it is an id, ignore it and train again."
            )
            notices.append(Notice(code="numeric_id", feature=name, message=message))
        if _explained(feature, column[sample], outcomes, bool(training.classes)) >= _LEAK:
            message = (
                f"{name!r} alone all but gives away {training.target!r}. If it is not known "
                "when the decision is made, it leaks the answer: ignore it and train again."
            )
            notices.append(Notice(code="target_leak", feature=name, message=message))
    return notices


def check_overlap(training: TrainingSet, digests: Array) -> list[Notice]:
    """Some tables repeat rows naturally, so only overlap above training's own rate counts."""
    distinct, counts = np.unique(training.digests, return_counts=True)
    natural, repeated = counts[counts > 1].sum() / len(training), np.isin(digests, distinct)
    if repeated.mean() <= natural + _EXCESS_OVERLAP:
        return []
    message = (
        f"{repeated.sum():,} of the {len(digests):,} validation rows have the very features of a "
        "training row. If they are the same cases, these figures are too good."
    )
    return [Notice(code="validation_overlap", feature=None, message=message)]


def _is_numeric_id(feature: Feature, column: Floats) -> bool:
    """All different whole numbers, either named like an id or too dense to differ by chance."""
    if feature.kind != "number" or feature.has_missing:
        return False
    if feature.low is None or feature.high is None or (column[:_SAMPLE] % 1).any():
        return False
    span, pairs = feature.high - feature.low + 1, len(column) * (len(column) - 1) / 2
    is_suspect = pairs / span >= _FEWEST_EXPECTED_REPEATS or _ID_NAME.search(feature.name)
    return bool(is_suspect and span >= len(column) and len(np.unique(column)) == len(column))


def _explained(feature: Feature, codes: Floats, outcomes: Array, are_classes: bool) -> float:
    """How much of the target's variation one feature explains, from about 0 up to 1.

    Rows that are neighbours in the feature are compared, as in Chatterjee's correlation (2021).
    Nothing is fitted, so a feature with many values gains nothing by that. Rows must be shuffled.
    """
    order = np.argsort(codes, kind="stable")
    codes, outcomes = np.nan_to_num(codes[order], nan=np.inf), outcomes[order]
    compared = np.full(len(codes) - 1, True) if feature.is_ordered else codes[1:] == codes[:-1]
    steps = np.diff(outcomes)[compared]
    if len(steps) < len(codes) / 2:
        return 0.0
    if not are_classes:
        by_chance = 2 * outcomes.var() * len(steps)
        return float(1 - (steps**2).sum() / by_chance) if by_chance else 0.0
    shares = np.bincount(outcomes) / len(outcomes)
    by_chance = (1 - shares @ shares) * len(steps)
    # Even perfectly separated classes change once at each boundary between them.
    boundaries = np.count_nonzero(shares) - 1 if feature.is_ordered else 0
    if by_chance - boundaries < _FEWEST_EXPECTED_CHANGES:
        return 0.0
    return float(1 - (np.count_nonzero(steps) - boundaries) / (by_chance - boundaries))
