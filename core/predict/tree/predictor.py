"""A single tree's score for one row, and how it came about. It needs no compiled code."""

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from whytree.core.arrays import Floats
from whytree.core.data.features import text_of, value_text
from whytree.core.model.adversity import Adversity
from whytree.core.model.answer import MOST_LISTED, Decision, Leaf, Step
from whytree.core.model.model import Model
from whytree.core.model.predictor import Effects, Rationale, Trace
from whytree.core.model.support import support
from whytree.core.model.tree import Tree
from whytree.core.notices import AttrDict, Notice
from whytree.core.predict.tree.effects import TreeEffects
from whytree.core.predict.tree.traversal import Traversal, mixtures

QUICK_NODES = 500  # that one row may visit

LeafWeights = Mapping[int, float]
Basis = int | tuple[int, LeafWeights]
"""The node where a row ended or, for a C4.5 blend, where it forked and what it reached."""


class TreePredictor:
    assembler = None

    def __init__(self, model: Model) -> None:
        self._schema, self._tree, self._values = model.schema, model.tree, model.values
        self._names = [text_of(label) for label in model.classes or ()]
        self._traversal = Traversal(model.schema, model.tree)
        self._grown = model.grown
        self._effects: TreeEffects | None = None
        self.locate = self._traversal.descend
        self.is_quick = (len(model.tree) if model.tree.blends else model.depth) <= QUICK_NODES

    def trace(self, values: Sequence[Any], warnings: list[Notice], node: int, rest: Any) -> Trace:
        path = self._traversal.path(values, node)
        if rest is None:
            return Trace(node, path)
        weights, cause = self.resolve(values, warnings, node, rest)
        basis = (node, weights) if weights else node
        return Trace(basis, [*path, rest], bool(cause), [_fallback(cause)] if cause else [])

    def resolve(
        self, values: Sequence[Any], warnings: list[Notice], node: int, unmatched: Step
    ) -> tuple[LeafWeights | None, Step | None]:
        """For a row with no matching branch: any nodes to blend, and any step that falls back."""
        if not self._tree.blends:
            return None, unmatched
        if unmatched["value"] is not None:
            return None, unmatched if self._is_new(unmatched) else None
        weights, steps = self._traversal.blend(values, node, warnings)
        return weights, next(filter(self._is_new, steps), None)

    def score(self, basis: Basis) -> Floats:
        return self._mix({basis: 1.0} if isinstance(basis, int) else basis[1])

    def explain(
        self, basis: Basis, picked: int, adverse: int | None, answer_at: Callable[[int], Decision]
    ) -> Rationale:
        node, weights = (basis, {basis: 1.0}) if isinstance(basis, int) else basis
        leaf = support(self._tree, node, self._names, picked)
        if isinstance(basis, int):
            return Rationale(leaf, self._against_majority(node, picked), {})
        return Rationale(leaf, [], self._blend(weights, answer_at))

    def effects(self, basis: Basis, adversity: Adversity) -> Effects:
        if self._effects is None:
            passes = adversity.passes(self._values) if adversity.ranks else None
            scores = self._values @ adversity.weights
            self._effects = TreeEffects(self._schema, self._tree, scores, passes)
        return self._effects.of({basis: 1.0} if isinstance(basis, int) else basis[1])

    def weighted_trees(self, weights: Floats) -> list[tuple[Tree, Floats]]:
        return [(self._grown, weights)]

    def paths(self, values: Sequence[Any]) -> list[list[Step]]:
        return [self.trace(values, [], *self.locate(values, [])).path]

    def _mix(self, weights: LeafWeights) -> Floats:
        mixed: Floats = mixtures(self._values, [weights])[0]
        return mixed

    def _is_new(self, step: Step) -> bool:
        """Whether training never saw this value in this feature, at any node."""
        feature, value = self._schema.feature(step["feature"]), step["value"]
        return not feature.has_missing if value is None else value not in feature.codes

    def _blend(self, weights: LeafWeights, answer_at: Callable[[int], Decision]) -> dict[str, Any]:
        """The heaviest leaves in the order of the tree, and the sum of any others."""
        heaviest = sorted(heapq.nlargest(MOST_LISTED, weights, key=weights.__getitem__))
        fields: dict[str, Any] = {"blend": []}
        for node in heaviest:
            own = answer_at(node)
            leaf = Leaf(own.leaf.to_dict(), weight=weights[node], prediction=own.prediction)
            fields["blend"].append(leaf)
        if others := {node: weight for node, weight in weights.items() if node not in heaviest}:
            weight = math.fsum(others.values())
            shares = dict(zip(self._names, (self._mix(others) / weight).tolist(), strict=False))
            fields["blend_rest"] = AttrDict(leaves=len(others), weight=weight, probabilities=shares)
        return fields

    def _against_majority(self, node: int, picked: int) -> list[Notice]:
        counts, shares = self._tree.counts[node], self._tree.value[node]
        if not self._names or counts[picked] >= counts.max():
            return []
        cause = "the row or class weights outweigh them"
        if shares[picked] < shares.max():
            cause = "they are few, so shrinkage leans on the larger groups above them"
        elif (raw := self._tree.raw_value[node])[picked] < raw.max():
            cause = "a monotone constraint keeps them in line with the groups beside them"
        majority = self._names[counts.argmax()]
        return [Notice("against_majority", f"Most rows here were {majority}, but {cause}.")]


def _fallback(step: Step) -> Notice:
    name, value = step["feature"], value_text(step["value"])
    message = f"No training row at node {step['node']} had {name} {value}: this is a fallback."
    return Notice("fallback", message, name)
