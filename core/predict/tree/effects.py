"""What made a tree's answer adverse, measured against the training rows that just pass."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from whytree.core.arrays import Flags, Floats
from whytree.core.data.schema import Schema
from whytree.core.model.answer import Direction
from whytree.core.model.policy import ROUNDING
from whytree.core.model.predictor import Effects, Finding
from whytree.core.model.tree import Tree

_JUST_PASSING = 0.25  # of the rows that pass: those nearest to the cut-off
_MOST_BETTER = 50  # categories that stand for a branch with thousands


class TreeEffects:
    """`scores` is how adverse each node is, and `passes` which get the most favourable decision.

    A feature's part of a score is the sum of its steps from parent to child. Its effect is that
    part, less its mean among the rows that just pass. With `passes` None, it is the part itself.
    """

    def __init__(self, schema: Schema, tree: Tree, scores: Floats, passes: Flags | None) -> None:
        self._schema, self._tree, self._scores = schema, tree, scores
        self._reference = np.zeros(len(schema.features))
        self._steps: dict[int, tuple[str, float, float, Finding | None]] = {}
        if passes is not None:
            shares = self._just_passing(passes)
            for level in tree.levels[:0:-1]:
                np.add.at(shares, tree.parent[level], shares[level].copy())
            steps = shares[1:] * (scores[1:] - scores[tree.parent[1:]])
            self._reference += np.bincount(
                tree.feature[tree.parent[1:]], steps, len(schema.features)
            )

    def of(self, ends: Mapping[int, float]) -> Effects:
        """For a row that reached these nodes, with these weights."""
        tree, scores, parents = self._tree, self._scores, {}
        for node in ends:
            while node and node not in parents:
                parents[node] = int(tree.parent[node])
                node = parents[node]
        weights = defaultdict(float, ends)
        for node in sorted(parents, reverse=True):
            weights[parents[node]] += weights[node]
        rounding = ROUNDING * max(abs(float(scores[node])) for node in (0, *ends))
        effects: dict[str, float] = {}
        findings: dict[tuple[str, Direction | None], Finding] = {}
        for node in sorted(parents):
            if node not in self._steps:
                self._steps[node] = self.step(node)
            name, reference, change, finding = self._steps[node]
            effects[name] = effects.get(name, -reference) + weights[node] * change
            if finding:
                known = findings.get((name, finding.direction)) or finding._replace(size=0.0)
                size = known.size + weights[node] * finding.size
                findings[name, finding.direction] = known._replace(size=size)
        found = list(findings.values()) or list(self._turnings(ends, parents))
        return Effects(effects, found, rounding)

    def step(self, node: int) -> tuple[str, float, float, Finding | None]:
        """Its feature, that feature's reference, the change in score, and how it was adverse."""
        tree, scores, parent = self._tree, self._scores, int(self._tree.parent[node])
        position = tree.feature[parent]
        feature, children = self._schema.features[position], tree.children(parent)
        gains, branch = scores[node] - scores[children.start : children.stop], node - children.start
        is_better = gains > ROUNDING * abs(scores[node])
        # Unless a branch with other values did better, all that was adverse is having a value.
        finding = Finding(feature.name, None, float(gains.max())) if is_better.any() else None
        if np.isfinite(tree.threshold[parent]) and branch < 2 and is_better[1 - branch]:
            finding = Finding(feature.name, "high" if branch else "low", float(gains[1 - branch]))
        routes = slice(tree.first_route[parent], tree.first_route[parent + 1])
        if len(better := tree.route_category[routes][is_better[tree.route_branch[routes]]]):
            sample = better[:: -(-len(better) // _MOST_BETTER)].tolist()
            finding = Finding(feature.name, "category", float(gains.max()), sample)
        change = float(scores[node] - scores[parent])
        return feature.name, float(self._reference[position]), change, finding

    def _turnings(self, ends: Mapping[int, float], parents: Mapping[int, int]) -> Iterator[Finding]:
        """For a row that took every better branch: where a worse one leads to a better leaf."""
        score = sum(weight * float(self._scores[node]) for node, weight in ends.items())
        for node, parent in parents.items():
            others = [child for child in self._tree.children(parent) if child != node]
            if self._best_below[others].min() < score:
                yield Finding(self._steps[node][0], None, 0.0)

    @cached_property
    def _best_below(self) -> Floats:
        tree = self._tree
        best = np.where(tree.child_count == 0, self._scores, np.inf)
        for level in tree.levels[:0:-1]:
            np.minimum.at(best, tree.parent[level], best[level].copy())
        return best

    def _just_passing(self, passes: Flags) -> Floats:
        """Each leaf's share of the rows that just pass or, if none does, of the best rows."""
        tree, is_leaf = self._tree, self._tree.child_count == 0
        any_pass = bool((is_leaf & passes).any())
        leaves = np.flatnonzero(is_leaf & passes if any_pass else is_leaf)
        distances = self._scores[leaves] * (-1 if any_pass else 1)
        order = np.argsort(distances, kind="stable")
        held = np.cumsum(tree.samples[leaves[order]])
        last = order[min(held.searchsorted(_JUST_PASSING * held[-1], "right"), len(order) - 1)]
        shares = np.zeros(len(tree))
        chosen = leaves[distances <= distances[last]]
        shares[chosen] = tree.weight[chosen] / tree.weight[chosen].sum()
        return shares
