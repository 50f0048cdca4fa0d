"""One row's way down a tree, in plain Python, so that serving needs no compiled code."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeVar
from weakref import WeakMethod

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.data.features import Feature, Label, text_of, value_text
from whytree.core.data.schema import Schema
from whytree.core.model.answer import MOST_LISTED, Notice, Step
from whytree.core.model.conditions import Condition, branch_conditions
from whytree.core.model.tree import NO_BRANCH, Tree

Item = TypeVar("Item")

_DEEPEST_KEPT = 100  # whole paths for every leaf of a chain would take its size squared


class Prepared(dict[int, Item]):
    """An item per node, made on first use: a large tree pays only for the nodes that rows visit.

    `prepare` is a method of this cache's owner. It is held weakly, so that there is no cycle and a
    model is freed as soon as it is dropped.
    """

    def __init__(self, prepare: Callable[[int], Item], kept_below: float = math.inf) -> None:
        self._prepare, self._kept_below = WeakMethod(prepare), kept_below

    def __missing__(self, node: int) -> Item:
        prepare = self._prepare()
        assert prepare
        item = prepare(node)
        if node < self._kept_below:
            self[node] = item
        return item


def shallow_nodes(tree: Tree) -> int:
    """How many nodes, from the root on, have paths that are short enough to keep."""
    return int(tree.levels[: _DEEPEST_KEPT + 1][-1].stop)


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


class Walker:
    def __init__(self, schema: Schema, tree: Tree) -> None:
        self._schema = schema
        self._tree = tree
        self._questions = Prepared(self._question)
        self.routes = Prepared(self._route, shallow_nodes(tree))
        self._forks = Prepared(self._fork)
        self._gaps = Prepared(self._gap)
        self._unseen = Prepared(self._unseen_step)

    def walk(
        self, values: Sequence[Any], warnings: list[Notice], node: int = 0
    ) -> tuple[int, Step | None]:
        """Follow clean values down from `node`, adding to `warnings`.

        Returns the node where the walk ended and, if that was for want of a branch, why.
        """
        questions = self._questions
        while question := questions[node]:
            position, threshold, routes, branch, low, high, first_child, _ = question
            value = values[position]
            if value is None:
                pass
            elif routes is not None:
                branch = routes.get(value, NO_BRANCH)
            else:
                branch = 0 if value <= threshold else 1
                if not low <= value <= high:
                    warn_of_range(self._schema.features[position], value, low, high, warnings)
            if branch == NO_BRANCH:
                return node, self._dead_end(node, value)
            node = first_child + branch
        return node, None

    def path(self, values: Sequence[Any], node: int) -> list[Step]:
        """The steps by which these values reach `node`."""
        path = []
        for position, prepared, has_list in self.routes[node]:
            if has_list:
                step = list_step(prepared, values[position])
            else:
                step = Step(prepared)
                step["value"] = values[position]
            path.append(step)
        return path

    def blend(
        self, values: Sequence[Any], node: int, warnings: list[Notice]
    ) -> tuple[dict[int, float], list[Step]]:
        """C4.5's way on from `node`: a missing value takes every branch, by its share of training.

        Returns the weight of each node where a walk ended, and the steps that found no branch.
        """
        questions, endings, dead_ends = self._questions, {}, []
        pending = [(node, 1.0)]
        while pending:
            node, weight = pending.pop()
            if questions[node]:
                node, dead_end = self.walk(values, warnings, node)
                if dead_end:
                    dead_ends.append(dead_end)
                    if dead_end["value"] is None:
                        pending += self._forks[node].spread(weight)
                        continue
            endings[node] = weight
        return {node: endings[node] for node in sorted(endings)}, dead_ends

    def _route(self, node: int) -> list[tuple[int, Step, bool]]:
        route = []
        for parent, child in pairwise(self._tree.lineage(node)):
            question = self._questions[parent]
            assert question is not None
            step = question.steps[child - question.first_child]
            route.append((question.position, step, isinstance(step["operand"], list)))
        return route

    def _question(self, node: int) -> _Question | None:
        tree = self._tree
        if not tree.child_count[node]:
            return None
        position = int(tree.feature[node])
        feature = self._schema.features[position]
        conditions = branch_conditions(self._schema, tree, node)
        threshold = low = high = routes = None
        if feature.low is not None and feature.high is not None:
            low, high = feature.decode(feature.low), feature.decode(feature.high)
            beyond_all = math.inf if feature.kind == "number" else "after every date"
            threshold = beyond_all if conditions[0].operand is None else conditions[0].operand
        else:
            routes = {feature.decode(code): branch for code, branch in tree.routes(node).items()}
        steps = [_step(node, condition) for condition in conditions]
        missing_branch, first_child = int(tree.missing_branch[node]), int(tree.first_child[node])
        return _Question(position, threshold, routes, missing_branch, low, high, first_child, steps)

    def _dead_end(self, node: int, value: Any) -> Step:
        if value is None:
            return Step(self._gaps[node])
        return list_step(self._unseen[node], value)

    def _unseen_step(self, node: int) -> Step:
        question = self._questions[node]
        assert question is not None
        return _step(node, Condition(self._asked(node), "unseen", list(question.routes or ())))

    def _fork(self, node: int) -> Fork:
        return Fork.at(self._tree, node)

    def _gap(self, node: int) -> Step:
        return _step(node, Condition(self._asked(node), "missing"))

    def _asked(self, node: int) -> str:
        return self._schema.features[int(self._tree.feature[node])].name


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
    fields = condition._replace(operand=[])._asdict()
    return Step(node=node, **fields, value=None, text=text, others=count)


def list_step(prepared: Step, value: Any) -> Step:
    """A step on categories, for one value. That value is the one that a long list shows."""
    step = Step(prepared, operand=prepared["operand"].copy(), value=value)
    if "others" in step and step["operator"] == "in" and value is not None:
        others, missing = step["others"] - 1, " or missing" if step["or_missing"] else ""
        text = f"{step['feature']} is {value_text(value)} or one of {others:,} others{missing}"
        step.update(operand=[value], text=text, others=others)
    return step


def warn_of_range(
    feature: Feature, value: Label, low: Label, high: Label, warnings: list[Notice]
) -> None:
    seen = f"{text_of(low)} to {text_of(high)}"
    message = f"{feature.name} is {text_of(value)}, outside the training range of {seen}."
    warnings.append(Notice.of("out_of_range", feature.name, message))
