"""The rows that a scorecard is fitted to, and its loss on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from whytree.core.arrays import Bytes, Floats, Ints
from whytree.core.kernels.scorecard.newton import HESSIAN, MOMENT
from whytree.core.learn.losses import LEAST_PROBABILITY
from whytree.core.model.ensemble import logistic

_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Examples:
    """Scores are [output, row]: a regression's value, the log odds of the second of two classes,
    or a score for each of several.
    """

    bins: Bytes
    """[feature, row]"""
    targets: Floats
    """[output, row] probabilities, or numbers with a mean of 0 and a variance of 1."""
    weights: Floats
    """They sum to about the number of real rows, so that a gain says how strong its evidence is."""
    real: int
    """How many rows are real. Made-up ones follow them."""
    is_logistic: bool

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: Ints) -> Self:
        """Some of the real rows."""
        bins, targets = self.bins.take(rows, axis=1), self.targets.take(rows, axis=1)
        return replace(self, bins=bins, targets=targets, weights=self.weights[rows], real=len(rows))

    @cached_property
    def bins_by_row(self) -> Bytes:
        return np.ascontiguousarray(self.bins.T)

    def constant(self) -> Floats:
        """The best score that is the same for all rows."""
        means = (self.targets * self.weights).sum(axis=1) / self.weights.sum()
        if not self.is_logistic:
            return np.asarray(means)
        means = means.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        return np.asarray(np.log(means / (1 - means) if len(means) == 1 else means))

    def predicted(self, scores: Floats) -> Floats:
        if not self.is_logistic:
            return scores
        if len(scores) == 1:
            return logistic(scores)
        odds = np.exp(scores - scores.max(axis=0))
        return np.asarray(odds / odds.sum(axis=0))

    def losses(self, predicted: Floats) -> Floats:
        """Each row's deviance: its squared error, or twice its log loss."""
        if not self.is_logistic:
            return np.asarray((predicted[0] - self.targets[0]) ** 2)
        fits = (self.targets * np.log(predicted + _TINY)).sum(axis=0)
        if len(predicted) == 1:
            fits += (1 - self.targets[0]) * np.log(1 - predicted[0] + _TINY)
        return np.asarray(-2 * fits)

    def deviance(self, predicted: Floats) -> float:
        return float((self.losses(predicted) * self.weights).sum())

    def deviance_and_slopes(self, scores: Floats) -> tuple[float, Floats]:
        """The slopes are by each score."""
        predicted = self.predicted(scores)
        return self.deviance(predicted), 2 * (predicted - self.targets) * self.weights

    def noise(self, predicted: Floats) -> float:
        """The deviance that one needless coefficient would remove."""
        return 1.0 if self.is_logistic else self.deviance(predicted) / self.weights.sum() + _TINY

    def derivatives(self, predicted: Floats) -> Floats:
        """[row, output, 2], as the kernels take them."""
        found = np.empty((len(self), len(predicted), 2))
        curvature = predicted * (1 - predicted) if self.is_logistic else 1.0
        found.T[HESSIAN] = curvature * self.weights
        found.T[MOMENT] = (self.targets - predicted) * self.weights
        return found
