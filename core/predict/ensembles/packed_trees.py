"""An ensemble's trees laid end to end for the kernels: their scores, and their Shapley values."""

from functools import cached_property

import numpy as np

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.kernels.predict.ensembles import Forest, Tile, add_up, forks_of
from whytree.core.kernels.predict.shapley import Edges, add_shapley_values
from whytree.core.kernels.predict.traversal import Splits
from whytree.core.model.ensemble import Ensemble
from whytree.core.model.tree import Tree, offsets

_EVERY_ROW = np.empty((0, 0), bool)


class PackedTrees:
    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble, trees = ensemble, ensemble.trees
        self.splits = Splits.of(trees, take_heavier=True)
        self._asked = np.flatnonzero(np.bincount(self.splits.feature))
        child_count = np.concatenate([tree.child_count for tree in trees])
        self._forest = Forest(
            roots=offsets(np.array([len(tree) for tree in trees])),
            outputs=np.array([ensemble.output_of(at) for at in range(len(trees))]),
            values=np.concatenate([tree.value for tree in trees]),
            forks=forks_of(self.splits, child_count, self._asked),
        )

    def scores(self, columns: Ints, rows: Ints) -> Floats:
        """[row, output] raw scores."""
        return self.sums(columns, rows) / self._ensemble.divisor + self._ensemble.start

    def sums(
        self, columns: Ints, rows: Ints, trees: slice = slice(None), counted: Flags = _EVERY_ROW
    ) -> Floats:
        """[row, output] the sum of some trees' answers, where `counted[tree, row]`, if given."""
        whole, totals = self._forest, np.zeros((len(rows), len(self._ensemble.start)))
        forest = whole._replace(roots=whole.roots[trees.start :], outputs=whole.outputs[trees])
        tile, rows = Tile.new(len(rows), len(self._asked)), rows.astype(np.int32, copy=False)
        add_up(self.splits, forest, columns[self._asked], rows, counted, totals, tile)
        return totals

    def effects(self, codes: Floats, output: int) -> Floats:
        """Each feature's Shapley value for one row's score. With `base` they add up to it."""
        effects, edges = np.zeros(len(codes)), self._edges
        largest = int(np.diff(self._forest.roots).max())
        scratch = np.empty(largest), *np.empty((2, largest, len(edges.points)))
        add_shapley_values(self.splits, self._forest, edges, codes, output, effects, *scratch)
        return effects / self._ensemble.divisor

    @cached_property
    def base(self) -> Floats:
        """Each score when no feature is known: its mean over the training rows."""
        ensemble, totals = self._ensemble, np.zeros(len(self._ensemble.start))
        for at, tree in enumerate(ensemble.trees):
            is_leaf = tree.child_count == 0
            mean = tree.weight[is_leaf] @ tree.value[is_leaf] / tree.weight[0]
            totals[ensemble.output_of(at) :][: len(mean)] += mean
        return np.asarray(totals / ensemble.divisor + ensemble.start)

    @cached_property
    def _edges(self) -> Edges:
        trees, roots = self._ensemble.trees, self._forest.roots[:-1]
        earlier, shares = zip(*map(_repeats, trees), strict=True)
        features = int(self.splits.feature.max()) + 1
        most_factors = min(max(tree.depth for tree in trees), features)
        points, weights = np.polynomial.legendre.leggauss(most_factors // 2 + 1)
        return Edges(
            parent=np.concatenate([t.parent + root for t, root in zip(trees, roots, strict=True)]),
            earlier=np.concatenate([e + root for e, root in zip(earlier, roots, strict=True)]),
            share=np.concatenate(shares),
            points=(points + 1) / 2,
            point_weights=weights / 2,
        )


def _repeats(tree: Tree) -> tuple[Ints, Floats]:
    """`Edges.earlier` and `Edges.share` of one tree."""
    parent = np.maximum(tree.parent, 0)
    asked, earlier = tree.feature[parent], parent.copy()
    looking = np.flatnonzero(earlier)
    while len(looking):  # each edge climbs until it meets its own feature, or the root
        above = earlier[looking]
        looking = looking[(asked[above] != asked[looking]) & (above > 0)]
        earlier[looking] = parent[earlier[looking]]
    share = tree.weight / tree.weight[parent]
    for level in tree.levels[1:]:
        share[level] *= share[earlier[level]]
    return earlier, share
