"""The candidate splits of a card: the best of each feature, at each leaf and at a new root."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Array, Flags, Floats, Ints
from whytree.core.kernels.scorecard.newton import HESSIAN, MOMENT
from whytree.core.kernels.scorecard.splitter import (
    CUT,
    ROWS,
    SLOTS,
    Layout,
    Scratch,
    fill_histogram,
    search_leaf,
)
from whytree.core.kernels.search.histograms import BINS
from whytree.core.learn.scorecard.spacing import Spacing, merged
from whytree.core.learn.scorecard.terms import Node, Solver, Split

_ROOT_BOOST = 2.0  # a new root overlaps the other terms most, so it gains most when they move


class _Leaf(NamedTuple):
    node: Node
    histogram: Floats
    cuts: Array
    goes_left: Flags


class Splitter:
    def __init__(self, solver: Solver, layout: Layout, max_depth: int, leading: int) -> None:
        """`leading` is the output that monotone constraints are about."""
        self._examples, self._membership = solver.examples, solver.membership
        self.layout, self._max_depth, self._leading = layout, max_depth, leading
        self.spacing = Spacing(solver.examples, layout.first_cell)
        outputs = len(solver.examples.targets)
        self._shape = outputs, int(layout.first_cell[-1]), SLOTS
        sums = np.empty((2, outputs, SLOTS))
        self._scratch = Scratch(sums[0], sums[1], np.empty(BINS, np.int64), np.empty(BINS))

    def candidates(
        self, splits: Sequence[Split], derivatives: Floats, per_category: float, most: int
    ) -> list[Split]:
        """Those that would gain most if no other coefficient changed.

        None has a branch with the very rows of another's: all it would gain is to halve the ridge.
        """
        self._membership.keep_only(splits)
        taken = {rows for split in splits for rows in self._membership.branches(split)}
        leaves, is_open = [], self.spacing.open_cells(splits)
        for node, whole in self._histograms(splits, derivatives):
            histogram = merged(whole, is_open)
            cuts = np.zeros(len(self._examples.bins), CUT)
            goes_left = np.empty(self._shape[1], bool)
            search_leaf(histogram, self.layout, per_category, cuts, goes_left, self._scratch)
            leaves.append(_Leaf(node, histogram, cuts, goes_left))
        gains = np.array([leaf.cuts["gain"] - leaf.cuts["chance"] for leaf in leaves])
        gains[0] *= _ROOT_BOOST
        found: list[Split] = []
        for at in np.argsort(-gains, axis=None, stable=True).tolist():
            leaf, feature = divmod(at, gains.shape[1])
            if len(found) == most or gains[leaf, feature] <= 0:
                break
            split = self._split(leaves[leaf], feature)
            if not split or not self.spacing.open_bins(feature, found)[split.last_left or 0]:
                continue
            if taken.isdisjoint(branches := self._membership.branches(split)):
                taken |= branches
                found.append(split)
        return found

    def _histograms(
        self, splits: Sequence[Split], derivatives: Floats
    ) -> Iterator[tuple[Node, Floats]]:
        """Of the root, and of each leaf that may split. A term's sibling's comes by subtraction."""
        histograms = {Node(): self._histogram(Node(), derivatives)}
        yield Node(), histograms[Node()]
        inner = {split.node for split in splits}
        for split in splits:
            if len(split.term.lineage) < self._max_depth:
                part, sibling = self._histogram(split.term, derivatives), not split.scores_left
                rest = histograms[split.node] - part
                for node, own in (split.term, part), (Node(split, sibling), rest):
                    histograms[node] = own
                    if node not in inner:
                        yield node, own

    def _histogram(self, node: Node, derivatives: Floats) -> Floats:
        examples, histogram = self._examples, np.zeros(self._shape)
        rows, cells = np.flatnonzero(self._membership[node]), self.layout.first_cell
        fill_histogram(examples.bins_by_row, cells, rows, examples.real, derivatives, histogram)
        return histogram

    def _split(self, leaf: _Leaf, feature: int) -> Split | None:
        """Its term is on the smaller branch, unless a constraint allows it only on the other."""
        cells = slice(*self.layout.first_cell[feature : feature + 2])
        goes_left, cut = leaf.goes_left[cells], leaf.cuts[feature]
        last_left = int(cut["last_left"]) if self.layout.is_ordered[feature] else None
        sums = leaf.histogram[self._leading, cells]
        left, right = sums[goes_left].sum(axis=0), sums[~goes_left].sum(axis=0)
        left_is_higher = left[MOMENT] * right[HESSIAN] > right[MOMENT] * left[HESSIAN]
        is_smaller = bool(left[ROWS] < right[ROWS])
        free = np.zeros(self._shape[0], int)
        for scores_left in is_smaller, not is_smaller:
            given = leaf.node, feature, goes_left, last_left, scores_left
            signs = self._signs(Split(*given, free, 0.0).term)
            wanted = 1 if left_is_higher == scores_left else -1
            if signs is not None and signs[self._leading] in (0, wanted):
                return Split(*given, signs, float(cut["chance"]))
        return None

    def _signs(self, term: Node) -> Ints | None:
        """The signs with which a term is monotone by itself, or None if there are none.

        The rows above a threshold on a feature that raises the score may only gain, and those
        below it only lose. A sum of such terms is monotone, however it is pruned or rounded.
        """
        signs = np.zeros(self._shape[0], int)
        for split, is_left in term.lineage:
            assert split
            if not split.asks_if_missing:
                own = self.layout.directions[split.feature] * (-1 if is_left else 1)
                if (own * signs < 0).any():
                    return None
                signs = own if own.any() else signs
        return signs
