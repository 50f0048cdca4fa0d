"""A tree as indented text, and as if-then rules."""

from collections.abc import Iterator

from whytree.core.export import wording
from whytree.core.export.nodes import Node, depth_first, read_nodes, within_limit
from whytree.core.export.rules import Rule, merged_rules
from whytree.core.model.model import Model
from whytree.core.model.regions import clauses, regions

_DEEPEST_INDENT = 40


def to_text(model: Model) -> str:
    """A line per node, under its parent."""
    nodes = read_nodes(model)
    lines = [wording.headline(model), ""]
    rails: list[str] = []
    for node in depth_first(nodes):
        lead = ""
        if node.parent is not None:
            is_last = node.number == nodes[node.parent].children[-1]
            rails[node.depth - 1 :] = ["   " if is_last else "│  "]
            lead = "".join(rails[: min(node.depth - 1, _DEEPEST_INDENT)])
            lead += "└─ " if is_last else "├─ "
        if node.depth > _DEEPEST_INDENT:
            lead += f"(under {node.parent}) "
        lines.append(f"{lead}[{node.number}] {wording.summary(model, node)}")
    return wording.page([*lines, "", *_notes(model)])


def to_rules(model: Model) -> str:
    """The rules, and then the answers of the nodes at which a row can stop short of a leaf."""
    return wording.page(within_limit(_rule_lines(model), "rules"))


def _rule_lines(model: Model) -> Iterator[str]:
    nodes, stops = read_nodes(model), []
    yield from (wording.headline(model), "")
    for rule in merged_rules(model, nodes):
        yield from _rule(model, rule)
    for number, region in regions(model.schema, model.tree):
        if nodes[number].children and (stop := _stop(model, nodes[number])):
            stops.append((nodes[number], region, stop))
    yield from _notes(model)
    if stops:
        yield from ("", "Where a row stops short of a leaf, whatever rule it meets:")
    for node, region, stop in stops:
        conditions = " and ".join(clauses(region, stop))
        yield f"  node {node.number}: {conditions} → {wording.prediction(model, node)}"


def _rule(model: Model, rule: Rule) -> list[str]:
    first, *others = clauses(rule.region) or ["true"]
    share = rule.samples / model.tree.samples[0]
    numbers = ", ".join(str(leaf.number) for leaf in rule.leaves)
    return [
        f"Nodes {numbers}" if rule.leaves[1:] else f"Node {numbers}",
        f"  IF   {first}",
        *(f"  AND  {clause}" for clause in others),
        f"  THEN {model.target} = {wording.answer(model, *rule.leaves)}",
        f"  support: {100 * share:.3g}% of training, {wording.evidence(*rule.leaves)}",
        "",
    ]


def _stop(model: Model, node: Node) -> str | None:
    """The values that have no branch at a split, if there can be any."""
    feature = model.schema.features[model.tree.feature[node.number]]
    has_both = feature.kind == "boolean" and model.tree.route_count[node.number] == 2
    values = ["missing"] if node.missing == "fallback" else []
    if not (feature.is_ordered or feature.has_pool or has_both):
        values.append("a category with no branch")
    return f"{feature.name} is {' or '.join(values)}" if values else None


def _notes(model: Model) -> list[str]:
    notes = wording.footnotes(model)
    if model.bounds:
        decision = model.effective_policy.on_fallback
        notes.append(f"A value outside these ranges is a fallback, with the decision {decision}:")
    return notes + [f"  {bound.feature}: {bound.text}" for bound in model.bounds]
