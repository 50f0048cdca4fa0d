"""One grower for ID3 and C4.5."""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Array, Ints
from whytree.core.kernels.impurity import ROUNDING, ROWS, WEIGHT
from whytree.core.kernels.multiway_search import J48_SLACK
from whytree.core.learn.multiway import choosing
from whytree.core.learn.multiway.nodes import Node, flatten, risks_of, wrong_weight
from whytree.core.learn.multiway.simplifying import Pruner, collapse
from whytree.core.learn.multiway.splitter import Branch, Option, Splitter
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.size import bytes_for
from whytree.core.model.tree import Tree
from whytree.core.thread_pool import Crew

_SUBTREES_PER_THREAD = 8


def grow_multiway(
    training: TrainingSet, params: Parameters, rows: Ints, crew: Crew, share: float
) -> Tree:
    """Grow a tree on these rows, and advance the crew's progress by `share`."""
    splitter = Splitter(training, params, rows, crew)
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


class _Bud(NamedTuple):
    """A leaf that may yet split."""

    node: Node
    branch: Branch
    depth: int


class _Plan(NamedTuple):
    bud: _Bud
    option: Option
    branches: list[Branch]


class _Grower:
    def __init__(self, splitter: Splitter, share: float) -> None:
        self._splitter, self._limits, self._crew = splitter, splitter.limits, splitter.crew
        self._features = splitter.training.schema.features
        self._in_average = choosing.counted_in_average(self._features, len(splitter.rows))
        self._share_per_row = share / len(splitter.rows)
        self._nodes = itertools.count(2)  # threads share it; the root is the first

    def grow(self) -> Node:
        everything = self._splitter.root()
        root = _Bud(Node(everything.tally), everything, 0)
        if self._limits.max_leaves:
            self._grow_best_first(root)
        else:
            self._grow_in_full(root)
        return root.node

    def _grow_in_full(self, root: _Bud) -> None:
        """Threads share out the features of each large node, and then the subtrees below."""
        threads = self._threads_for(root)
        few_rows = root.node.tally[ROWS] / (threads * _SUBTREES_PER_THREAD)
        large, small = [root], []
        while large:
            bud = large.pop()
            if bud.node.tally[ROWS] < few_rows:
                small.append(bud)
            elif plan := self._plan(bud, self._threads_for(bud)):
                large += self._carry_out(plan)
        small.sort(key=lambda bud: -bud.node.tally[ROWS])
        self._crew.map(self._grow_subtree, small, threads)

    def _grow_subtree(self, top: _Bud) -> None:
        buds = [top]
        while buds:
            if plan := self._plan(buds.pop(), threads=1):
                buds += self._carry_out(plan)

    def _grow_best_first(self, root: _Bud) -> None:
        """Make the split that removes the most risk, among those that there is still room for."""
        room = self._limits.max_leaves
        plans: list[tuple[float, int, _Plan]] = []
        buds, order = [root], itertools.count()
        while True:
            for bud in buds:
                if plan := self._plan(bud, self._threads_for(bud), most_branches=room):
                    removed = plan.option.gain * bud.node.tally[WEIGHT]
                    # Single precision, so that rounding cannot break a tie: the older bud wins.
                    heapq.heappush(plans, (-float(np.float32(removed)), next(order), plan))
            if not plans:
                return
            plan = heapq.heappop(plans)[-1]
            if len(plan.branches) > room:
                buds = [plan.bud]
            else:
                room -= len(plan.branches) - 1
                buds = self._carry_out(plan)

    def _plan(self, bud: _Bud, threads: int, most_branches: float = math.inf) -> _Plan | None:
        """The split to make of a bud, or None if it stays a leaf."""
        if most_branches > 1 and self._may_split(bud):
            entries = bud.branch.entries()
            if option := self._choose(entries, bud.node, threads, most_branches):
                plan = _Plan(bud, option, self._splitter.split(entries, option.feature, option.low))
                if self._gains_enough(plan):
                    return plan
        self._crew.advance(self._share_per_row * float(bud.node.tally[ROWS]))
        return None

    def _may_split(self, bud: _Bud) -> bool:
        fewest = max(self._limits.min_split_rows, 2 * self._splitter.demands.two_branch_rows)
        return bool(
            bud.depth < self._limits.max_depth
            and bud.node.tally[ROWS] >= fewest - J48_SLACK
            and wrong_weight(bud.node.tally) >= J48_SLACK
        )

    def _choose(
        self, entries: Array, node: Node, threads: int, most_branches: float
    ) -> Option | None:
        found = self._splitter.options(entries, node.tally, threads)
        options = [option for option in found if option.branches <= most_branches]
        if self._splitter.blends:
            return choosing.by_gain_ratio(options, self._in_average)
        return choosing.by_gain(options, self._splitter.tolerance(node.tally))

    def _gains_enough(self, plan: _Plan) -> bool:
        if not self._limits.min_gain:
            return True
        tallies = np.array([plan.bud.node.tally, *(branch.tally for branch in plan.branches)])
        risks = risks_of(tallies, self._splitter.criterion)
        return bool(risks[0] - risks[1:].sum() >= self._limits.min_gain - ROUNDING * risks[0])

    def _carry_out(self, plan: _Plan) -> list[_Bud]:
        node, option = plan.bud.node, plan.option
        node.feature, node.threshold, node.high = option.feature, option.low, option.high
        buds = [_Bud(Node(branch.tally), branch, plan.bud.depth + 1) for branch in plan.branches]
        training, nodes = self._splitter.training, max(next(self._nodes) for _ in buds)
        training.size_limit.check(bytes_for(nodes, 0, len(training.classes or ())))
        node.children = {bud.branch.key: bud.node for bud in buds}
        return buds

    def _threads_for(self, bud: _Bud) -> int:
        return self._crew.threads_for(bud.node.tally[ROWS] * len(self._features))
