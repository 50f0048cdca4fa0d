"""What differs between two versions, as far as can be told without data."""

from collections.abc import Iterable
from typing import Any

from whytree.core.export import wording
from whytree.core.export.card import sentences_of
from whytree.core.export.nodes import read_nodes
from whytree.core.model.model import Model
from whytree.core.model.regions import clauses, regions
from whytree.core.model.rules.rulebook import TypedRule
from whytree.service.schemas.registry import (
    Change,
    Comparison,
    EditDifference,
    InputDifference,
    RuleDifference,
    Version,
)
from whytree.service.schemas.training import Recipe

MOST_RULES_LISTED = 1000
COMPARED = {"target", "task", "classes", "policy", "leaves", "splits", "depth", "dataset_hash"}
COMPARED_IN_RECIPE = Recipe.model_fields.keys() - {*COMPARED, "params", "edits"}


def compare(base: tuple[Version, Model], candidate: tuple[Version, Model]) -> Comparison:
    (old, old_model), (new, new_model) = base, candidate
    before, after = _facts(old, old_model), _facts(new, new_model)
    have_rules = old_model.can.exports and new_model.can.exports
    return Comparison(
        base=old.version,
        candidate=new.version,
        metrics=Change(base=old.metrics, candidate=new.metrics),
        changes={
            name: Change(base=before.get(name), candidate=after.get(name))
            for name in before | after
            if before.get(name) != after.get(name)
        },
        inputs=_inputs(old, new),
        edits=EditDifference(
            added=[edit for edit in new.edits if edit not in old.edits],
            removed=[edit for edit in old.edits if edit not in new.edits],
        ),
        rules=_rules(rules_of(old_model), rules_of(new_model)) if have_rules else None,
    )


def rules_of(model: Model) -> list[str]:
    """Each leaf, or line of a card, as a sentence that does not depend on the questions' order."""
    if model.can.points:
        return sentences_of(model)
    nodes = read_nodes(model)
    rules = []
    for number, region in regions(model.schema, model.tree):
        if not (node := nodes[number]).children:
            conditions = " and ".join(sorted(clauses(region))) or "true"
            rules.append(f"if {conditions} then {node.decision or wording.prediction(model, node)}")
    return rules


def _facts(version: Version, model: Model) -> dict[str, Any]:
    facts = version.model_dump(mode="json", include=COMPARED)
    if version.can.points:  # its size is its splits
        del facts["leaves"]
    facts |= {f"params.{name}": value for name, value in version.params.items()}
    recipe = version.recipe.model_dump(mode="json", include=COMPARED_IN_RECIPE)
    facts |= {name: value or None for name, value in recipe.items()}
    if version.edits:  # which say the same more plainly
        facts.pop("params.fixed_splits", None)
    if book := model.rulebook:
        facts |= {f"rules.{rule.given.name}": _with_reason(rule) for rule in book.rules}
        facts |= {f"valid.{valid.feature.name}": valid.text for valid in book.ranges}
        facts["rule_order"] = [rule.given.name for rule in book.rules] or None
    return facts


def _with_reason(rule: TypedRule) -> str:
    reason = ": ".join(filter(None, (rule.given.code, rule.given.text)))
    return f"{rule.text} ({reason})" if reason else rule.text


def _inputs(base: Version, candidate: Version) -> InputDifference:
    old, new = ({feature.name: feature for feature in v.features} for v in (base, candidate))
    kept = [name for name in new if name in old]
    old_used, new_used = ([name for name in side if side[name].used] for side in (old, new))
    return InputDifference(
        added=_without(new, old),
        removed=_without(old, new),
        retyped=[name for name in kept if old[name].type != new[name].type],
        now_required=[name for name in kept if new[name].required > old[name].required],
        now_used=_without(new_used, old_used),
        no_longer_used=_without(old_used, new_used),
    )


def _rules(old: list[str], new: list[str]) -> RuleDifference:
    added, removed = _without(new, old), _without(old, new)
    return RuleDifference(
        added=added[:MOST_RULES_LISTED],
        removed=removed[:MOST_RULES_LISTED],
        unchanged=len(new) - len(added),
        truncated=max(len(added), len(removed)) > MOST_RULES_LISTED,
    )


def _without(items: Iterable[str], others: Iterable[str]) -> list[str]:
    excluded = set(others)
    return [item for item in items if item not in excluded]
