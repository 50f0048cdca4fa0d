"""One grower for ID3 and C4.5."""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Ints
from whytree.core.kernels.multiway.splitter import J48_SLACK
from whytree.core.kernels.search.impurity import ROUNDING, ROWS, WEIGHT
from whytree.core.learn.multiway.nodes import Node, flatten, risks_of, wrong_weight
from whytree.core.learn.multiway.pruner import Pruner, collapse
from whytree.core.learn.multiway.splitter import Branch, FeatureSplit, Splitter
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.size import bytes_for
from whytree.core.model.tree import Tree
from whytree.core.thread_pool import ThreadPool

_SUBTREES_PER_THREAD = 8


def grow_multiway(
    training: TrainingSet, params: Parameters, rows: Ints, pool: ThreadPool, share: float, _: object
) -> Tree:
    """Grow a tree on these rows, and advance the pool's progress by `share`."""
    splitter = Splitter(training, params, rows.astype(np.int32), pool)
    root = _Grower(splitter, share).grow()
    nodes = root.breadth_first()
    features = np.array([node.feature for node in nodes])
    lows, highs = np.array([(node.threshold, node.high) for node in nodes]).T
    thresholds = splitter.thresholds(features, lows, highs).tolist()
    for node, threshold in zip(nodes, thresholds, strict=True):
        node.threshold = threshold
    if splitter.blends:
        collapse(root)
        if params.pruning_method == "error":
            Pruner(splitter, params.confidence).prune(root)
    return flatten(root, splitter.criterion, splitter.blends)


class _Leaf(NamedTuple):
    """A leaf that may yet split."""

    node: Node
    branch: Branch
    depth: int


class _PendingSplit(NamedTuple):
    leaf: _Leaf
    option: FeatureSplit
    branches: list[Branch]


class _Grower:
    def __init__(self, splitter: Splitter, share: float) -> None:
        self._splitter, self._limits, self._pool = splitter, splitter.limits, splitter.pool
        self._features = splitter.training.schema.features
        self._share_per_row = share / len(splitter.rows)
        self._nodes = itertools.count(2)  # threads share it; the root is the first

    def grow(self) -> Node:
        everything = self._splitter.root()
        root = _Leaf(Node(everything.tally), everything, 0)
        if self._limits.max_leaves:
            self._grow_best_first(root)
        else:
            self._grow_in_full(root)
        return root.node

    def _grow_in_full(self, root: _Leaf) -> None:
        """Search the large nodes' features in parallel, and then grow the subtrees in parallel."""
        threads = self._threads_for(root)
        few_rows = root.node.tally[ROWS] / (threads * _SUBTREES_PER_THREAD)
        large, small = [root], []
        while large:
            leaf = large.pop()
            if leaf.node.tally[ROWS] < few_rows:
                small.append(leaf)
            elif plan := self._plan(leaf, self._threads_for(leaf)):
                large += self._apply(plan)
        small.sort(key=lambda leaf: -leaf.node.tally[ROWS])
        self._pool.map(self._grow_subtree, small, threads)

    def _grow_subtree(self, top: _Leaf) -> None:
        leaves = [top]
        while leaves:
            if plan := self._plan(leaves.pop(), threads=1):
                leaves += self._apply(plan)

    def _grow_best_first(self, root: _Leaf) -> None:
        """Repeatedly make the split that removes the most risk and still fits `max_leaves`."""
        room = self._limits.max_leaves
        plans: list[tuple[float, int, _PendingSplit]] = []
        leaves, order = [root], itertools.count()
        while True:
            for leaf in leaves:
                if plan := self._plan(leaf, self._threads_for(leaf), most_branches=room):
                    removed = plan.option.gain * leaf.node.tally[WEIGHT]
                    # Single precision, so that rounding cannot break a tie: the older leaf wins.
                    heapq.heappush(plans, (-float(np.float32(removed)), next(order), plan))
            if not plans:
                return
            plan = heapq.heappop(plans)[-1]
            if len(plan.branches) > room:
                leaves = [plan.leaf]
            else:
                room -= len(plan.branches) - 1
                leaves = self._apply(plan)

    def _plan(
        self, leaf: _Leaf, threads: int, most_branches: float = math.inf
    ) -> _PendingSplit | None:
        """The split to make of a leaf, or None if it stays a leaf."""
        if most_branches > 1 and self._may_split(leaf):
            entries = leaf.branch.entries()
            if option := self._splitter.choose(entries, leaf.node.tally, threads, most_branches):
                branches = self._splitter.split(entries, option.feature, option.low)
                plan = _PendingSplit(leaf, option, branches)
                if self._gains_enough(plan):
                    return plan
        self._pool.advance(self._share_per_row * float(leaf.node.tally[ROWS]))
        return None

    def _may_split(self, leaf: _Leaf) -> bool:
        fewest = max(self._limits.min_split_rows, 2 * self._splitter.constraints.two_branch_rows)
        return bool(
            leaf.depth < self._limits.max_depth
            and leaf.node.tally[ROWS] >= fewest - J48_SLACK
            and wrong_weight(leaf.node.tally) >= J48_SLACK
        )

    def _gains_enough(self, plan: _PendingSplit) -> bool:
        if not self._limits.min_gain:
            return True
        tallies = np.array([plan.leaf.node.tally, *(branch.tally for branch in plan.branches)])
        risks = risks_of(tallies, self._splitter.criterion)
        return bool(risks[0] - risks[1:].sum() >= self._limits.min_gain - ROUNDING * risks[0])

    def _apply(self, plan: _PendingSplit) -> list[_Leaf]:
        node, option = plan.leaf.node, plan.option
        node.feature, node.threshold, node.high = option.feature, option.low, option.high
        leaves = [_Leaf(Node(b.tally), b, plan.leaf.depth + 1) for b in plan.branches]
        training, nodes = self._splitter.training, max(next(self._nodes) for _ in leaves)
        training.size_limit.check(bytes_for(nodes, 0, len(training.classes or ())))
        node.children = {leaf.branch.key: leaf.node for leaf in leaves}
        return leaves

    def _threads_for(self, leaf: _Leaf) -> int:
        return self._pool.threads_for(leaf.node.tally[ROWS] * len(self._features))
