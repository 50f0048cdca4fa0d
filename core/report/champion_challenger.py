"""The champion and challenger test: a paired test of two models' losses on the same rows."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.data.features import Label
from whytree.core.model.policy import Policy
from whytree.core.report.metrics import Moments

FEWEST_ROWS = 30  # below this, a standard error says little
_ROUNDING = 1e-9  # a gain below this share of the champion's loss is rounding error


Costs = Mapping[str, Mapping[str, float]]


def prices(costs: Costs, policy: Policy, classes: Sequence[Label] | None) -> bool:
    """Whether costs can judge this policy: they price all that its scores can lead to."""
    return classes is not None and set(policy.decisions(classes)) <= set(next(iter(costs.values())))


def costs_incurred(costs: Costs, actual: Iterable[str], decisions: Iterable[str | None]) -> Floats:
    """Each decision's cost, given its row's class.

    One that has no price, such as a fallback's, counts as the dearest for that class. So a model
    never gains by leaving its hard rows to a person.
    """
    dearest = {name: max(row.values()) for name, row in costs.items()}
    pairs = zip(actual, decisions, strict=True)
    return np.array([costs[a].get(d or "", dearest[a]) if a in costs else 0.0 for a, d in pairs])


class PairedTest:
    """Rows are added in batches, and only their moments are kept."""

    def __init__(self) -> None:
        self.rows = self.cases = 0
        self.champion = self.challenger = self._gains = self._gains_by_squared_weight = Moments()

    def add(
        self,
        champion: Floats,
        challenger: Floats,
        weights: Floats | None = None,
        groups: Ints | None = None,
    ) -> None:
        """Add each row's loss under either model.

        The rows of a group are not independent, so they count as one case in the standard error.
        A negative group is none.
        """
        weights = np.ones(len(champion)) if weights is None else weights
        gains = champion - challenger
        self.rows += len(gains)
        self.champion = self.champion.plus(Moments.of(champion, weights))
        self.challenger = self.challenger.plus(Moments.of(challenger, weights))
        if groups is not None:
            alone = -1 - np.arange(len(groups))
            cases = np.unique(np.where(groups < 0, alone, groups), return_inverse=True)[1]
            totals = np.bincount(cases, weights * gains)
            weights = np.bincount(cases, weights).astype(np.float64)
            gains = totals / weights
        self.cases += len(gains)
        self._gains = self._gains.plus(Moments.of(gains, weights))
        squared = Moments.of(gains, weights**2)
        self._gains_by_squared_weight = self._gains_by_squared_weight.plus(squared)

    @property
    def gain(self) -> float:
        """The mean fall in loss from champion to challenger."""
        return self._gains.mean

    @property
    def standard_error(self) -> float:
        """Of a weighted mean: the root of n / (n - 1) * sum((w * (row's gain - gain))^2) / W^2."""
        weight, mean, squares = self._gains_by_squared_weight
        about_gain = squares + weight * (mean - self.gain) * (mean - self.gain)
        return math.sqrt(about_gain * self.cases / (self.cases - 1)) / self._gains.weight

    def is_significant(self, standard_errors: float) -> bool:
        """Whether the gain, or the loss, exceeds so many standard errors."""
        margin = max(standard_errors * self.standard_error, _ROUNDING * abs(self.champion.mean))
        return abs(self.gain) > margin
