"""Recounting: sends training rows down linked nodes, and makes a `Tree` of what they find."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.kernels.search.impurity import ROUNDING
from whytree.core.learn.editing.nodes import Node
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.pooling import is_many_valued
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.tree import NO_BRANCH, Tree
from whytree.core.thread_pool import ThreadPool


class Rows(NamedTuple):
    numbers: Ints
    fractions: Floats
    """How much of each row is here. Under 1 only where C4.5 shared it among branches."""

    def take(self, places: Ints) -> "Rows":
        return Rows(self.numbers[places], self.fractions[places])


class Tally(NamedTuple):
    samples: float
    weight: float
    impurity: float
    counts: Floats
    value: Floats


class Recounter:
    """A split was made for other rows than may reach it now, so each is fitted to those that do.

    A value without a branch gets one. A split that no longer divides its rows gives way to the
    branch that has them, and is noted in `removed`.
    """

    def __init__(self, training: TrainingSet, params: Parameters, pool: ThreadPool) -> None:
        self._training, self._pool = training.for_learners, pool
        self._criterion = params.criterion_for(training.classes is None)
        self._is_multiway, self._blends = params.algorithm != "cart", params.algorithm == "c4.5"
        self.removed: list[Node] = []

    def all_of(self, rows: Ints) -> Rows:
        """Sorted by content, if rounding could make their sums depend on the order."""
        training = self._training
        if self._blends or training.weights is not None or training.classes is None:
            rows = training.in_fixed_order(rows)
        return Rows(rows.astype(np.int32), np.ones(len(rows)))

    def walk(self, root: Node, rows: Rows) -> Iterator[tuple[Node, Rows, int]]:
        """Each node, breadth first, with its rows and its depth."""
        pending = deque([(root, rows, 0)])
        while pending:
            node, rows, depth = pending.popleft()
            parts = self.divide(node, rows)
            pending += zip(node.children, parts, [depth + 1] * len(parts), strict=True)
            self._pool.advance()
            yield node, rows, depth

    def tree(self, root: Node, rows: Rows) -> Tree:
        tallies = [self.tally(here) for _, here, _ in self.walk(root, rows)]
        samples, weight, impurity, counts, value = map(np.array, zip(*tallies, strict=True))
        nodes = root.breadth_first()
        child_count = np.array([len(node.children) for node in nodes])
        risks, parents = impurity * weight, np.arange(len(nodes)).repeat(child_count)
        removed = risks - np.bincount(parents, risks[1:], len(nodes))
        routes = [route for node in nodes for route in sorted(node.routes.items())]
        return Tree(
            child_count=child_count,
            feature=np.array([node.feature for node in nodes]),
            threshold=np.array([node.threshold for node in nodes]),
            missing_branch=np.array([node.missing for node in nodes]),
            route_count=np.array([len(node.routes) for node in nodes]),
            route_category=np.array([code for code, _ in routes]),
            route_branch=np.array([branch for _, branch in routes]),
            gain=np.where((child_count > 0) & (removed > ROUNDING * risks), removed / weight, 0.0),
            impurity=impurity,
            samples=samples,
            weight=weight,
            counts=counts,
            value=value,
            blends=self._blends,
        )

    def tally(self, rows: Rows) -> Tally:
        outcomes, weights = self._training.outcomes[rows.numbers], self.weights(rows)
        samples, weight = float(rows.fractions.sum()), float(weights.sum())
        if self._training.classes is None:
            first = outcomes[0]  # so that equal targets have exactly their value as the mean
            mean = first + np.average(outcomes - first, weights=weights)
            variance = float(np.average((outcomes - mean) ** 2, weights=weights))
            return Tally(samples, weight, variance, np.empty(0), np.array([mean]))
        classes = len(self._training.classes)
        totals = np.bincount(outcomes, weights, classes)
        shares = totals / totals.sum()
        held = shares[shares > 0]
        impurity = held @ (1 - held if self._criterion == "gini" else np.log2(1 / held))
        counts = np.bincount(outcomes, rows.fractions, classes).astype(np.float64)
        return Tally(samples, weight, float(impurity), counts, shares)

    def weights(self, rows: Rows) -> Floats:
        given = self._training.weights
        return rows.fractions if given is None else given[rows.numbers] * rows.fractions

    def branches(self, node: Node, rows: Rows) -> Ints:
        """Each row's branch by the split as it stands, or NO_BRANCH."""
        values = self._values(node, rows)
        is_missing = np.isnan(values)
        if math.isnan(node.threshold):
            routes = np.full(self._training.schema.features[node.feature].code_count + 1, NO_BRANCH)
            routes[list(node.routes)] = list(node.routes.values())
            found = routes[np.where(is_missing, -1, values).astype(np.intp)]
        else:
            found = (values > node.threshold).astype(np.int64)
        return np.where(is_missing, node.missing, found)

    def divide(self, node: Node, rows: Rows) -> list[Rows]:
        """The rows of each child, once the node is fitted to them."""
        while node.children:
            self._route_every_value(node, rows)
            branches = self.branches(node, rows)
            used = np.unique(branches[branches != NO_BRANCH]).tolist()
            if len(used) < 2:
                self._remove(node, used)
                node.become(node.children[used[0]] if used else Node())
            elif math.isfinite(node.threshold) and len(sides := self._sides(node, rows)) < 2:
                self._remove(node, used)  # all that it still tells apart is what is missing
                kept = [node.children[sides[0]], node.children[node.missing]]
                node.become(Node(node.feature, math.inf, missing=1, children=kept))
            elif len(used) < len(node.children):
                self._keep_branches(node, used)
            else:
                return self._parts(rows, branches)
        return []

    def _values(self, node: Node, rows: Rows) -> Floats:
        return np.asarray(self._training.table.columns[node.feature][rows.numbers], np.float64)

    def _sides(self, node: Node, rows: Rows) -> list[int]:
        values = self._values(node, rows)
        sides = values <= node.threshold, values > node.threshold
        return [at for at, side in enumerate(sides) if side.any()]

    def _route_every_value(self, node: Node, rows: Rows) -> None:
        feature, values = self._training.schema.features[node.feature], self._values(node, rows)
        branches = self.branches(node, rows)
        lacking = np.unique(values[branches == NO_BRANCH]).tolist()  # NaN is last, and once
        if self._blends:
            lacking = [value for value in lacking if not math.isnan(value)]
        if lacking and self._is_multiway:
            self._add_branches(node, lacking)
        elif lacking:
            means = {
                branch: self.tally(rows.take(np.flatnonzero(branches == branch))).value
                for branch in np.unique(branches[branches != NO_BRANCH]).tolist()
            }
            for value in lacking:
                if math.isnan(value):
                    node.missing = self._likest(means, rows.take(np.isnan(values).nonzero()[0]))
                elif node.others is not None:
                    node.routes[int(value)] = node.others
                else:
                    own = rows.take(np.flatnonzero(values == value))
                    node.routes[int(value)] = self._likest(means, own)
        if feature.has_pool or (is_many_valued(feature) and node.others is not None):
            otherwise = node.routes.get(int(feature.unknown_code), node.others or 0)
            node.routes = dict.fromkeys(range(feature.code_count), otherwise) | node.routes

    def _likest(self, means: dict[int, Floats], rows: Rows) -> int:
        """The branch whose outcomes are most like those of these rows."""
        own = self.tally(rows).value
        return min(means, key=lambda branch: np.sum((means[branch] - own) ** 2), default=0)

    def _add_branches(self, node: Node, values: list[float]) -> None:
        for value in values:
            if math.isnan(value):
                node.missing = len(node.children)
            else:
                node.routes[int(value)] = len(node.children)
            node.children.append(Node())
        self._keep_branches(node, list(range(len(node.children))))

    def _keep_branches(self, node: Node, kept: list[int]) -> None:
        """In the order of a multiway split: by category, and missing last."""
        codes = {branch: code for code, branch in node.routes.items()}
        kept = sorted(kept, key=lambda at: (at == node.missing, codes.get(at, at)))
        self._remove_branches(node, kept)
        places = {branch: place for place, branch in enumerate(kept)}
        node.children = [node.children[branch] for branch in kept]
        node.routes = {code: places[at] for code, at in node.routes.items() if at in places}
        node.missing = places.get(node.missing, NO_BRANCH)

    def _remove(self, node: Node, kept: list[int]) -> None:
        self.removed.append(copy := Node())
        copy.become(node)
        self._remove_branches(node, kept)

    def _remove_branches(self, node: Node, kept: list[int]) -> None:
        for branch in sorted(set(range(len(node.children))).difference(kept)):
            self.removed += [
                each for each in node.children[branch].breadth_first() if each.children
            ]

    def _parts(self, rows: Rows, branches: Ints) -> list[Rows]:
        """C4.5 shares out the rows that have no branch, by the weight of those that have."""
        order = np.argsort(branches, kind="stable")
        ends = np.bincount(branches + 1).cumsum()[:-1]
        shared, *parts = map(rows.take, np.split(order, ends))
        if not len(shared.numbers):
            return parts
        weights = np.array([self.weights(part).sum() for part in parts])
        return [
            Rows(
                np.r_[part.numbers, shared.numbers], np.r_[part.fractions, shared.fractions * share]
            )
            for part, share in zip(parts, weights / weights.sum(), strict=True)
        ]
