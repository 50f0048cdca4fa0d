"""From where a walk ended to a whole answer: prediction, decision, reasons and warnings."""

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from whytree.core.arrays import Floats
from whytree.core.data.features import Label, text_of, value_text
from whytree.core.data.schema import Schema
from whytree.core.explain.reasons import rank_reasons
from whytree.core.model.answer import (
    MOST_LISTED,
    Decision,
    Leaf,
    Notice,
    Reason,
    Record,
    Step,
    condensed,
)
from whytree.core.model.policy import Policy
from whytree.core.model.support import support
from whytree.core.model.tree import Tree
from whytree.core.predict.tree.traversal import Prepared, Walker, list_step, mixtures, shallow_nodes

_GAP = orjson.Fragment(b"\0")  # JSON never holds a NUL


class Verdict(NamedTuple):
    """The part of an answer that depends only on where the walk ended."""

    prediction: Label
    probabilities: dict[str, float] | None
    decision: str | None
    leaf: Leaf
    reasons: list[Reason]
    warnings: list[Notice]


class Decider:
    def __init__(
        self,
        schema: Schema,
        classes: Sequence[Label] | None,
        tree: Tree,
        values: Floats,
        policy: Policy,
    ) -> None:
        self.schema, self.classes, self.tree = schema, classes, tree
        self.values, self.policy = values, policy
        self.walker = Walker(schema, tree)
        self.verdicts = Prepared(self._own_verdict)
        self._forms = Prepared(self._form, shallow_nodes(tree))
        self._class_names = [text_of(label) for label in classes or ()]

    def decide(self, row: Mapping[str, Any]) -> Decision:
        values, warnings = self.schema.read(row)
        return self._answer(row, values, warnings, *self.walker.walk(values, warnings))

    def decide_json(self, row: Mapping[str, Any]) -> tuple[bytes, Mapping[str, Any]]:
        """The answer as JSON, and a shared answer whose decision, leaf and fallback are the same.

        Most answers from one leaf differ only in their values, so the rest is serialised once.
        """
        values, warnings = self.schema.read(row)
        node, dead_end = self.walker.walk(values, warnings)
        if not (dead_end or warnings):
            form, positions, long_steps, answer = self._forms[node]
            if long_steps:
                values += [
                    None if values[at] is None else list_step(step, values[at])
                    for at, step in long_steps
                ]
            asked = tuple([orjson.dumps(values[at]) for at in positions])
            if b"null" not in asked:
                return form % asked, answer
            del values[len(self.schema.features) :]
        answer = self._answer(row, values, warnings, node, dead_end)
        return orjson.dumps(answer), answer

    def _form(self, node: int) -> tuple[bytes, list[int], list[tuple[int, Step]], Decision]:
        """A leaf's answer as JSON with a gap for each value, and where to find those values.

        A step on a long list of categories is a gap as a whole. Those go after the row's values.
        """
        gaps = [_GAP] * len(self.schema.features)
        answer = self._answer({}, gaps, [], node, None)
        positions: list[int] = []
        long_steps: list[tuple[int, Step]] = []
        for at, (position, step, _) in enumerate(self.walker.routes[node]):
            positions.append(len(gaps) + len(long_steps) if "others" in step else position)
            if "others" in step:
                answer["path"][at] = _GAP
                long_steps.append((position, step))
        form = orjson.dumps(answer).replace(b"%", b"%%").replace(b"\0", b"%b")
        return form, positions, long_steps, answer

    def _answer(
        self,
        row: Mapping[str, Any],
        values: Sequence[Any],
        warnings: list[Notice],
        node: int,
        dead_end: Step | None,
    ) -> Decision:
        path, endings, unknown = self.walker.path(values, node), None, None
        if dead_end:
            path.append(dead_end)
            endings, unknown = self.settle(values, node, dead_end, warnings)
        verdict = self._verdict(node, endings) if endings else self.verdicts[node]

        # Verdicts are shared between answers, so each answer gets copies.
        prediction, probabilities, decision, leaf, reasons, remarks = verdict
        leaf = Leaf(leaf)
        if probabilities:
            probabilities = probabilities.copy()
            leaf["counts"] = leaf["counts"].copy()
            leaf["observed_interval"] = leaf["observed_interval"].copy()
        if remarks:
            warnings += map(Notice, remarks)
        if None in values:
            warnings += absence_warnings(row, [step["feature"] for step in path])
        if unknown:
            decision = self.policy.on_fallback
            warnings.append(_fallback(unknown))
        if len(warnings) > 1:
            warnings = condensed(warnings)
        answer = Decision(
            prediction=prediction,
            probabilities=probabilities,
            decision=decision,
            path=path,
            leaf=leaf,
            fallback=unknown is not None,
            reasons=[self._marked(reason, values) for reason in reasons] if reasons else [],
            warnings=warnings,
        )
        if endings:
            answer.update(self._blend(endings))
        return answer

    def settle(
        self, values: Sequence[Any], node: int, dead_end: Step, warnings: list[Notice]
    ) -> tuple[dict[int, float] | None, Step | None]:
        """For a walk that found no branch: the nodes to blend, and the step that falls back."""
        if not self.tree.blends:
            return None, dead_end
        if dead_end["value"] is not None:
            return None, dead_end if self._is_new(dead_end) else None
        endings, dead_ends = self.walker.blend(values, node, warnings)
        return endings, next(filter(self._is_new, dead_ends), None)

    def mix(self, endings: Mapping[int, float]) -> Floats:
        """The probabilities or value of an answer that ended at these nodes."""
        return np.asarray(mixtures(self.values, [endings])[0])

    def _is_new(self, dead_end: Step) -> bool:
        """Whether training never saw this value in this feature, at any node."""
        feature = self.schema.features[self.schema.positions[dead_end["feature"]]]
        value = dead_end["value"]
        return not feature.has_missing if value is None else value not in feature.codes

    def _verdict(self, node: int, endings: Mapping[int, float]) -> Verdict:
        value = self.mix(endings)
        decision = self.policy.pick_decisions(value[None], self.classes)[0]
        risk = self._risk()
        reasons = []
        if risk is not None:
            reasons = rank_reasons(self.schema, self.tree, self.policy, risk, endings)
        if self.classes is None:
            leaf = support(self.tree, node, (), 0)
            return Verdict(float(value[0]), None, decision, leaf, reasons, [])

        (picked,), (tied,) = self.policy.pick_classes(value[None], self.classes)
        warnings = [tie_warning(self.policy, self.classes, picked)] if tied else []
        if node in endings and self.tree.counts[node, picked] < self.tree.counts[node].max():
            warnings.append(self._against_majority(node, picked))
        probabilities = dict(zip(self._class_names, value.tolist(), strict=True))
        leaf = support(self.tree, node, self._class_names, picked)
        return Verdict(self.classes[picked], probabilities, decision, leaf, reasons, warnings)

    def _own_verdict(self, node: int) -> Verdict:
        return self._verdict(node, {node: 1.0})

    def _risk(self) -> Floats | None:
        """How adverse each node is, if the policy says what adverse means."""
        if (adverse := self.policy.adverse_position(self.classes)) is not None:
            return self.values[:, adverse]
        if direction := self.policy.adverse_direction:
            return self.values[:, 0] if direction == "high" else -self.values[:, 0]
        return None

    def _marked(self, reason: Reason, values: Sequence[Any]) -> Reason:
        return Reason(reason, missing=values[self.schema.positions[reason["feature"]]] is None)

    def _blend(self, endings: Mapping[int, float]) -> dict[str, Any]:
        """The heaviest endings in the order of the tree, and the sum of any others."""
        heaviest = sorted(heapq.nlargest(MOST_LISTED, endings, key=endings.__getitem__))
        parts: dict[str, Any] = {"blend": [self._share(end, endings[end]) for end in heaviest]}
        if others := {end: weight for end, weight in endings.items() if end not in heaviest}:
            weight = math.fsum(others.values())
            shares = zip(self._class_names, (self.mix(others) / weight).tolist(), strict=False)
            parts["blend_rest"] = Record(
                leaves=len(others), weight=weight, probabilities=dict(shares)
            )
        return parts

    def _share(self, node: int, weight: float) -> Leaf:
        verdict = self.verdicts[node]
        return Leaf(verdict.leaf.to_dict(), weight=weight, prediction=verdict.prediction)

    def _against_majority(self, node: int, picked: int) -> Notice:
        majority = self._class_names[self.tree.counts[node].argmax()]
        if self.tree.value[node, picked] < self.tree.value[node].max():
            cause = "they are few, so shrinkage leans on the larger groups above them"
        else:
            cause = "the row or class weights outweigh them"
        return Notice.of("against_majority", None, f"Most rows here were {majority}, but {cause}.")


def tie_warning(policy: Policy, classes: Sequence[Label], picked: int) -> Notice:
    is_adverse = picked == policy.adverse_position(classes)
    rule = "is the adverse class" if is_adverse else "comes first in sorted order"
    message = f"Classes are equally likely here. {text_of(classes[picked])} {rule}, and wins."
    return Notice.of("tie", None, message)


def absence_warnings(row: Mapping[str, Any], used: list[str]) -> list[Notice]:
    absent = dict.fromkeys(name for name in used if name not in row)
    return [
        Notice.of("absent_feature", name, f"{name} was not sent, and counted as missing.")
        for name in absent
    ]


def _fallback(dead_end: Step) -> Notice:
    name, value = dead_end["feature"], dead_end["value"]
    what = value_text(value)
    message = f"No training row at node {dead_end['node']} had {name} {what}: this is a fallback."
    return Notice.of("fallback", name, message)
