"""Tree traversal for one row, in plain Python, so that serving needs no compiled code."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.data.features import Feature, Label, text_of, value_text
from whytree.core.data.schema import Schema
from whytree.core.model.answer import MOST_CACHED_STEPS, MOST_LISTED, Operator, Step, category_step
from whytree.core.model.conditions import Condition, branch_conditions
from whytree.core.model.tree import NO_BRANCH, Tree
from whytree.core.notices import Notice

Item = TypeVar("Item")


class _NodeCache(dict[int, Item]):
    """An item per node, made on first use: a large tree pays only for the nodes that rows visit."""

    def __init__(self, make: Callable[[int], Item], kept_below: float = math.inf) -> None:
        self._make, self._kept_below = make, kept_below

    def __missing__(self, node: int) -> Item:
        item = self._make(node)
        if node < self._kept_below:
            self[node] = item
        return item


class Fork(NamedTuple):
    """How C4.5 shares a row among a node's children: by their weight in training."""

    sizes: dict[int, float]
    total: float

    @classmethod
    def at(cls, tree: Tree, node: int) -> "Fork":
        children = tree.children(node)
        sizes = tree.weight[children.start : children.stop]
        return cls(dict(zip(children, sizes.tolist(), strict=True)), float(sizes.sum()))

    def spread(self, weight: float) -> list[tuple[int, float]]:
        """Each child, with its part of `weight`."""
        return [(child, weight * size / self.total) for child, size in self.sizes.items()]


class _Question(NamedTuple):
    """A split in terms of clean values, with the step that each of its branches adds to a path."""

    position: int
    threshold: Any
    routes: dict[Label, int] | None
    missing_branch: int
    low: Any
    high: Any
    first_child: int
    steps: list[Step]
    pool_branch: int


class Traversal:
    def __init__(self, schema: Schema, tree: Tree) -> None:
        # No cache refers back to `self`, so a model is freed as soon as it is dropped.
        self._schema = schema
        self._questions = _NodeCache(partial(_question, schema, tree))
        shallow_nodes = tree.levels[: MOST_CACHED_STEPS + 1][-1].stop
        self._routes = _NodeCache(partial(_route, tree, self._questions), shallow_nodes)
        self._missing = _NodeCache(partial(_unmatched_step, schema, tree, "missing"))
        self._unseen = _NodeCache(partial(_unmatched_step, schema, tree, "unseen"))
        self._forks = _NodeCache(partial(Fork.at, tree))

    def descend(
        self, values: Sequence[Any], warnings: list[Notice], node: int = 0
    ) -> tuple[int, Step | None]:
        """Follow clean values down from `node`, adding to `warnings`.

        Returns the node where they stopped and, if no branch matched there, the step that says so.
        """
        questions = self._questions
        while question := questions[node]:
            position, threshold, routes, branch, low, high, first_child, _, _ = question
            value = values[position]
            if value is None:
                pass
            elif routes is not None:
                branch = routes.get(value, NO_BRANCH)
                if branch == NO_BRANCH and (branch := question.pool_branch) != NO_BRANCH:
                    warnings.append(rare_category(self._schema.features[position], value))
            else:
                branch = 0 if value <= threshold else 1
                if not low <= value <= high:
                    warnings.append(out_of_range(self._schema.features[position], value, low, high))
            if branch == NO_BRANCH:
                if value is None:
                    return node, Step(self._missing[node])
                return node, category_step(self._unseen[node], value)
            node = first_child + branch
        return node, None

    def path(self, values: Sequence[Any], node: int) -> list[Step]:
        """The steps by which these values reach `node`."""
        path = []
        for position, blank, has_list in self._routes[node]:
            if has_list:
                step = category_step(blank, values[position])
            else:
                step = Step(blank)
                step["value"] = values[position]
            path.append(step)
        return path

    def blend(
        self, values: Sequence[Any], node: int, warnings: list[Notice]
    ) -> tuple[dict[int, float], list[Step]]:
        """C4.5's traversal from `node`: a missing value takes every branch, by training weight.

        Returns the weight of each node reached, and the steps with no matching branch.
        """
        questions, weights, unmatched = self._questions, {}, []
        pending = [(node, 1.0)]
        while pending:
            node, weight = pending.pop()
            if questions[node]:
                node, step = self.descend(values, warnings, node)
                if step:
                    unmatched.append(step)
                    if step["value"] is None:
                        pending += self._forks[node].spread(weight)
                        continue
            weights[node] = weight
        return {node: weights[node] for node in sorted(weights)}, unmatched


