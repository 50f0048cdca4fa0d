"""A tree's nodes as plain data: what the routes serve, and what every export is written from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import orjson

from whytree.core.data.features import Label, text_of
from whytree.core.errors import not_exportable
from whytree.core.model.answer import Leaf
from whytree.core.model.conditions import Condition, branch_conditions
from whytree.core.model.fixed_splits import located
from whytree.core.model.model import Model
from whytree.core.model.regions import clauses, region_of
from whytree.core.model.support import support
from whytree.core.model.tree import NO_BRANCH, Tree

OnMissing = Literal["branch", "blend", "fallback"]
_Answer = tuple[Leaf, dict[str, float] | None, Label, str | None]

MOST_CHARACTERS = 64_000_000
"""For the exports that repeat conditions, and so can be far larger than their tree."""


class Node(NamedTuple):
    """One node, with the answer that it gives to a row that ends there."""

    number: int
    parent: int | None
    depth: int
    children: range
    condition: Condition | None
    """What is true of a row that comes here from the parent."""
    feature: str | None
    missing: OnMissing | None
    """What a missing value of `feature` does here."""
    support: Leaf
    probabilities: dict[str, float] | None
    prediction: Label
    decision: str | None


def read_nodes(model: Model, numbers: Sequence[int] | None = None) -> list[Node]:
    """The given nodes of `model.tree`, or all of them in order."""
    tree, classes, policy = model.tree, model.classes, model.effective_policy
    numbers = range(len(tree)) if numbers is None else numbers
    values = model.values[list(numbers)]
    names = [text_of(label) for label in classes or ()]
    picked = policy.pick_classes(values, classes)[0].tolist() if classes else [0] * len(values)
    decisions = policy.pick_decisions(values, classes)
    answers = [
        (
            support(tree, number, names, position),
            dict(zip(names, value, strict=True)) if classes else None,
            classes[position] if classes else value[0],
            decision,
        )
        for number, value, position, decision in zip(
            numbers, values.tolist(), picked, decisions, strict=True
        )
    ]
    return _nodes(model, tree, dict(zip(numbers, answers, strict=True)), numbers)


def item_nodes(model: Model, tree: Tree, output: int = 0) -> list[Node]:
    """The nodes of one of a scorecard's trees. Each one's prediction is its points."""
    answers = {
        node: (Leaf(node=node, samples=float(tree.samples[node])), None, int(points), None)
        for node, points in enumerate(tree.value[:, output])
    }
    return _nodes(model, tree, answers, range(len(tree)))


def _nodes(
    model: Model, tree: Tree, answers: Mapping[int, _Answer], numbers: Sequence[int]
) -> list[Node]:
    depths = [depth for depth, level in enumerate(tree.levels) for _ in tree.parent[level]]
    conditions = {
        child: condition
        for parent in {int(tree.parent[number]) for number in numbers if number}
        for child, condition in zip(
            tree.children(parent), branch_conditions(model.schema, tree, parent), strict=True
        )
    }
    return [
        Node(
            number,
            int(tree.parent[number]) if number else None,
            depths[number],
            tree.children(number),
            conditions.get(number),
            *(*_split_of(model, tree, number), *answers[number]),
        )
        for number in numbers
    ]


def depth_first(nodes: Sequence[Node]) -> Iterator[Node]:
    pending = [0]
    while pending:
        node = nodes[pending.pop()]
        yield node
        pending += reversed(node.children)


def tree_document(model: Model) -> dict[str, Any]:
    """The whole tree. Its nodes are a flat list, so that no reader needs deep recursion."""
    return {
        "target": model.target,
        "classes": None if model.classes is None else list(model.classes),
        "leaves": model.tree.leaves,
        "depth": model.tree.depth,
        "blends": model.can.blends,
        "on_fallback": model.effective_policy.on_fallback,
        "bounds": {bound.feature: [bound.low, bound.high] for bound in model.bounds},
        **model.effective_policy.model_dump(
            mode="json", include={"rules", "valid"}, exclude_defaults=True
        ),
        "nodes": [_document(model, node) for node in read_nodes(model)],
    }


def node_document(model: Model, node: int) -> dict[str, Any]:
    """One node, with the rule that leads to it and the splits that it could have made."""
    stored = model.candidates_of(node)
    region = region_of(model.schema, model.tree, node)
    rule = {
        "text": " and ".join(clauses(region)) or "always",
        "conditions": [span.document() for span in region.values()],
    }
    candidates = [{**each._asdict(), "branches": list(each.branches)} for each in stored or ()]
    document = _document(model, read_nodes(model, [int(node)])[0])
    document["by_hand"] = any(
        at == node and s.by_hand for at, s in located(model.tree, model.params)
    )
    return {**document, "rule": rule, "candidates": None if stored is None else candidates}


def to_json(model: Model) -> str:
    return orjson.dumps(tree_document(model), option=orjson.OPT_INDENT_2).decode() + "\n"


def _split_of(model: Model, tree: Tree, number: int) -> tuple[str | None, OnMissing | None]:
    if not tree.child_count[number]:
        return None, None
    name = model.schema.features[tree.feature[number]].name
    has_branch = tree.missing_branch[number] != NO_BRANCH
    return name, "branch" if has_branch else "blend" if model.can.blends else "fallback"


def _document(model: Model, node: Node) -> dict[str, Any]:
    condition = node.condition
    return {
        "node": node.number,
        "parent": node.parent,
        "depth": node.depth,
        "children": list(node.children),
        "condition": condition and {**condition._asdict(), "text": condition.text},
        "feature": node.feature,
        "missing": node.missing,
        "impurity": float(model.tree.impurity[node.number]),
        "gain": float(model.tree.gain[node.number]) if node.children else None,
        **node.support,
        "probabilities": node.probabilities,
        "prediction": node.prediction,
        "decision": node.decision,
    }


def within_limit(lines: Iterable[str], format: str) -> list[str]:
    """The lines as a list. It stops reading them, and refuses, once they pass the limit."""
    taken, length = [], 0
    for line in lines:
        taken.append(line)
        length += len(line)
        if length > MOST_CHARACTERS:
            message = (
                f"As {format}, this tree passes the limit of {MOST_CHARACTERS:,} characters. "
                "Prune it, or export as text, json or python."
            )
            raise not_exportable(message)
    return taken
