"""A policy in points: the ranges of a scorecard's total that get each decision."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from whytree.core.arrays import Array, Floats
from whytree.core.data.features import Label
from whytree.core.model.policy import Policy
from whytree.core.model.scorecard import Scorecard

_TRIED_AT_ONCE = 4096


class ScoreRange(NamedTuple):
    """Totals from `low` to `high`, inclusive. The outer ends are those that the card can give."""

    low: int
    high: int
    answer: Any


def decision_ranges(
    card: Scorecard, policy: Policy, classes: Sequence[Label] | None
) -> list[ScoreRange]:
    """For a card with one total. The policy itself is asked, so they hold to the last point."""
    names = [band.decision for band in policy.bands or ()]
    if not names:
        return _ranges(card, lambda values: policy.pick_decisions(values, classes))
    # Two bands may share a name, and a narrow one between them must not be missed.
    bands = [b.model_copy(update={"decision": at}) for at, b in enumerate(policy.bands or ())]
    numbered = policy.model_copy(update={"bands": bands})
    found = _ranges(card, lambda values: numbered.pick_decisions(values, classes))
    return [each._replace(answer=names[each.answer]) for each in found]


def class_ranges(card: Scorecard, policy: Policy, classes: Sequence[Label]) -> list[ScoreRange]:
    """The totals for which each of two classes is predicted."""
    found = _ranges(card, lambda values: policy.pick_classes(values, classes)[0])
    return [each._replace(answer=classes[each.answer]) for each in found]


def _ranges(card: Scorecard, pick: Callable[[Floats], Array]) -> list[ScoreRange]:
    def answers(totals: Sequence[int]) -> list[Any]:
        return list(pick(card.scale.values(np.array(totals, float)[:, None])).tolist())

    def changes(low: int, high: int) -> list[int]:
        """The totals whose answer differs from that of one point less."""
        tried = [*range(low, high, (high - low) // _TRIED_AT_ONCE + 1), high]
        found, starts = answers(tried), []
        for at in range(1, len(tried)):
            if found[at] != found[at - 1]:
                before, after = tried[at - 1 : at + 1]
                starts += [after] if after - before == 1 else changes(before, after)
        return starts

    lowest = card.base[0] + sum(int(tree.value.min()) for tree in card.trees)
    highest = card.base[0] + sum(int(tree.value.max()) for tree in card.trees)
    lows = [lowest, *changes(lowest, highest)]
    highs = [*(low - 1 for low in lows[1:]), highest]
    return list(map(ScoreRange, lows, highs, answers(lows)))
