"""The formulas of model quality, for the training report and for live monitoring alike.

They take sums in place of rows, so that monitoring can apply them to stored totals.
The API process imports this module, which therefore loads neither numba nor scikit-learn.
"""

import math
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.learn.losses import LEAST_PROBABILITY
from whytree.core.report.types import CalibrationBin, Quality

CALIBRATION_EDGES = [tenths / 10 for tenths in range(1, 10)]
"""A probability on an edge belongs to the bin below it."""
_ROUNDING = 1e-9


class Moments(NamedTuple):
    """A mergeable mean and variance. Raw sums of squares would lose large numbers' variance."""

    weight: float = 0
    mean: float = 0.0
    squares: float = 0.0
    """The weighted sum of squared distances from the mean."""

    @classmethod
    def of(cls, values: Floats, weights: Floats | None = None) -> "Moments":
        weights = np.ones(len(values)) if weights is None else weights
        # Averaging around the first value gives equal values a variance of exactly 0.
        mean = float(values[0] + np.average(values - values[0], weights=weights))
        return cls(float(weights.sum()), mean, float(np.sum(weights * (values - mean) ** 2)))

    def plus(self, other: "Moments") -> "Moments":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        between = gap * gap * self.weight * other.weight / weight
        mean = self.mean + gap * (other.weight / weight)
        return Moments(weight, mean, self.squares + other.squares + between)


def log_losses(of_true_class: Floats) -> Floats:
    """Each row's log loss, from the probability that it gave its true class."""
    return -np.log(np.maximum(of_true_class, LEAST_PROBABILITY))


def regression_quality(squared_errors: float, absolute_errors: float, truth: Moments) -> Quality:
    """From the weighted sums of the errors."""
    return Quality(
        r2=_settled(1 - squared_errors / truth.squares) if truth.squares else None,
        rmse=math.sqrt(squared_errors / truth.weight),
        mae=absolute_errors / truth.weight,
    )


def classification_quality(
    confusion: Floats,
    positive: int | None,
    aucs: Iterable[float | None],
    log_loss: float,
    calibration: Iterable[CalibrationBin],
) -> Quality:
    """`confusion` is [actual, predicted]. Without a `positive` class, figures are macro means."""
    actual = confusion.sum(axis=1)
    counted = np.flatnonzero(actual).tolist() if positive is None else [positive]
    figures = [precision_recall_f1(confusion, at) for at in counted]
    return Quality(
        **{name: _mean(each[name] for each in figures) for name in figures[0]},
        accuracy=confusion.trace() / actual.sum(),
        auc=_mean(aucs),
        log_loss=log_loss,
        calibration_error=_settled(
            sum(b.share * abs(b.predicted - b.observed) for b in calibration)
        ),
    )


def precision_recall_f1(confusion: Floats, at: int) -> dict[str, float | None]:
    hits, actual, predicted = confusion[at, at], confusion[at].sum(), confusion[:, at].sum()
    return {
        "precision": hits / (predicted or 1),
        "recall": hits / actual if actual else None,
        "f1": 2 * hits / (actual + predicted or 1),
    }


def auc(groups: Iterable[tuple[Floats, Floats, Floats]]) -> float | None:
    """The share of pairs in which a member of the class outscores a non-member. A tie counts half.

    A group is some scores, with the weight of members and of non-members at each.
    Only rows of the same group are paired.
    """
    won = lost = 0.0
    for scores, members, others in groups:
        ranks = np.unique(scores, return_inverse=True)[1]
        members_at, others_at = np.bincount(ranks, members), np.bincount(ranks, others)
        won += float(np.sum(members_at * (others_at.cumsum() - others_at / 2)))
        lost += float(np.sum(others_at * (members_at.cumsum() - members_at / 2)))
    return won / (won + lost) if won + lost else None


def calibration_bin(
    at: int, total_weight: float, weight: float, rows: float, predicted: float, observed: float
) -> CalibrationBin:
    """`predicted` and `observed` are weighted sums over the rows of bin number `at`."""
    return CalibrationBin(
        low=at / 10,
        high=(at + 1) / 10,
        rows=int(rows),
        share=weight / total_weight,
        predicted=predicted / weight,
        observed=observed / weight,
    )


def _settled(figure: float) -> float:
    """0 for a figure that is only the rounding error of its sums."""
    return 0.0 if abs(figure) < _ROUNDING else figure


def _mean(figures: Iterable[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return fmean(known) if known else None
