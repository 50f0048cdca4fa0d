"""Leakage checks: id columns, target leaks, and validation rows that were trained on."""

import numpy as np
import polars as pl

from whytree.core.arrays import Array, Flags, Floats
from whytree.core.data.features import Feature
from whytree.core.data.sources import open_column
from whytree.core.learn.fold_columns import read_times
from whytree.core.learn.identifiers import FEWEST_ROWS, is_serial
from whytree.core.learn.training_set import TrainingSet
from whytree.core.notices import Notice

_SAMPLE = 20_000
_FEWEST_EXPECTED_CHANGES = 9
_LEAK = 0.95  # of the target's variation, explained by one feature
_EXCESS_OVERLAP = 0.1


def check_columns(training: TrainingSet) -> list[Notice]:
    if len(training) < FEWEST_ROWS:
        return []
    sample = np.random.default_rng(0).permutation(len(training))[:_SAMPLE]
    sample = np.argsort(training.digests)[sample]
    outcomes = training.outcomes[sample]
    if not training.classes:
        outcomes = np.searchsorted(np.sort(outcomes), outcomes)  # ranks, so no outlier dominates
    notices = []
    for feature, column in zip(training.schema.features, training.table.columns, strict=True):
        name = feature.name
        if is_serial(feature, column):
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


def unfair_rows(
    training: TrainingSet, frame: pl.DataFrame, digests: Array
) -> tuple[Flags, list[Notice]]:
    """The rows of a validation table that may not measure. `digests` hash their features."""
    distinct, counts = np.unique(training.digests, return_counts=True)
    is_copy = np.isin(digests, distinct[counts <= training.max_duplicates])
    reasons = {"are copies of training rows": is_copy & (training.max_duplicates > 1)}
    if (times := training.times) and times.name in frame.columns:
        later = read_times(times.name, open_column(frame[times.name]))
        reasons[f"are earlier by {times.name!r} than training rows"] = later < np.nanmax(
            times.values
        )
    if (groups := training.groups) and groups.is_given and groups.name in frame.columns:
        is_known = groups.holds(open_column(frame[groups.name]))
        reasons[f"share their {groups.name!r} with training rows"] = is_known
    messages = [
        f"{rows.sum():,} of the {len(frame):,} validation rows {reason}, and were left out."
        for reason, rows in reasons.items()
        if rows.any()
    ]
    is_unfair = np.logical_or.reduce(list(reasons.values()))
    # Where rows repeat by chance, no one of them can be called a copy, but too many can be seen.
    natural, repeated = counts[counts > 1].sum() / len(training), np.isin(digests, distinct)
    if (repeated := repeated & ~is_unfair).mean() > natural + _EXCESS_OVERLAP:
        messages.append(
            f"{repeated.sum():,} of the {len(frame):,} validation rows have the very features of a "
            "training row. If they are the same cases, these figures are too good."
        )
    return is_unfair, [Notice("validation_overlap", message) for message in messages]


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
