"""A policy in points: the ranges of a scorecard's total that get each decision."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from whytree.core.arrays import Array, Floats
from whytree.core.data.features import Label
from whytree.core.model.answer import amount_text
from whytree.core.model.policy import Policy
from whytree.core.model.scorecard import Scorecard

_TRIED_AT_ONCE = 4096


class ScoreRange(NamedTuple):
    """Totals from `low` to `high`, inclusive. The outer ends are those that the card can give."""

    low: int
    high: int
    answer: Any = None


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


def range_texts(
    ranges: Sequence[ScoreRange], unit: float | None = None
) -> list[tuple[ScoreRange, str]]:
    """Each with its totals in words, such as "540 to 559". The outer ones are open-ended."""
    texts = [
        " to ".join(dict.fromkeys(amount_text(end, unit) for end in each[:2])) for each in ranges
    ]
    texts[0] = f"{amount_text(ranges[0].high, unit)} or less"
    texts[-1] = f"{amount_text(ranges[-1].low, unit)} or more" if ranges[1:] else "any total"
    return list(zip(ranges, texts, strict=True))


def _ranges(card: Scorecard, pick: Callable[[Floats], Array]) -> list[ScoreRange]:
    def answers(totals: Sequence[int]) -> list[Any]:
        return list(pick(card.scale.values(np.array(totals, float)[:, None])).tolist())

    def changes(low: int, high: int) -> list[int]:
        """The totals whose answer differs from that of one point less."""
        tried = [*range(low, high, (high - low) // _TRIED_AT_ONCE + 1), high]
        found = answers(tried)
        starts: list[int] = []
        for at in range(1, len(tried)):
            if found[at] != found[at - 1]:
                before, after = tried[at - 1 : at + 1]
                starts += [after] if after - before == 1 else changes(before, after)
        return starts

    lowest, highest = card.reach
    lows = [lowest, *changes(lowest, highest)]
    highs = [*(low - 1 for low in lows[1:]), highest]
    return list(map(ScoreRange, lows, highs, answers(lows)))
