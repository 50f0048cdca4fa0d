"""An ensemble's answers: probabilities or a value, and each feature's contribution to them."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import orjson

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.data.features import UNSEEN, Label, text_of, value_text
from whytree.core.data.schema import Schema
from whytree.core.explain.reasons import largest_reasons
from whytree.core.model.answer import Decision, Notice, Reason, Record, Step, condensed
from whytree.core.model.ensemble import Ensemble, probabilities_from
from whytree.core.model.policy import ROUNDING, Policy
from whytree.core.model.tree import asked_features
from whytree.core.predict.ensembles.packed_trees import Packed
from whytree.core.predict.pipeline import absence_warnings, tie_warning
from whytree.core.predict.tree.traversal import Walker, warn_of_range

_ONLY_ROW = np.zeros(1, np.int32)
_MOST_CONTRIBUTIONS = 100


class EnsembleDecider:
    def __init__(
        self, schema: Schema, classes: Sequence[Label] | None, ensemble: Ensemble, policy: Policy
    ) -> None:
        self.schema, self.classes, self.ensemble, self.policy = schema, classes, ensemble, policy
        self._packed = Packed(ensemble)
        self._used = asked_features(ensemble.trees)
        self._in_log_odds = classes is not None and ensemble.kind == "boosting"

    def decide(self, row: Mapping[str, Any]) -> Decision:
        values, warnings = self.schema.read(row)
        features = self.schema.features
        codes = np.array([f.encode(value) for f, value in zip(features, values, strict=True)])
        # The kernels read a column as (address, stride). Here each is one cell of `codes`.
        columns = np.array([(codes[at:].ctypes.data, 0) for at in range(len(codes))], np.int64)
        scores = self.scores(columns.reshape(-1, 2), _ONLY_ROW)
        answers = self.answers_from(scores)

        prediction, probabilities, explained = float(answers[0, 0]), None, 0
        if self.classes:
            (picked,), (tied,) = self.policy.pick_classes(answers, self.classes)
            warnings += [tie_warning(self.policy, self.classes, picked)] if tied else []
            probabilities = dict(zip(map(text_of, self.classes), answers[0].tolist(), strict=True))
            adverse = self.policy.adverse_position(self.classes)
            explained = picked if adverse is None else adverse
        contributions = self._contributions(values, codes, scores[0], int(explained))
        warnings += absence_warnings(row, [features[at].name for at in self._used])
        unknown = self._check_values(values, codes, warnings)
        decision = self.policy.pick_decisions(answers, self.classes)[0]
        return Decision(
            prediction=self.classes[picked] if self.classes else prediction,
            probabilities=probabilities,
            decision=self.policy.on_fallback if unknown else decision,
            path=[],
            leaf=None,
            fallback=unknown,
            reasons=self._reasons(contributions),
            warnings=condensed(warnings) if len(warnings) > 1 else warnings,
            contributions=_largest(contributions),
        )

    def decide_json(self, row: Mapping[str, Any]) -> tuple[bytes, Mapping[str, Any]]:
        answer = self.decide(row)
        return orjson.dumps(answer), answer

    def paths(self, row: Mapping[str, Any]) -> list[list[Step]]:
        """Each tree's path. After a step that found no branch, it goes on down the heavier one."""
        values, _ = self.schema.read(row)
        paths = []
        for tree, walker in zip(self.ensemble.trees, self._walkers, strict=True):
            dead_ends = {}
            node, dead_end = walker.walk(values, [])
            while dead_end:
                dead_ends[node] = dead_end
                heavier = int(tree.first_child[node] + tree.heavier_branch[node])
                node, dead_end = walker.walk(values, [], heavier)
            paths.append([dead_ends.get(step.node, step) for step in walker.path(values, node)])
        return paths

    def scores(self, columns: Ints, rows: Ints) -> Floats:
        return self._packed.scores(columns, rows)

    def answers_from(self, scores: Floats) -> Floats:
        """[row, class] probabilities, or [row, 1] values."""
        return probabilities_from(scores) if self._in_log_odds else scores

    def unknown_values(self, position: int, codes: Floats) -> Flags:
        """Which of a feature's codes make a fallback: those that training never saw."""
        feature = self.schema.features[position]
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
        trees, features = self.ensemble.trees, self.schema.features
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
    def _walkers(self) -> list[Walker]:
        return [Walker(self.schema, tree) for tree in self.ensemble.trees]

    def _contributions(
        self, values: Sequence[Any], codes: Floats, scores: Floats, explained: int
    ) -> Record:
        # Two classes share one score, the log odds of the second.
        output, sign = explained, 1.0
        if self._in_log_odds and len(scores) == 1:
            output, sign = 0, 1.0 if explained else -1.0
        effects = (sign * self._packed.effects(codes, output)).tolist()
        ranked = sorted(self._used, key=lambda at: -abs(effects[at]))
        names = list(self.schema.positions)
        return Record(
            scale="log_odds" if self._in_log_odds else "probability" if self.classes else "value",
            of_class=text_of(self.classes[explained]) if self.classes else None,
            base=sign * float(self._packed.base[output]),
            score=sign * float(scores[output]),
            features=[
                Record(feature=names[at], value=values[at], effect=effects[at]) for at in ranked
            ],
        )

    def _check_values(self, values: Sequence[Any], codes: Floats, warnings: list[Notice]) -> bool:
        """Warn of values that training never saw, and say whether any makes a fallback."""
        falls_back, unseen = False, self._unseen_codes
        for at in self._used:
            feature, value = self.schema.features[at], values[at]
            if value is not None and feature.low is not None and feature.high is not None:
                if not feature.low <= codes[at] <= feature.high:
                    limits = feature.decode(feature.low), feature.decode(feature.high)
                    warn_of_range(feature, value, *limits, warnings)
            elif (value is None and not feature.has_missing) or codes[at] in unseen.get(at, ()):
                message = f"No tree saw {feature.name} {value_text(value)}: this is a fallback."
                warnings.append(Notice.of("fallback", feature.name, message))
                falls_back = True
        return falls_back

    def _reasons(self, contributions: Record) -> list[Reason]:
        if self.policy.adverse_class is None and not self.policy.adverse_direction:
            return []
        sign = -1.0 if self.policy.adverse_direction == "low" else 1.0
        noise = ROUNDING * max(abs(contributions.base), abs(contributions.score))
        effects = {item.feature: sign * item.effect for item in contributions.features}
        values = {item.feature: item.value for item in contributions.features}
        reasons = largest_reasons(
            effects, noise, self.policy, lambda name: f"{name} is {value_text(values[name])}"
        )
        return [Reason(reason, missing=values[reason.feature] is None) for reason in reasons]


def _largest(contributions: Record) -> Record:
    """The largest contributions, and the sum of any others."""
    features = contributions["features"]
    if not (others := features[_MOST_CONTRIBUTIONS:]):
        return contributions
    rest = Record(features=len(others), effect=math.fsum(item["effect"] for item in others))
    return Record(contributions, features=features[:_MOST_CONTRIBUTIONS], rest=rest)
