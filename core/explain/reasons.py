"""Reasons: the features that moved an answer toward the adverse outcome.

They are not the path. A step may lower the risk, and several steps may ask about one feature.
"""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from whytree.core.answer import Reason
from whytree.core.arrays import Floats
from whytree.core.explain.conditions import branch_conditions
from whytree.core.policy import ROUNDING, Policy
from whytree.core.schema import Schema
from whytree.core.tree import Tree

MOST_REASONS = 4


def rank_reasons(
    schema: Schema, tree: Tree, policy: Policy, risk: Floats, endings: Mapping[int, float]
) -> list[Reason]:
    """The reasons for an answer that ended at these nodes, each with its weight.

    `risk` is how adverse each node is. A feature's effect is the sum of its steps' changes in it.
    """
    effects: dict[str, float] = defaultdict(float)
    texts: dict[str, dict[str, str]] = defaultdict(dict)
    for ending, weight in endings.items():
        for parent, child in pairwise(tree.lineage(ending)):
            condition = branch_conditions(schema, tree, parent)[child - tree.first_child[parent]]
            effects[condition.feature] += weight * float(risk[child] - risk[parent])
            # A later step with the same operator is the tighter one, and takes its place.
            texts[condition.feature][condition.operator] = condition.text

    noise = ROUNDING * max(abs(float(risk[node])) for node in (0, *endings))
    adverse = [name for name, effect in effects.items() if effect > noise]
    reasons = []
    for name in sorted(adverse, key=lambda name: -effects[name])[:MOST_REASONS]:
        given = policy.reason_codes.get(name)
        own_text = " and ".join(texts[name].values()) if len(endings) == 1 else name
        text = given.text if given and given.text else own_text
        code = given.code if given else None
        reasons.append(Reason(feature=name, code=code, text=text, effect=effects[name]))
    return reasons
