"""A scorecard's answer for one row: its points, item by item. It needs no compiled code."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.data.features import text_of, value_text
from whytree.core.model.adversity import Adversity
from whytree.core.model.answer import Item, Points, Step
from whytree.core.model.model import Model
from whytree.core.model.predictor import Effects, Rationale, Trace
from whytree.core.model.scorecard import UnitScale
from whytree.core.model.tree import Tree
from whytree.core.notices import Notice
from whytree.core.predict.scorecard.effects import CardEffects
from whytree.core.predict.tree.traversal import Traversal

Ends = list[tuple[int, Step | None]]
"""For each tree: the node where a row ended and, if no branch matched, the step that says so."""


class _Basis(NamedTuple):
    nodes: list[int]
    paths: list[list[Step]]
    totals: list[int]


class ScorecardPredictor:
    is_quick = True

    def __init__(self, model: Model) -> None:
        card = model.scorecard
        self._schema, self._trees, self._base = model.schema, card.trees, card.base
        self._scale, self._names = card.scale, [text_of(label) for label in model.classes or ()]
        self._traversals = [Traversal(model.schema, tree) for tree in card.trees]
        self._points = [tree.value.astype(np.int64).tolist() for tree in card.trees]
        self._effects: CardEffects | None = None

    def locate(self, values: Sequence[Any], warnings: list[Notice]) -> tuple[int, Ends]:
        return 0, [traversal.descend(values, warnings) for traversal in self._traversals]

    def trace(self, values: Sequence[Any], warnings: list[Notice], node: int, rest: Ends) -> Trace:
        nodes, paths = [node for node, _ in rest], self._paths(values, rest)
        items = [own[node] for own, node in zip(self._points, nodes, strict=True)]
        totals = list(map(sum, zip(self._base, *items, strict=True)))
        causes = [_fallback(step) for _, step in rest if step]
        asked = [step["feature"] for path in paths for step in path]
        return Trace(_Basis(nodes, paths, totals), [], bool(causes), causes, asked)

    def score(self, basis: _Basis) -> Floats:
        return np.asarray(self._scale.values(np.array([basis.totals], float))[0])

    def explain(self, basis: _Basis, picked: int, adverse: int | None, answer_at: Any) -> Rationale:
        """Of several classes, it shows the points of the adverse one, or else the predicted one."""
        shown = 0 if len(self._base) == 1 else picked if adverse is None else adverse
        items = [
            Item(tree=tree, points=self._points[tree][node][shown], path=path)
            for tree, (node, path) in enumerate(zip(basis.nodes, basis.paths, strict=True))
        ]
        points = Points(base=self._base[shown], total=basis.totals[shown], items=items)
        if isinstance(self._scale, UnitScale):
            points["unit"] = self._scale.unit
        elif self._scale.of_class is not None:
            points["of_class"] = self._names[self._scale.of_class]
        else:
            points["of_class"] = self._names[shown]
            points["totals"] = dict(zip(self._names, basis.totals, strict=True))
        return Rationale(None, [], {"points": points})

    def effects(self, basis: _Basis, adversity: Adversity) -> Effects:
        if self._effects is None:
            weights = self._scale.per_point(adversity.weights)
            self._effects = CardEffects(self._schema, self._trees, weights)
        return self._effects.of(basis.nodes)

    def weighted_trees(self, weights: Floats) -> list[tuple[Tree, Floats]]:
        return [(tree, self._scale.per_point(weights)) for tree in self._trees]

    def paths(self, values: Sequence[Any]) -> list[list[Step]]:
        return self._paths(values, self.locate(values, [])[1])

    def _paths(self, values: Sequence[Any], ends: Ends) -> list[list[Step]]:
        return [
            [*traversal.path(values, node), step] if step else traversal.path(values, node)
            for traversal, (node, step) in zip(self._traversals, ends, strict=True)
        ]


def _fallback(step: Step) -> Notice:
    name, value = step["feature"], value_text(step["value"])
    return Notice("fallback", f"No training row had {name} {value}: this is a fallback.", name)
