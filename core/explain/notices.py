"""What a model's owner should know about the explanations that it will give."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from whytree.core.arrays import Flags, Floats
from whytree.core.data.features import text_of
from whytree.core.explain.guide import feature_guide
from whytree.core.model.conditions import joined
from whytree.core.model.model import Model
from whytree.core.model.names import protected_characteristic
from whytree.core.model.policy import ReasonCode
from whytree.core.model.trends import Trends
from whytree.core.notices import Notice
from whytree.core.predict.tree.effects import TreeEffects

_CODES = _PROTECTED, _UNUSED, _AGAINST_TREND = (
    "protected_feature",
    "unused_reason_code",
    "against_trend",
)
_MOST_NODES = 5000  # from the root down. Deeper ones hold few rows
_MOST_FEATURES, _MOST_LEAVES = 5, 10


def with_explanation_notices(model: Model, notices: list[Notice]) -> list[Notice]:
    """`notices`, with these made afresh, since pruning and the policy change them."""
    kept = [notice for notice in notices if notice.code not in _CODES]
    return [*kept, *_protected(model), *_unused_codes(model), *_against_trend(model)]


def _protected(model: Model) -> Iterator[Notice]:
    for name in model.schema.positions:
        if characteristic := protected_characteristic(name):
            use = (
                "uses it"
                if name in model.needed_features
                else "does not use it, but may once retrained"
            )
            message = (
                f"{name!r} is named like a person's {characteristic}, and the model {use}. Where "
                "the law forbids deciding by that, ignore the column and monitor it."
            )
            if name not in model.effective_policy.directions:
                message += " Counterfactuals leave it alone, unless the policy gives its direction."
            yield Notice(_PROTECTED, message, name)


def _unused_codes(model: Model) -> Iterator[Notice]:
    codes = model.effective_policy.reason_codes
    for each in feature_guide(model, codes):
        if isinstance(given := codes[each.name], ReasonCode) and not each.codes:
            message = (
                f"The reason code {given.code!r} is never given: it is not clear whether it is for "
                f"a high or a low {each.name!r}, and what is adverse on the whole is "
                f"{each.adverse}. Put it under high or low in the policy's reason_codes."
            )
            yield Notice(_UNUSED, message, each.name)


def _against_trend(model: Model) -> Iterator[Notice]:
    """A notice for each feature on which a single tree goes against the trend, most rows first."""
    adversity, classes = model.adversity, model.classes
    if not model.can.paths or (adversity is None and len(classes or ()) > 2):
        return
    trends, weights, tree = model.trends, model.trends.weights, model.tree
    is_told = tree.child_count == 0
    is_told &= ~adversity.passes(model.values) if adversity and adversity.ranks else False
    found = []
    for name, nodes in _contrary_steps(model, trends, model.values @ weights).items():
        is_below = _below(model, nodes)
        leaves = np.flatnonzero(is_below & is_told).tolist()
        if leaves or trends[name].is_clear:
            share = tree.samples[is_below & (tree.child_count == 0)].sum() / tree.samples[0]
            found.append((not trends[name].is_clear, -share, name, nodes, leaves))
    for _, share, name, nodes, leaves in sorted(found)[:_MOST_FEATURES]:
        splits = sorted(set(tree.parent[nodes].tolist()))
        message = (
            f"The tree goes against the overall trend of {name!r} at {_listed('node', splits)}, "
            f"for {max(-share, 0.001):.1%} of the training rows."
        )
        if leaves:
            message += (
                f" That counts against those who end at {_listed('node', leaves)}, and is not "
                "put to them as a fault."
            )
        yield Notice(_AGAINST_TREND, message + _remedy(model, name, trends, weights), name)


def _contrary_steps(model: Model, trends: Trends, scores: Floats) -> dict[str, list[int]]:
    """By feature, the nodes that an adverse step leads into, though the trend is the other way."""
    tree, effects = model.tree, TreeEffects(model.schema, model.tree, scores, None)
    nodes = defaultdict(list)
    for node in range(1, min(len(tree), _MOST_NODES)):
        if (finding := effects.step(node)[-1]) is None or finding.direction is None:
            continue
        parent, trend = int(tree.parent[node]), trends[finding.feature]
        if finding.direction == "high" or finding.direction == "low":
            code = float(tree.threshold[parent])
            fits = trend.agrees(finding.direction, code) or math.isfinite(trend.turn)
        else:
            branch = node - tree.first_child[parent]
            own = [code for code, taken in tree.routes(parent).items() if taken == branch]
            fits = not trend.level_of(own) < trend.level_of(finding.better)
        if not fits:
            nodes[finding.feature].append(node)
    return nodes


def _below(model: Model, nodes: list[int]) -> Flags:
    is_below = np.zeros(len(model.tree), bool)
    is_below[nodes] = True
    for level in model.tree.levels[1:]:
        is_below[level] |= is_below[model.tree.parent[level]]
    return is_below


def _remedy(model: Model, name: str, trends: Trends, weights: Floats) -> str:
    if not trends[name].is_clear:
        is_ordered = model.schema.feature(name).is_ordered
        return " If the tree is right, say so in the policy's directions." * is_ordered
    raises = (trends[name].side == "high") == (weights.max() > 0)
    constraint: dict[str, object] = {"raises" if raises else "lowers": [name]}
    if model.classes:
        worst = [text_of(model.classes[at]) for at in np.flatnonzero(weights == weights.max())]
        constraint = {"of_class": worst if len(worst) > 1 else worst[0], **constraint}
    shown = json.dumps(constraint, ensure_ascii=False)
    return f" The trend is clear, so consider training with the monotone constraint {shown}."


def _listed(noun: str, numbers: list[int]) -> str:
    shown = list(map(str, numbers[:_MOST_LEAVES]))
    if more := len(numbers) - len(shown):
        shown.append(f"{more:,} more")
    return f"{noun}{'s' * (len(numbers) > 1)} {joined(shown)}"
