"""The impact ratio of groups, before a version goes live and after."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from whytree.core.model.support import wilson_interval
from whytree.core.report.decision_types import Impact

FEWEST_FOR_A_RATE = 30


class Rate(NamedTuple):
    """A share of so many rows. For weighted rows, `trials` is their effective number."""

    share: float
    trials: float

    @property
    def interval(self) -> tuple[float, float]:
        low, high = wilson_interval(self.share * self.trials, self.trials)
        return low, high


def reference_group(
    rates: Sequence[Rate | None], kinds: Sequence[str], given: int | None
) -> int | None:
    """The group that was given, or else the most favoured of those that have a name."""
    if given is not None:
        return given
    named = {at: rate for at, rate in enumerate(rates) if rate and kinds[at] == "values"}
    return max(named, key=named.__getitem__, default=None)


def impacts(rates: Sequence[Rate | None], reference: int | None) -> list[Impact | None]:
    """Each group's rate over the reference's. None stands for a group that is too small."""
    if reference is None or (base := rates[reference]) is None or not base.share:
        return [None] * len(rates)
    found = [rate and _ratio(rate, base) for rate in rates]
    found[reference] = Impact(ratio=1, low=1, high=1)
    return found


def _ratio(rate: Rate, base: Rate) -> Impact:
    """The method of variance estimates recovery (MOVER), on the logarithms of Wilson's limits.

    Unlike the usual interval of a relative risk, it holds for a rate of 0 or 1.
    """
    (low, high), (base_low, base_high) = rate.interval, base.interval
    if not rate.share:
        return Impact(ratio=0, low=0, high=high / base.share)
    ratio = rate.share / base.share
    below = math.hypot(math.log(rate.share / low), math.log(base_high / base.share))
    above = math.hypot(math.log(high / rate.share), math.log(base.share / base_low))
    return Impact(ratio=ratio, low=ratio * math.exp(-below), high=ratio * math.exp(above))
