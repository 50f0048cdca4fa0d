"""Which classes count as adverse in the figures, and which decisions as the best and the worst."""

from collections.abc import Sequence
from typing import NamedTuple

from whytree.core.model.adversity import adversity_of
from whytree.core.model.policy import Policy


class Ranking(NamedTuple):
    adverse: list[int]
    """Positions among the classes."""
    best: list[str]
    worst: list[str]
    is_stated: bool
    """Whether the policy says so. If not, nobody knows that `best` is good for a person."""

    @property
    def favourable(self) -> list[str]:
        return self.best if self.is_stated else []


def ranking_of(policy: Policy, classes: Sequence[str] | None, positive: str | None) -> Ranking:
    """`positive` is the report's class of two. It counts as adverse if the policy is silent."""
    adversity = stated = adversity_of(policy, classes)
    if adversity is None and positive is not None and not policy.costs:
        adversity = adversity_of(Policy(adverse_class=positive), classes)
    adverse = policy.adverse_positions(classes)
    if adversity and not adverse and len(classes or ()) == 2:
        adverse = [int(adversity.weights.argmax())]
    ranks = adversity.ranks if adversity else {}
    last = max(ranks.values(), default=0)
    best = [decision for decision, rank in ranks.items() if rank == 0]
    worst = [decision for decision, rank in ranks.items() if rank == last != 0]
    return Ranking(adverse, best, worst, stated is not None)
