"""Between a scorecard's totals and the cuts of a probability that a policy holds."""

from bisect import bisect_left
from typing import Literal, NamedTuple, Self

import numpy as np

from whytree.core.errors import invalid_parameter
from whytree.core.model.model import Model
from whytree.core.model.policy import Band, Policy
from whytree.core.model.score_ranges import decision_ranges, range_texts
from whytree.core.model.scorecard import OddsScale
from whytree.core.report.summary import round_number_in


class PointsCuts(NamedTuple):
    model: Model
    adverse: int
    safest_first: range
    """Every total that the card can give."""

    @classmethod
    def of(cls, model: Model | None, policy: Policy) -> Self | None:
        """None unless the model is a scorecard of two classes."""
        if model is None or not model.can.points:
            return None
        scale, (lowest, highest) = model.scorecard.scale, model.scorecard.reach
        if not isinstance(scale, OddsScale) or scale.of_class is None:
            return None
        (adverse,), totals = policy.adverse_positions(model.classes), range(lowest, highest + 1)
        return cls(model, adverse, totals if adverse == scale.of_class else totals[::-1])

    @property
    def side(self) -> Literal["at least", "at most"]:
        return "at most" if self.safest_first.step > 0 else "at least"

    def points(self, up_to: float) -> int:
        """The worst total that a band with this limit takes. If it takes none, one out of reach."""
        top = Band(up_to=up_to, decision="any").top
        taken = bisect_left(self.safest_first, True, key=lambda total: self._risk(total) > top)
        return self.safest_first.start + (taken - 1) * self.safest_first.step

    def up_to(self, points: int, field: str) -> float:
        """A round limit for a band that takes this total, and not one point worse."""
        if points in self.safest_first[:-1]:
            own, worse = self._risk(points), self._risk(points + self.safest_first.step)
            if own < worse:
                return round_number_in(own + (worse - own) / 1000, worse) or own
        lowest, highest = self.model.scorecard.reach
        message = f"{field} is {points}, and must part the card's totals: {lowest} to {highest}."
        raise invalid_parameter(message, field)

    def totals(self, policy: Policy) -> dict[str, str]:
        """For each decision, its totals in words."""
        ranges = decision_ranges(self.model.scorecard, policy, self.model.classes)
        texts: dict[str, list[str]] = {}
        for each, text in range_texts(ranges):
            texts.setdefault(each.answer, []).append(text)
        return {decision: ", and ".join(own) for decision, own in texts.items()}

    def _risk(self, total: int) -> float:
        return float(self.model.scorecard.scale.values(np.array([[total]], float))[0, self.adverse])