def _route(
    tree: Tree, questions: Mapping[int, _Question | None], node: int
) -> list[tuple[int, Step, bool]]:
    """For each step to `node`: its feature's position, itself, and whether it lists categories."""
    route = []
    for parent, child in pairwise(tree.lineage(node)):
        question = questions[parent]
        assert question is not None
        step = question.steps[child - question.first_child]
        route.append((question.position, step, isinstance(step["operand"], list)))
    return route


def _question(schema: Schema, tree: Tree, node: int) -> _Question | None:
    if not tree.child_count[node]:
        return None
    position = int(tree.feature[node])
    feature, conditions = schema.features[position], branch_conditions(schema, tree, node)
    threshold = low = high = routes = None
    by_code = tree.routes(node)
    pool_branch = by_code.pop(int(feature.unknown_code), NO_BRANCH)
    if feature.low is not None and feature.high is not None:
        low, high = map(feature.decode, feature.training_range or (-math.inf, math.inf))
        beyond_all = math.inf if feature.kind == "number" else "after every date"  # as ISO text
        threshold = beyond_all if conditions[0].operand is None else conditions[0].operand
    else:
        routes = {feature.decode(code): branch for code, branch in by_code.items()}
    steps = [_step(node, condition) for condition in conditions]
    missing_branch, first_child = int(tree.missing_branch[node]), int(tree.first_child[node])
    return _Question(
        position, threshold, routes, missing_branch, low, high, first_child, steps, pool_branch
    )


def _unmatched_step(schema: Schema, tree: Tree, operator: Operator, node: int) -> Step:
    feature = schema.features[tree.feature[node]]
    seen = list(map(feature.decode, tree.routes(node))) if operator == "unseen" else None
    return _step(node, Condition(feature.name, operator, seen))


def mixtures(values: Floats, blends: Sequence[Mapping[int, float]]) -> Floats:
    """For each blend, its nodes' `values` times their weights, added up in the blend's order."""
    owners = np.repeat(np.arange(len(blends)), list(map(len, blends)))
    nodes = np.fromiter(chain.from_iterable(blends), np.intp)
    weights = np.fromiter(chain.from_iterable(blend.values() for blend in blends), np.float64)
    return np.column_stack([np.bincount(owners, weights * column[nodes]) for column in values.T])


def _step(node: int, condition: Condition) -> Step:
    """A step that lacks the row's value. A long list of categories is counted, and left out."""
    if not isinstance(condition.operand, list) or len(condition.operand) <= MOST_LISTED:
        return Step(node=node, **condition._asdict(), value=None, text=condition.text)
    name, count = condition.feature, len(condition.operand)
    text = f"{name} is missing or one of {count:,} categories"
    if condition.operator == "unseen":
        text = f"{name} is none of the {count:,} categories that have a branch"
    elif condition.operator == "not in":
        text = condition.other_than(f"{count:,} listed categories")
    fields = condition._replace(operand=[])._asdict()
    return Step(node=node, **fields, value=None, text=text, others=count)


def rare_category(feature: Feature, value: Label) -> Notice:
    shown = f"{feature.name} is {value_text(value)}"
    message = f"{shown}, which training saw rarely or never. All such values are treated alike."
    return Notice("rare_category", message, feature.name)


def out_of_range(feature: Feature, value: Label, low: Label, high: Label) -> Notice:
    seen = f"{text_of(low)} to {text_of(high)}"
    message = f"{feature.name} is {text_of(value)}, outside the training range of {seen}."
    return Notice("out_of_range", message, feature.name)
