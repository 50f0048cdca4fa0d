"""An ensemble's answers: probabilities or a value, and each feature's contribution to them."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.data.encoding import EncodedTable, constant_columns
from whytree.core.data.features import UNSEEN, text_of, value_text
from whytree.core.kernels.predict.screening import Screen, flag_rows
from whytree.core.model.adversity import Adversity
from whytree.core.model.answer import Step
from whytree.core.model.ensemble import Ensemble, probabilities_from
from whytree.core.model.model import Model
from whytree.core.model.predictor import Effects, Rationale, TableScores, Trace
from whytree.core.model.tree import Tree, asked_features
from whytree.core.notices import AttrDict, Notice
from whytree.core.predict.ensembles.effects import EnsembleEffects
from whytree.core.predict.ensembles.packed_trees import PackedTrees
from whytree.core.predict.tree.traversal import Traversal, out_of_range, rare_category
from whytree.core.thread_pool import ThreadPool

_ONLY_ROW = np.zeros(1, np.int32)
_MOST_CONTRIBUTIONS = 100


class _Basis(NamedTuple):
    values: Sequence[Any]
    codes: Floats
    scores: Floats
    """[1, output] raw scores."""
    shapley: dict[int, Floats]
    """By output, as they are worked out."""


class EnsemblePredictor:
    is_quick, assembler = False, None

    def __init__(self, model: Model) -> None:
        assert isinstance(model.learned, Ensemble)
        self._schema, self._classes, self._trees = model.schema, model.classes, model.trees
        self._asked, self._used = model.used_features, asked_features(model.trees)
        self._in_log_odds = model.classes is not None and model.learned.kind == "boosting"
        self.packed = PackedTrees(model.learned)
        self._effects: EnsembleEffects | None = None

    def locate(self, values: Sequence[Any], warnings: list[Notice]) -> tuple[int, _Basis]:
        features = self._schema.features
        codes = np.array([f.encode(value) for f, value in zip(features, values, strict=True)])
        return 0, _Basis(values, codes, self.packed.scores(constant_columns(codes), _ONLY_ROW), {})

    def trace(self, values: Sequence[Any], warnings: list[Notice], node: int, rest: Any) -> Trace:
        """Warns of values that training never saw. Some of them are fallbacks."""
        found, codes, unseen = [], rest.codes, self._unseen_codes
        for at in self._used:
            feature, value = self._schema.features[at], values[at]
            if value is not None and (known := feature.training_range):
                if not known[0] <= codes[at] <= known[1]:
                    found.append(out_of_range(feature, value, *map(feature.decode, known)))
            elif feature.has_pool and codes[at] == feature.unknown_code:
                found.append(rare_category(feature, value))
            elif (value is None and not feature.has_missing) or codes[at] in unseen.get(at, ()):
                message = f"No tree saw {feature.name} {value_text(value)}: this is a fallback."
                found.append(Notice("fallback", message, feature.name))
        return Trace(
            rest, [], any(each["code"] == "fallback" for each in found), found, self._asked
        )

    def score(self, basis: _Basis) -> Floats:
        return np.asarray(self.values_from(basis.scores)[0])

    def explain(self, basis: _Basis, picked: int, adverse: int | None, answer_at: Any) -> Rationale:
        """Shapley values for the adverse class, or else for the predicted one."""
        output = explained = picked if adverse is None else adverse
        sign = 1.0
        if self._in_log_odds and basis.scores.size == 1:  # two classes share the second's log odds
            output, sign = 0, 1.0 if explained else -1.0
        shapley = (sign * self._shapley(basis, output)).tolist()
        base, score = sign * float(self.packed.base[output]), sign * float(basis.scores[0, output])
        values = dict(zip(self._schema.positions, basis.values, strict=True))
        ranked = sorted(self._used, key=lambda at: -abs(shapley[at]))
        by_feature = {self._schema.features[at].name: shapley[at] for at in ranked}
        items = [AttrDict(feature=f, value=values[f], effect=e) for f, e in by_feature.items()]
        contributions = AttrDict(
            scale="log_odds" if self._in_log_odds else "probability" if self._classes else "value",
            of_class=text_of(self._classes[explained]) if self._classes else None,
            base=base,
            score=score,
            features=items[:_MOST_CONTRIBUTIONS],
        )
        if others := [item["effect"] for item in items[_MOST_CONTRIBUTIONS:]]:
            contributions["rest"] = AttrDict(features=len(others), effect=math.fsum(others))
        return Rationale(None, [], {"contributions": contributions})

    def effects(self, basis: _Basis, adversity: Adversity) -> Effects:
        if self._effects is None:
            ensemble = self._schema, self._trees, self.packed, self._in_log_odds
            self._effects = EnsembleEffects(*ensemble, adversity, self._raw(adversity.weights))
        return self._effects.of(basis.codes, basis.scores[0], partial(self._shapley, basis))

    def weighted_trees(self, weights: Floats) -> list[tuple[Tree, Floats]]:
        raw = self._raw(weights)
        if not self._in_log_odds:
            return [(tree, raw) for tree in self._trees]
        return [(tree, raw[[at % len(raw)]]) for at, tree in enumerate(self._trees)]

    def _raw(self, weights: Floats) -> Floats:
        """How adverse each raw score is. Log odds count only against each other."""
        if not self._in_log_odds:
            return weights
        return np.diff(weights) if len(weights) == 2 else weights - weights.mean()

    def _shapley(self, basis: _Basis, output: int) -> Floats:
        if output not in basis.shapley:
            basis.shapley[output] = self.packed.effects(basis.codes, output)
        return basis.shapley[output]

    def paths(self, values: Sequence[Any]) -> list[list[Step]]:
        """After a step with no matching branch, a path goes on down the heavier one."""
        paths = []
        for tree, traversal in zip(self._trees, self._traversals, strict=True):
            unmatched = {}
            node, step = traversal.descend(values, [])
            while step:
                unmatched[node] = step
                heavier = int(tree.first_child[node] + tree.heavier_branch[node])
                node, step = traversal.descend(values, [], heavier)
            paths.append([unmatched.get(each.node, each) for each in traversal.path(values, node)])
        return paths

    def values_from(self, scores: Floats) -> Floats:
        """[row, class] probabilities, or [row, 1] values."""
        return probabilities_from(scores) if self._in_log_odds else scores

    def unknown_values(self, position: int, codes: Floats) -> Flags:
        """Which of a feature's codes make a fallback: those that training never saw."""
        feature = self._schema.features[position]
        unknown = np.zeros(len(codes), bool)
        if position in self._used and not feature.has_missing:
            unknown |= np.isnan(codes)
        for code in self._unseen_codes.get(position, ()):
            unknown |= codes == code
        return unknown

    @cached_property
    def _unseen_codes(self) -> dict[int, list[float]]:
        """The codes that training never saw, for each used feature that has categories.

        A boolean lists both false and true even if training held only one of them and blanks, as
        a tick box does. Which it saw is read from the trees' routes.
        """
        trees, features = self._trees, self._schema.features
        asked = np.concatenate([tree.feature.repeat(tree.route_count) for tree in trees])
        routed = np.concatenate([tree.route_category for tree in trees])
        return {
            at: np.setdiff1d([UNSEEN, 0, 1], routed[asked == at]).tolist()
            if features[at].kind == "boolean"
            else [UNSEEN]
            for at in self._used
            if not features[at].is_ordered
        }

    @cached_property
    def _traversals(self) -> list[Traversal]:
        return [Traversal(self._schema, tree) for tree in self._trees]


def score_table(
    model: Model, table: EncodedTable, rows: Ints, pool: ThreadPool, screen: Screen | None
) -> TableScores:
    """Each row has an entry of its own."""
    if screen:
        flag_rows(screen, 0, table.rows)
    predictor = cast(EnsemblePredictor, model.predictor)
    parts = pool.map_rows(
        lambda start, stop: predictor.packed.scores(table.addresses, rows[start:stop]),
        len(rows),
        8 * len(model.trees),
    )
    values, falls_back = predictor.values_from(np.concatenate(parts)), np.zeros(len(rows), bool)
    for position, column in enumerate(table.columns):
        falls_back |= predictor.unknown_values(position, column)[rows]
    entries = np.arange(len(rows), dtype=np.int32)
    return TableScores(entries, values, falls_back, int(falls_back.sum()))
