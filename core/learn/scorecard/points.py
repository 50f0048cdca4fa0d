"""From fitted coefficients to whole points."""

import math
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.learn.parameters import PointsScale
from whytree.core.learn.scorecard.terms import Card, Split
from whytree.core.model.scorecard import MOST_EXPONENT, OddsScale, UnitScale

_STEPS_PER_DEVIATION = 100  # at least, and fewer than ten times as many
_MOST_DIGITS = 15  # which is all that a float is sure to keep
_PLAIN_DIGITS = 12


class Rounding(NamedTuple):
    """A total is `offset + factor * score`, in multiples of `step`."""

    scale: OddsScale | UnitScale
    offset: float
    factor: float
    step: float = 1.0

    @classmethod
    def of_odds(cls, given: PointsScale, of_class: int | None) -> "Rounding":
        scale = OddsScale(given.points, given.odds, given.to_double, of_class)
        if of_class is None:
            return cls(scale, 0.0, scale.per_log_odds)
        offset = scale.points - scale.per_log_odds * math.log(scale.odds)
        return cls(scale, offset, scale.per_log_odds if of_class else -scale.per_log_odds)

    @classmethod
    def of_amounts(cls, mean: float, deviation: float, largest: float) -> "Rounding":
        """A point is one of the target's units, unless that is too coarse or totals too long."""
        digits = math.ceil(math.log10(largest or 1.0))
        fine = deviation / _STEPS_PER_DEVIATION
        step = math.floor(math.log10(fine)) if fine else digits - _PLAIN_DIGITS
        step = max(step, digits - _MOST_DIGITS, -MOST_EXPONENT)
        scale = UnitScale(step if step < 0 or digits > _PLAIN_DIGITS else 0)
        unit = scale.unit
        return cls(scale, mean / unit, deviation / unit, 10.0 ** (step - scale.exponent))

    def whole(self, card: Card, shares: Floats) -> Floats:
        """[output, term] points. `shares` is each split's term's share of the rows.

        Rounding keeps each term's sign, and so the monotone constraints. The base takes up the
        mean error.
        """
        exact = card.coefficients * self.factor
        whole = np.rint(exact / self.step) * self.step
        base = self.offset + exact[:, 0] + ((exact - whole)[:, 1:] * shares).sum(axis=1)
        whole[:, 0] = np.rint(base / self.step) * self.step
        return np.asarray(whole)

    def card_of(self, splits: tuple[Split, ...], points: Floats) -> Card:
        """The card that these points amount to."""
        offsets = np.r_[self.offset, np.zeros(len(splits))]
        return Card(splits, (points - offsets) / (self.factor or 1.0))
