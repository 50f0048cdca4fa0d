"""A scorecard's answer for one row: its points, item by item. It needs no compiled code."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.data.features import text_of, value_text
from whytree.core.model.adversity import Adversity
from whytree.core.model.answer import SLOT, Item, Points, Step
from whytree.core.model.bins import Bins
from whytree.core.model.card_tables import grouped
from whytree.core.model.model import Model
from whytree.core.model.predictor import Effects, Rationale, Trace
from whytree.core.model.scorecard import UnitScale
from whytree.core.model.tree import Tree
from whytree.core.notices import Notice
from whytree.core.predict.scorecard.assembler import Basis, CardAssembler
from whytree.core.predict.scorecard.effects import CardEffects
from whytree.core.predict.tree.traversal import Traversal

Ends = list[tuple[int, Step | None]]
"""For each tree: the node where a row ended and, if no branch matched, the step that says so."""


class ScorecardPredictor:
    is_quick = True

    def __init__(self, model: Model) -> None:
        card = model.scorecard
        self._trees, self._base, self._tables = card.trees, card.base, grouped(card.trees)
        self._scale, self._names = card.scale, [text_of(label) for label in model.classes or ()]
        self._traversals = [Traversal(model.schema, tree) for tree in card.trees]
        self._bins, self._unit = Bins(model.schema, card.trees), card.unit
        self._effects: CardEffects | None = None
        self.assembler = CardAssembler(model, self._bins, self._traversals)

    def locate(self, values: Sequence[Any], warnings: list[Notice]) -> tuple[int, Ends]:
        return 0, [traversal.descend(values, warnings) for traversal in self._traversals]

    def trace(self, values: Sequence[Any], warnings: list[Notice], node: int, rest: Ends) -> Trace:
        nodes, paths = [node for node, _ in rest], self._paths(values, rest)
        items = [tree.points[node] for tree, node in zip(self._bins.trees, nodes, strict=True)]
        totals = tuple(map(sum, zip(self._base, *items, strict=True)))
        causes = [_fallback(step) for _, step in rest if step]
        asked = [step["feature"] for path in paths for step in path]
        basis = Basis(totals, self._bins.turns(values), nodes, paths)
        return Trace(basis, [], bool(causes), causes, asked)

    def score(self, basis: Basis) -> Floats:
        return np.asarray(self._scale.values(np.array([basis.totals], float))[0])

    def explain(self, basis: Basis, picked: int, adverse: int | None, answer_at: Any) -> Rationale:
        """Of several classes, it shows the points of the adverse one, or else the predicted one."""
        shown = 0 if len(self._base) == 1 else picked if adverse is None else adverse
        points = Points(base=self._base[shown], total=basis.totals[shown], items=SLOT)
        if basis.paths is not None:
            points["items"] = [
                Item(tree=at, points=self._bins.trees[at].points[node][shown], path=path)
                for at, (node, path) in enumerate(zip(basis.nodes, basis.paths, strict=True))
            ]
        points["tables"] = [group.copy() for group in self._tables]
        if isinstance(self._scale, UnitScale):
            points["unit"] = self._scale.unit
        elif self._scale.of_class is not None:
            points["of_class"] = self._names[self._scale.of_class]
        else:
            points["of_class"] = self._names[shown]
            points["totals"] = dict(zip(self._names, basis.totals, strict=True))
        return Rationale(None, [], {"points": points})

    def effects(self, basis: Basis, adversity: Adversity) -> Effects:
        if self._effects is None:
            weights = self._scale.per_point(adversity.weights)
            self._effects = CardEffects(self._bins, weights, self._unit or 1.0)
        return self._effects.of(basis.turns)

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
