"""A tree as if-then rules, in which neighbouring leaves that give one decision are merged."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from whytree.core.data.schema import Schema
from whytree.core.export.nodes import Node
from whytree.core.model.model import Model
from whytree.core.model.regions import Region, Span, branch_spans, narrowed


class Rule(NamedTuple):
    region: Region
    leaves: list[Node]

    @property
    def decision(self) -> str | None:
        return self.leaves[0].decision

    @property
    def samples(self) -> float:
        return sum(leaf.support.samples for leaf in self.leaves)


def merged_rules(model: Model, nodes: Sequence[Node]) -> Iterator[Rule]:
    """Every leaf is in one rule. Leaves that make no decision, as in a regression, stay apart."""
    rules = _subtree_rules(model, nodes)
    last = next(rules)
    for rule in rules:
        is_alike = rule.decision is not None and rule.decision == last.decision
        if is_alike and (region := _union(model.schema, last.region, rule.region)):
            last.leaves.extend(rule.leaves)
            last = Rule(region, last.leaves)
        else:
            yield last
            last = rule
    yield last


def _subtree_rules(model: Model, nodes: Sequence[Node]) -> Iterator[Rule]:
    """A rule for each largest subtree whose leaves all give one decision, from left to right."""
    shared = [node.decision for node in nodes]
    for node in reversed(nodes):
        if node.children:
            below = {shared[child] for child in node.children}
            shared[node.number] = below.pop() if len(below) == 1 else None
    pending: list[tuple[int, Region]] = [(0, {})]
    while pending:
        number, region = pending.pop()
        if shared[number] is not None or not nodes[number].children:
            yield Rule(region, _leaves_under(nodes, number))
            continue
        branches = list(branch_spans(model.schema, model.tree, number).items())
        if len(branches) > 2:  # so that the categories with one decision are neighbours
            branches.sort(key=lambda branch: shared[branch[0]] or "")
        pending += ((child, narrowed(region, span)) for child, span in reversed(branches))


def _leaves_under(nodes: Sequence[Node], number: int) -> list[Node]:
    found = [nodes[number]]
    for node in found:
        found += (nodes[child] for child in node.children)
    return [node for node in found if not node.children]


def _union(schema: Schema, first: Region, second: Region) -> Region | None:
    """The region that holds just the rows of these two, if there is one."""
    if first.keys() != second.keys():
        return None
    name, *others = (name for name in first if first[name] != second[name])
    span = None if others else _joined(schema, first[name], second[name])
    return None if span is None else {**first, name: span}


def _joined(schema: Schema, first: Span, second: Span) -> Span | None:
    missing = first.missing or second.missing
    if not (first.present and second.present):
        return (first if first.present else second)._replace(missing=missing)
    if first.categories and second.categories:
        codes = schema.feature(first.feature).codes
        categories = sorted(first.categories + second.categories, key=codes.__getitem__)
        return first._replace(categories=tuple(categories), missing=missing)
    if first.up_to is not None and first.up_to == second.above:
        return first._replace(up_to=second.up_to, missing=missing)
    return None
