"""A tree as nested tests, for SQL and Python alike, whose parsers both limit nesting.

A shallow tree nests just as it branches. In a deep one, each split tests for its other branches
and for values without a branch, and then the most deeply nested child continues at the same level.
A chain of any length is then flat, and n levels of nesting take at least 2^n leaves.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from whytree.core.export.nodes import Node
from whytree.core.model.conditions import Condition


class Terminal(NamedTuple):
    node: Node
    reason: Literal["leaf", "missing", "unseen"] = "leaf"
    """Why a row stops here. At a split, it is the kind of value with no matching branch."""


class Block(NamedTuple):
    """The first test that holds picks what follows. An "unseen" test lists the seen categories."""

    cases: list[tuple[Condition, "Block | Terminal"]]
    otherwise: Terminal


def branching(nodes: Sequence[Node], deepest_plain: int = 8) -> Block | Terminal:
    is_deep = nodes[-1].depth > deepest_plain
    levels = nesting(nodes)

    def build(node: Node) -> Block | Terminal:
        cases: list[tuple[Condition, Block | Terminal]] = []
        while node.children:
            onward = max(reversed(node.children), key=levels.__getitem__) if is_deep else None
            branches = conditions_under(nodes, node)
            cases += [(test, build(nodes[at])) for at, test in branches.items() if at != onward]
            stops = stops_at(nodes, node)
            if onward is None:
                # All that is left ends alike, unless a missing value is blended.
                return _closed([*cases, *(stops if node.missing == "blend" else stops[-1:])])
            cases += stops
            node = nodes[onward]
        return Block(cases, Terminal(node)) if cases else Terminal(node)

    return build(nodes[0])


def nesting(nodes: Sequence[Node]) -> list[int]:
    """The levels of tests that each subtree needs when flattened (its Strahler number)."""
    levels = [0] * len(nodes)
    for node in reversed(nodes):
        if node.children:
            *_, second, first = sorted(levels[child] for child in node.children)
            levels[node.number] = max(first, second + 1)
    return levels


def conditions_under(nodes: Sequence[Node], split: Node) -> dict[int, Condition]:
    return {child: test for child in split.children if (test := nodes[child].condition)}


def stops_at(nodes: Sequence[Node], split: Node) -> list[tuple[Condition, Terminal]]:
    """Tests for the values that have no branch at a split."""
    name = str(split.feature)
    tests = conditions_under(nodes, split).values()
    operands = [test.operand for test in tests]
    seen = [label for operand in operands if isinstance(operand, list) for label in operand]
    stops = []
    if split.missing != "branch":
        stops.append((Condition(name, "missing"), Terminal(split, "missing")))
    if seen and not any(test.operator == "not in" for test in tests):
        stops.append((Condition(name, "unseen", seen), Terminal(split, "unseen")))
    return stops


def _closed(cases: Sequence[tuple[Condition, Block | Terminal]]) -> Block:
    """Cases that leave no value out, so that the last needs no test."""
    *others, (_, last) = cases
    if isinstance(last, Terminal):
        return Block(others, last)
    return Block(others + last.cases, last.otherwise)
