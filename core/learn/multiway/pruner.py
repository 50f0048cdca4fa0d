"""The C4.5 pruner: collapsing, and error-based pruning with subtree raising."""

import math

from whytree.core.arrays import Array, Floats
from whytree.core.kernels.multiway.splitter import J48_SLACK
from whytree.core.kernels.search.impurity import ROUNDING, ROWS, WEIGHT
from whytree.core.learn.multiway.nodes import Node, wrong_weight
from whytree.core.learn.multiway.splitter import Branch, Splitter
from whytree.core.learn.pruning.error_based import PRUNING_MARGIN, estimated_errors

_NO_BETTER = 1e-3


def collapse(root: Node) -> None:
    """Make a leaf of every subtree that gets no more of the training rows right than a leaf."""
    errors: dict[Node, float] = {}
    for node in reversed(root.breadth_first()):
        errors[node] = as_leaf = wrong_weight(node.tally)
        if node.children:
            errors[node] = sum(errors.pop(child) for child in node.children.values())
            if errors[node] >= as_leaf - _NO_BETTER:
                node.make_leaf()


class Pruner:
    """From the bottom up, a subtree is kept, made a leaf, or replaced by its heaviest child."""

    def __init__(self, splitter: Splitter, confidence: float) -> None:
        self._splitter, self._confidence = splitter, confidence
        self._everything = splitter.root()
        self._mean_weight = float(self._everything.tally[WEIGHT]) / len(splitter.rows)
        constraints = splitter.constraints
        limited = (
            splitter.limits.max_leaves,
            constraints.every_branch_rows,
            constraints.every_branch_weight,
        )
        self._may_add_leaves = not any(limited)
        self._pruned: dict[Node, tuple[int, float]] = {}
        """For each finished subtree, how many entries it had, and its estimated errors."""

    def prune(self, root: Node) -> None:
        # A node is visited twice: on the way down with its branch, and back up with its entries.
        pending: list[tuple[Node, Branch | Array]] = [(root, self._everything)]
        while pending:
            self._splitter.pool.advance()
            node, rows = pending.pop()
            if isinstance(rows, Branch):
                pending += self._descend(node, rows)
            elif self._prune_node(node, rows):
                pending.append((node, Branch(0, node.tally, rows)))

    def _descend(self, node: Node, branch: Branch) -> list[tuple[Node, Branch | Array]]:
        """Give a node its rows, which raising may have changed. Returns the visits that follow."""
        if self.cached_errors(node, branch) is not None:
            return []
        node.tally = branch.tally
        if not node.children:
            self._pruned[node] = branch.size, self._leaf_errors(node.tally)
            return []
        entries = branch.entries()
        branches = self._splitter.split(entries, node.feature, node.threshold)
        node.children = {b.key: node.children.get(b.key) or Node(b.tally) for b in branches}
        return [(node, entries), *zip(node.children.values(), branches, strict=True)]

    def _prune_node(self, node: Node, entries: Array) -> bool:
        """Choose for a node whose children are finished. True if it must be pruned afresh."""
        heaviest = node.children[next(iter(node.children))]
        for child in node.children.values():
            if child.tally[WEIGHT] >= heaviest.tally[WEIGHT] - J48_SLACK:
                heaviest = child
        as_leaf = self._leaf_errors(node.tally)
        as_subtree = sum(self._pruned[child][1] for child in node.children.values())
        raised = self.errors_if_raised(heaviest, Branch(0, node.tally, entries))
        margin = PRUNING_MARGIN + J48_SLACK
        if as_leaf <= min(as_subtree, raised) + margin:
            node.make_leaf()
            self._pruned[node] = len(entries), as_leaf
        elif raised <= as_subtree + margin:
            node.feature, node.threshold = heaviest.feature, heaviest.threshold
            node.children = heaviest.children
            self._pruned.pop(node, None)
            return True
        else:
            self._pruned[node] = len(entries), as_subtree
        return False

    def errors_if_raised(self, top: Node, rows: Branch) -> float:
        """A subtree's estimated errors on its parent's rows; infinite if that breaks a limit."""
        total = 0.0
        pending: list[tuple[Node | None, Branch]] = [(top, rows)]
        while pending:
            node, branch = pending.pop()
            if node and (known := self.cached_errors(node, branch)) is not None:
                total += known
            elif node and node.children:
                branches = self._splitter.split(branch.entries(), node.feature, node.threshold)
                pending += [(node.children.get(below.key), below) for below in branches]
            elif (node or self._may_add_leaves) and self._may_be_leaf(branch.tally):
                total += self._leaf_errors(branch.tally)
            else:
                return math.inf
        return total

    def cached_errors(self, node: Node, branch: Branch) -> float | None:
        """A pruned subtree's estimated errors, if its rows have not changed.

        Raising only ever adds rows to a node, or changes their fractions.
        """
        size, errors = self._pruned.get(node, (0, 0.0))
        same_weight = math.isclose(node.tally[WEIGHT], branch.tally[WEIGHT], rel_tol=ROUNDING)
        return errors if size == branch.size and same_weight else None

    def _may_be_leaf(self, tally: Floats) -> bool:
        constraints = self._splitter.constraints
        enough_rows = tally[ROWS] >= constraints.every_branch_rows - J48_SLACK
        return bool(enough_rows and tally[WEIGHT] >= constraints.every_branch_weight - J48_SLACK)

    def _leaf_errors(self, tally: Floats) -> float:
        rows, weight = float(tally[ROWS]), float(tally[WEIGHT])
        errors = estimated_errors(rows, weight, wrong_weight(tally), self._confidence)
        return errors / self._mean_weight
