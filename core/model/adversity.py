"""What a policy counts as adverse: the order of its decisions, and a scale for the scores."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Flags, Floats
from whytree.core.data.features import Label, text_of
from whytree.core.model.policy import Policy


class Adversity(NamedTuple):
    policy: Policy
    classes: Sequence[Label] | None
    weights: Floats
    """For each class, from 0 for the least adverse to 1. For a regression, 1 or -1."""
    ranks: Mapping[str, float]
    """Each decision that a score can lead to, best first. The most favourable have 0."""

    def rank(self, decision: str | None) -> float:
        """A decision that only a rule, a tie or a fallback gives is just better than the worst."""
        if decision in self.ranks:
            return self.ranks[str(decision)]
        return max(max(self.ranks.values(), default=0) - 0.5, 0.5)

    def passes(self, values: Floats) -> Flags:
        """Which rows of probabilities or values get a most favourable decision."""
        best = [decision for decision, rank in self.ranks.items() if rank == 0]
        return np.isin(self.policy.pick_decisions(values, self.classes), np.array(best, object))


def adversity_of(policy: Policy, classes: Sequence[Label] | None) -> Adversity | None:
    """None if the policy does not say what is adverse."""
    weights = _stated_weights(policy, classes)
    if policy.costs and classes:
        return _by_costs(policy, classes, weights)
    if weights is None:
        return None
    ranks: dict[str, float]
    if policy.bands:
        bands = policy.bands[:: -1 if policy.adverse_direction == "low" else 1]
        ranks = _numbered([band.decision for band in bands])
    else:
        places = np.unique(weights, return_inverse=True)[1].tolist()
        pairs = zip(map(text_of, classes or ()), places, strict=False)
        ranks = dict(sorted(pairs, key=lambda pair: pair[1]))
    return Adversity(policy, classes, weights, ranks)


def _stated_weights(policy: Policy, classes: Sequence[Label] | None) -> Floats | None:
    if policy.adverse_direction:
        return np.array([1.0 if policy.adverse_direction == "high" else -1.0])
    names = [text_of(label) for label in classes or ()]
    if policy.class_order and not policy.bands:
        order = [text_of(label) for label in policy.class_order]
        return np.linspace(0, 1, len(names)).take([order.index(name) for name in names])
    weights: Floats = np.isin(names, policy.adverse_names).astype(float)
    return weights if policy.adverse_names else None


def _by_costs(policy: Policy, classes: Sequence[Label], stated: Floats | None) -> Adversity | None:
    """The most favourable decision is the one that costs most when the class is adverse.

    If the policy names no such class, it is that of the costliest mistake: approving a bad loan, or
    letting the most urgent patient wait.
    """
    decisions, costs = policy.cost_matrix(classes)
    regrets = costs - costs.min(axis=1, keepdims=True)
    if stated is None:
        worst, lenient = np.unravel_index(regrets.T.argmax(), regrets.T.shape)[::-1]
        stated = regrets[:, lenient] - regrets[:, regrets[worst].argmin()]
    # A decision is as favourable as the classes for which it is right. This settles most orders,
    # and how its cost rises with adversity settles the rest.
    is_right = regrets == 0
    slopes = (stated - stated.mean()) @ regrets
    suits = (stated @ is_right) / np.maximum(is_right.sum(axis=0), 1)
    order = np.lexsort((-slopes, suits) if is_right.any(axis=0).all() else (-slopes,))
    weights = costs[:, order[0]] - costs[:, order[-1]]
    if not np.ptp(weights):
        return None
    weights = (weights - weights.min()) / np.ptp(weights)
    return Adversity(policy, classes, weights, _numbered([decisions[at] for at in order]))


def _numbered(decisions: Sequence[str]) -> dict[str, float]:
    return {decision: rank for rank, decision in enumerate(dict.fromkeys(decisions))}
