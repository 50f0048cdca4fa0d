"""Reasons: the features that moved an answer toward the adverse outcome.

They are not the path. A step may lower the risk, and several steps may ask about one feature.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping

from whytree.core.arrays import Floats
from whytree.core.data.schema import Schema
from whytree.core.model.answer import Reason
from whytree.core.model.policy import ROUNDING, Policy
from whytree.core.model.regions import region_of
from whytree.core.model.tree import Tree

MOST_REASONS = 4


def rank_reasons(
    schema: Schema, tree: Tree, policy: Policy, risk: Floats, endings: Mapping[int, float]
) -> list[Reason]:
    """The reasons for an answer that ended at these nodes, each with its weight.

    `risk` is how adverse each node is. A feature's effect is the sum of its steps' changes in it.
    """
    effects: dict[str, float] = defaultdict(float)
    for child, weight in _passing(tree, endings):
        parent = tree.parent[child]
        name = schema.features[tree.feature[parent]].name
        effects[name] += weight * float(risk[child] - risk[parent])
    region = region_of(schema, tree, *endings) if len(endings) == 1 else {}

    noise = ROUNDING * max(abs(float(risk[node])) for node in (0, *endings))
    return largest_reasons(
        effects, noise, policy, lambda name: region[name].brief_text if region else name
    )


def _passing(tree: Tree, endings: Mapping[int, float]) -> list[tuple[int, float]]:
    """Each node below the root on the way to these endings, in order, with the weight it passed."""
    parents: dict[int, int] = {}
    for node in endings:
        while node and node not in parents:
            parents[node] = int(tree.parent[node])
            node = parents[node]
    weights, nodes = defaultdict(float, endings), sorted(parents)
    for node in reversed(nodes):
        weights[parents[node]] += weights[node]
    return [(node, weights[node]) for node in nodes]


def largest_reasons(
    effects: Mapping[str, float], noise: float, policy: Policy, describe: Callable[[str], str]
) -> list[Reason]:
    """The largest effects above `noise`, in the policy's words or else in those of `describe`."""
    adverse = [name for name, effect in effects.items() if effect > noise]
    reasons = []
    for name in sorted(adverse, key=lambda name: -effects[name])[:MOST_REASONS]:
        given = policy.reason_codes.get(name)
        text = given.text if given and given.text else describe(name)
        code = given.code if given else None
        reasons.append(Reason(feature=name, code=code, text=text, effect=effects[name]))
    return reasons
