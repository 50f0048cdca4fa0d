"""A tree while it is being edited: linked nodes that hold only their questions.

As for the learners, an ordered category is a number here, cut by a threshold on its codes.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from whytree.core.data.features import Feature, Label, quoted
from whytree.core.data.schema import Schema, suggestion
from whytree.core.errors import DataError, ParameterError
from whytree.core.learn.ordinal import threshold_at
from whytree.core.model.fixed_splits import FixedSplit
from whytree.core.model.tree import NO_BRANCH, Tree


@dataclass(eq=False, slots=True)
class Node:
    feature: int = -1
    threshold: float = math.nan
    routes: dict[int, int] = field(default_factory=dict)
    missing: int = NO_BRANCH
    children: list["Node"] = field(default_factory=list)
    others: int | None = None
    """The branch of any category that has no route."""
    by_hand: bool = False
    is_fixed: bool = False
    """Whether it came from a `FixedSplit`."""
    number: int | None = None
    """In the tree that it was read from."""

    def become(self, other: "Node") -> None:
        for item in fields(self):
            setattr(self, item.name, getattr(other, item.name))

    def breadth_first(self) -> list["Node"]:
        nodes = [self]
        for node in nodes:
            nodes.extend(node.children)
        return nodes

    @property
    def leaves(self) -> int:
        return sum(not node.children for node in self.breadth_first())


def nodes_of(schema: Schema, tree: Tree) -> list[Node]:
    """By their numbers."""
    nodes = [Node(number=number) for number in range(len(tree))]
    for number in tree.child_count.nonzero()[0].tolist():
        node = nodes[number]
        node.feature, node.missing = int(tree.feature[number]), int(tree.missing_branch[number])
        node.threshold = threshold_at(schema, tree, number)
        node.routes = tree.routes(number) if math.isnan(node.threshold) else {}
        node.children = [nodes[child] for child in tree.children(number)]
    return nodes


def as_fixed(schema: Schema, root: Node, whole: bool = False) -> tuple[FixedSplit, ...]:
    """The nodes that were set by hand or fixed, and those above them. Or else the `whole` tree."""
    kept = set[Node]()
    for node in reversed(root.breadth_first()):
        if whole or node.by_hand or node.is_fixed or not kept.isdisjoint(node.children):
            kept.add(node)
    found: list[tuple[tuple[int, ...], Node]] = [((), root)] if kept else []
    for path, node in found:
        found += [((*path, at), child) for at, child in enumerate(node.children) if child in kept]
    return tuple(
        FixedSplit(path=path, by_hand=node.by_hand, **dict(_question(schema, node)))
        for path, node in found
    )


def _question(schema: Schema, node: Node) -> Iterator[tuple[str, Any]]:
    if not node.children:
        return
    feature = schema.features[node.feature]
    yield "feature", feature.name
    yield "missing", None if node.missing == NO_BRANCH else node.missing
    if math.isfinite(node.threshold):
        yield "threshold", feature.decode(node.threshold)
    elif math.isnan(node.threshold):
        pool = node.routes[len(feature.categories)] if feature.has_pool else None
        branches: list[list[Label]] = [[] for _ in node.children]
        for code, branch in sorted(node.routes.items()):
            if branch != pool:
                branches[branch].append(feature.categories[code])
        yield "branches", branches
        yield "others", node.others if pool is None else pool


def from_fixed(schema: Schema, splits: Sequence[FixedSplit], is_multiway: bool) -> Node:
    """The root. Every branch that no split is given for ends in a leaf that is not fixed."""
    nodes: dict[tuple[int, ...], Node] = {(): Node()}
    for split in splits:
        node = nodes[split.path]
        node.is_fixed, node.by_hand = True, split.by_hand
        if split.feature is not None:
            _ask(schema, node, split, is_multiway)
            nodes |= {(*split.path, at): child for at, child in enumerate(node.children)}
    return nodes[()]


def _ask(schema: Schema, node: Node, split: FixedSplit, is_multiway: bool) -> None:
    name = split.feature or ""
    if name not in schema.positions or schema.features[schema.positions[name]].only_in_formulas:
        raise unsuited(name, f"it is not a feature.{suggestion(name, schema.positions)}")
    node.feature, node.others = schema.positions[name], split.others
    node.missing = NO_BRANCH if split.missing is None else split.missing
    node.children = [Node() for _ in range(split.branch_count)]
    feature = schema.features[node.feature]
    if (split.branches is None) != (feature.is_ordered or feature.is_ordinal):
        kind = "has no order" if split.branches is None else "is ordered"
        raise unsuited(name, f"the feature {kind} in this table.")
    if is_multiway and any(len(branch) > 1 for branch in split.branches or ()):
        raise unsuited(name, "this algorithm gives each category a branch of its own.")
    if not is_multiway and split.branch_count > 2:
        raise unsuited(name, "cart makes only two branches.")
    try:
        _set_values(feature, node, split)
    except DataError as error:
        raise unsuited(name, error.message) from None


def _set_values(feature: Feature, node: Node, split: FixedSplit) -> None:
    if split.branches is not None:
        for branch, categories in enumerate(split.branches):
            codes = (feature.codes.get(_clean(feature, value)) for value in categories)
            node.routes |= {int(code): branch for code in codes if code is not None}
    elif split.threshold is None:
        node.threshold, node.missing = math.inf, 1
    else:
        node.threshold = feature.encode(_clean(feature, split.threshold))
        if feature.is_ordinal and node.threshold < 0:
            raise DataError(f"{quoted(split.threshold)} is not one of its levels.")


def _clean(feature: Feature, value: Label) -> Label:
    """A fixed value is clean already, so how the table was written does not apply to it."""
    if not feature.is_ordered and value in feature.codes:
        return value
    plain = Feature(feature.name, feature.kind, has_time=feature.has_time)
    clean = (plain if feature.is_ordered else feature).clean(value)
    return value if clean is None else clean


def unsuited(feature: str, cause: str) -> ParameterError:
    message = (
        f"The fixed split on {quoted(feature)} cannot be kept: {cause} Train without the fixed "
        "splits: a retraining takes keep_edits false."
    )
    return ParameterError(message, "unsuited_fixed_split", feature)
