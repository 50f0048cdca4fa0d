"""The tree builder: from a card's splits to `Tree`s that describe the real training rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.learn.scorecard.sample import Sample
from whytree.core.learn.scorecard.terms import Node, Split
from whytree.core.model.tree import NO_BRANCH, Tree
from whytree.core.predict.tree.table import end_nodes
from whytree.core.thread_pool import ThreadPool

Place = tuple[Node, Split | None]
"""A node of a tree, and its split if it has one."""


def breadth_first(root: Split | None, splits: Sequence[Split]) -> list[Place]:
    below = {split.node: split for split in splits}
    places: list[Place] = [(Node(), root)]
    for _, split in places:
        if split:
            places += [(node, below.get(node)) for node in (Node(split, True), Node(split, False))]
    return places


class TreeBuilder:
    def __init__(self, sample: Sample, pool: ThreadPool) -> None:
        self._training, self._rows, self._bins = sample.training, sample.all_rows, sample.bins
        self._pool = pool
        self._seen: dict[int, tuple[bool, Ints]] = {}

    def tree(self, places: Sequence[Place], gains: Mapping[Split, float]) -> Tree:
        """`gains` is what each split takes off the mean loss."""
        splits = [split for _, split in places]
        routes = [self._routes(split) if split else np.empty((2, 0), int) for split in splits]
        unknown = np.zeros(len(places))
        shape = Tree(
            child_count=np.array([2 if split else 0 for split in splits]),
            feature=np.array([split.feature if split else -1 for split in splits]),
            threshold=np.array([self._threshold(split) if split else math.nan for split in splits]),
            missing_branch=np.array(
                [self._missing_branch(split) if split else NO_BRANCH for split in splits]
            ),
            route_count=np.array([own.shape[1] for own in routes]),
            route_category=np.hstack(routes)[0],
            route_branch=np.hstack(routes)[1],
            gain=unknown,
            impurity=unknown,
            samples=unknown,
            weight=unknown,
            counts=unknown,
            value=unknown,
        )
        tree = self._with_statistics(shape)
        gain = np.array([gains[split] if split else 0.0 for split in splits])
        return replace(tree, gain=gain * (tree.weight[0] / tree.weight))

    def _threshold(self, split: Split) -> float:
        edges = self._bins[split.feature].edges
        if edges is None or split.last_left is None:
            return math.nan
        return float(np.r_[edges, math.inf][split.last_left - 1])

    def _missing_branch(self, split: Split) -> int:
        has_missing, _ = self._seen_in(split.feature)
        can_be_missing = has_missing and _reaching(split)[0]
        return int(not split.goes_left[0]) if can_be_missing else NO_BRANCH

    def _routes(self, split: Split) -> Ints:
        """[category, branch] for all that training saw and that can get there, rows or none."""
        bins = self._bins[split.feature].of_categories
        if bins is None:
            return np.empty((2, 0), int)
        codes = np.arange(len(bins))
        if not self._training.schema.features[split.feature].has_pool:
            _, seen = self._seen_in(split.feature)
            codes = seen[_reaching(split)[bins[seen]]]
        return np.array([codes, ~split.goes_left[bins[codes]]])

    def _seen_in(self, feature: int) -> tuple[bool, Ints]:
        """Whether the rows have a missing value, and which categories they have."""
        if feature not in self._seen:
            codes = self._training.table.columns[feature][self._rows]
            is_missing, has_categories = np.isnan(codes), self._bins[feature].edges is None
            present = codes[~is_missing] if has_categories else codes[:0]
            seen = np.flatnonzero(np.bincount(present.astype(np.intp)))
            self._seen[feature] = bool(is_missing.any()), seen
        return self._seen[feature]

    def _with_statistics(self, tree: Tree) -> Tree:
        training, rows = self._training, self._rows
        ends, _ = end_nodes(tree, training.table, rows, self._pool)
        outcomes, classes = training.outcomes[rows], len(training.classes or ())
        weights = np.ones(len(rows)) if training.weights is None else training.weights[rows]

        def totals(amounts: Floats | None, slots: Ints | int = 0, width: int = 1) -> Floats:
            cells = np.bincount(ends.astype(np.intp) * width + slots, amounts, len(tree) * width)
            sums = cells.reshape(-1, width).astype(float)
            for level in tree.levels[:0:-1]:
                np.add.at(sums, tree.parent[level], sums[level])
            return sums

        weight = totals(weights)
        if classes:
            counts = totals(None, outcomes, classes)
            value = totals(weights, outcomes, classes) / weight
            impurity = 1 - np.square(value).sum(axis=1)
        else:
            centre = np.median(outcomes)
            shift = totals(weights * (outcomes - centre)) / weight
            squares = totals(weights * np.square(outcomes - centre)) / weight
            counts, value = np.empty((len(tree), 0)), centre + shift
            impurity = (squares - shift**2)[:, 0]
        tree = replace(tree, samples=totals(None)[:, 0], weight=weight[:, 0])
        return replace(tree, counts=counts, value=value, impurity=impurity.clip(0))


def _reaching(split: Split) -> Flags:
    """Which bins of a split's feature the splits above it let through."""
    reaches = np.ones(len(split.goes_left), bool)
    for above, is_left in split.node.lineage:
        if above and above.feature == split.feature:
            reaches &= above.goes_left == is_left
    return reaches
