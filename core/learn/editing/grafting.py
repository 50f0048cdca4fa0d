"""Growing below chosen leaves with an algorithm's own grower, and training around fixed splits."""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.learn.editing.nodes import Node, as_fixed, from_fixed, nodes_of, unsuited
from whytree.core.learn.editing.recounting import Recounter, Rows
from whytree.core.learn.limits import limits_for
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.pooling import without_unseen_routes
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.tree import Tree
from whytree.core.thread_pool import ThreadPool

Grow = Callable[[TrainingSet, Parameters, Ints, ThreadPool, float, Floats | None], Tree]
"""Its last arguments are the tree's share of the progress, and the split penalties."""


class Grafter:
    def __init__(self, grow: Grow, training: TrainingSet, pool: ThreadPool) -> None:
        self._grow, self._pool, self._training = grow, pool, training
        # A value that the rows of one leaf lack is not new to the tree, as it is to a fold.
        has_folds = training.times or training.groups
        ungrouped = replace(training, times=None, groups=None) if has_folds else training
        self.for_growers = ungrouped.for_learners

    def fitted(self, params: Parameters, rows: Ints, is_final: bool) -> Parameters:
        """With the fixed splits as these rows have them. Only a fold may lose one."""
        recounter = Recounter(self._training, params, self._pool)
        root, schema = self._fixed_top(params), self._training.schema
        for _ in recounter.walk(root, recounter.all_of(rows)):
            pass
        if is_final and recounter.removed:
            name = schema.features[recounter.removed[0].feature].name
            raise unsuited(name, "in this table one of its branches has no rows.")
        return params.model_copy(update={"fixed_splits": as_fixed(schema, root) or None})

    def around_fixed_splits(
        self, params: Parameters, rows: Ints, share: float, penalties: Floats | None
    ) -> tuple[Tree, Flags]:
        """The tree, and which of its nodes are fixed splits."""
        training, root = self._training, self._fixed_top(params)
        recounter = Recounter(training, params, self._pool)
        everything = recounter.all_of(rows)
        walk = recounter.walk(root, everything)
        leaves = [found for found in walk if not (found[0].children or found[0].is_fixed)]
        room = params.max_leaf_nodes - root.leaves if params.max_leaf_nodes else None
        self.graft(leaves, params, rows, penalties, room)
        tree = recounter.tree(root, everything)
        if params.algorithm == "cart" and (training.times or training.groups):
            tree = without_unseen_routes(self.for_growers.schema, tree, training.table, rows)
        self._pool.advance(share)
        return tree, np.array([n.is_fixed and bool(n.children) for n in root.breadth_first()])

    def graft(
        self,
        leaves: Sequence[tuple[Node, Rows, int]],
        params: Parameters,
        all_rows: Ints,
        penalties: Floats | None,
        room: int | None = None,
    ) -> None:
        """Grow each leaf, which comes with its rows and depth, by `room` more leaves in all."""
        offers: list[tuple[float, int, int]] = []  # a heap of (-gain, which leaf, node below it)
        grown: dict[int, tuple[Tree, list[Node]]] = {}

        def offer(at: int, number: int) -> None:
            tree = grown[at][0]
            if tree.child_count[number]:
                heapq.heappush(offers, (-tree.gain[number] * tree.weight[number], at, number))

        for at, (leaf, rows, depth) in enumerate(leaves):
            whole = np.sort(rows.numbers[rows.fractions == 1])
            if own := self._limited(params, all_rows, whole, depth, room):
                tree = self._grow(self.for_growers, own, whole, self._pool, 0.0, penalties)
                nodes = nodes_of(self.for_growers.schema, tree)
                for node in nodes:
                    node.number = None
                if not nodes[0].children:
                    continue
                leaf.become(nodes[0])
                grown[at] = tree, [leaf, *nodes[1:]]
                offer(at, 0)
        left = math.inf if room is None else room
        while offers:
            _, at, number = heapq.heappop(offers)
            tree, nodes = grown[at]
            if tree.child_count[number] - 1 > left:
                nodes[number].become(Node())
                continue
            left -= tree.child_count[number] - 1
            for child in tree.children(number):
                offer(at, child)

    def _fixed_top(self, params: Parameters) -> Node:
        is_multiway = params.algorithm != "cart"
        return from_fixed(self._training.schema, params.fixed_splits or (), is_multiway)

    def _limited(
        self, params: Parameters, all_rows: Ints, rows: Ints, depth: int, room: int | None
    ) -> Parameters | None:
        """The whole tree's limits, for a subtree on `rows`. None if they leave it no split."""
        limits, weights = limits_for(params, self.for_growers, all_rows), self.for_growers.weights
        is_full = room is not None and room < 1
        if is_full or depth >= limits.max_depth or len(rows) < limits.min_split_rows:
            return None
        weight = len(rows) if weights is None else math.fsum(weights[rows])
        own = {
            "max_depth": params.max_depth and params.max_depth - depth,
            "max_leaf_nodes": room and room + 1,
            "min_samples_split": limits.min_split_rows,
            "min_samples_leaf": params.min_samples_leaf and limits.min_leaf_rows,
            "min_weight_fraction_leaf": limits.min_leaf_weight / weight,
            "min_impurity_decrease": limits.min_gain / weight,
        }
        return params.model_copy(update=own)
