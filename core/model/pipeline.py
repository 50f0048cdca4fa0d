"""The decision pipeline for one row: inputs, predictor, policy, bounds, rules, reasons.

`core/predict/table.py` is the same pipeline for a table, and tests hold the two equal.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import orjson

from whytree.core.data.features import Label, text_of
from whytree.core.data.schema import Schema
from whytree.core.model.answer import (
    MOST_CACHED_STEPS,
    MOST_LISTED,
    SLOT,
    Decision,
    Leaf,
    Step,
    category_step,
    template_of,
)
from whytree.core.model.bounds import Bound, exceeded
from whytree.core.model.policy import Policy
from whytree.core.model.predictor import Assembler, Predictor
from whytree.core.model.reasons import Candidates, Reasons
from whytree.core.model.rules.rulebook import Rulebook
from whytree.core.notices import Notice

_MOST_FRAMES = 4096
_Template = tuple[bytes, list[int], list[tuple[int, Step]], Candidates | None, Decision]


class Pipeline:
    def __init__(
        self,
        schema: Schema,
        classes: Sequence[Label] | None,
        predictor: Predictor,
        policy: Policy,
        bounds: Sequence[Bound],
        rulebook: Rulebook | None,
        reasons: Reasons | None,
    ) -> None:
        self._rulebook, self._reasons = rulebook, reasons
        self.read = rulebook.read if rulebook else schema.read
        """A row's clean values in the order of `Model.inputs`, and warnings about its keys."""
        self._bounds = bounds
        self._limits = [(bound.position, bound.low, bound.high) for bound in bounds]
        self._schema, self._classes, self._policy = schema, classes, policy
        self._predictor, self._locate = predictor, predictor.locate
        self._adverse = 0 if policy.adverse_direction else policy.adverse_position(classes)
        self._node_answers: dict[int, Decision] = {}
        self._node_candidates: dict[int, Candidates | None] = {}
        self._templates: dict[int, _Template] = {}
        self._assembler, self._input_names = predictor.assembler, frozenset(schema.input_names)
        self._frames: dict[Hashable, tuple[bytes, Decision]] = {}

    def decide(self, row: Mapping[str, Any]) -> Decision:
        return self._decide(row, *self.read(row))

    def _decide(
        self, row: Mapping[str, Any], inputs: list[Any], warnings: list[Notice]
    ) -> Decision:
        values = self._rulebook.for_model(inputs) if self._rulebook else inputs
        answer = self._answer(row, values, warnings, *self._locate(values, warnings))
        if not self._is_plausible(values):
            answer = self._implausible(answer, values)
        if self._rulebook and self._rulebook.concerns(inputs):
            self._rulebook.apply(answer, inputs)
            answer["warnings"] = _condensed(answer["warnings"])
        return self._settled(answer, inputs)

    def decide_json(self, row: Mapping[str, Any]) -> tuple[bytes, Mapping[str, Any]]:
        """The answer as JSON, and a shared answer whose decision, leaf and fallback are the same.

        Most answers from one leaf differ only in their values, so the rest is serialised once.
        """
        values, warnings = self.read(row)
        if self._rulebook:
            if self._rulebook.concerns(values):
                answer = self._decide(row, values, warnings)
                return orjson.dumps(answer), answer
            del values[self._rulebook.own_places]
        is_plausible = self._is_plausible(values)
        is_usual = is_plausible and not warnings
        if (
            self._assembler
            and is_usual
            and (whole := self._assembled(self._assembler, row, values))
        ):
            return whole
        node, rest = self._locate(values, warnings)
        if is_plausible and rest is None and not warnings:
            template = self._templates.get(node) or self._template(node)
            text, positions, long_steps, candidates, answer = template
            if long_steps:
                values += [
                    None if values[at] is None else category_step(step, values[at])
                    for at, step in long_steps
                ]
            asked = [orjson.dumps(values[at]) for at in positions]
            if b"null" not in asked:
                if candidates:
                    asked.append(orjson.dumps(candidates.reasons(values)))
                return text % tuple(asked), answer
            del values[len(self._schema.features) :]
        answer = self._answer(row, values, warnings, node, rest)
        if not is_plausible:
            answer = self._implausible(answer, values)
        return orjson.dumps(self._settled(answer, values)), answer

    def _assembled(
        self, assembler: Assembler, row: Mapping[str, Any], values: list[Any]
    ) -> tuple[bytes, Decision] | None:
        """The rows with one score share a frame, with slots for their reasons and their parts."""
        if None in values and not row.keys() >= self._input_names:  # that may bring a warning
            return None
        if not (located := assembler.locate(values)):
            return None
        score, basis = located
        if not (frame := self._frames.get(score)):
            if len(self._frames) >= _MOST_FRAMES:
                self._frames.clear()
            answer = self._apply_policy(basis)
            frame = self._frames[score] = template_of({**answer, "reasons": SLOT}), answer
        text, answer = frame
        candidates = self._candidates(basis, answer["decision"])
        reasons = orjson.dumps(candidates.reasons(values)) if candidates else b"[]"
        return text % (reasons, assembler.fill(basis, values, answer)), answer

    def _settled(self, answer: Decision, inputs: list[Any]) -> Decision:
        """Where a fallback or a rule took the score's place, it does so in the reasons too."""
        if self._reasons and (answer["fallback"] or answer["rule"]):
            schema = self._rulebook.inputs if self._rulebook else self._schema
            answer["reasons"] = self._reasons.in_place_of_score(answer, schema, inputs)
        return answer

    def _is_plausible(self, values: list[Any]) -> bool:
        """`not exceeded(...)`, in the form that costs least."""
        for position, low, high in self._limits:
            value = values[position]
            if value is not None and (value < low or value > high):
                return False
        return True

    def _implausible(self, answer: Decision, values: list[Any]) -> Decision:
        """Make the answer a fallback. Its new warnings replace milder ones on the same values."""
        beyond = exceeded(self._bounds, values)
        milder = {("out_of_range", bound.feature) for bound in beyond}
        warnings = _condensed([bound.notice(values[bound.position]) for bound in beyond])
        warnings += [each for each in answer.warnings if (each.code, each.feature) not in milder]
        answer.update(decision=self._policy.on_fallback, fallback=True, warnings=warnings)
        answer["reasons"] = []
        return answer

    def _template(self, node: int) -> _Template:
        """A leaf's answer as JSON with a slot for each value, and the positions of those values.

        A step on a long list of categories is a slot as a whole. Those go after the row's values.
        The reasons are the last slot.
        """
        width = len(self._schema.features)
        answer = self._answer({}, [SLOT] * width, [], node, None, with_reasons=False)
        positions: list[int] = []
        long_steps: list[tuple[int, Step]] = []
        for at, step in enumerate(self._predictor.trace([None] * width, [], node, None).path):
            position = self._schema.positions[step["feature"]]
            positions.append(width + len(long_steps) if "others" in step else position)
            if "others" in step:
                answer["path"][at] = SLOT
                long_steps.append((position, step))
        candidates = self._candidates(node, answer["decision"])
        slotted = {**answer, "reasons": SLOT} if candidates else answer
        text = template_of(slotted)
        template = text, positions, long_steps, candidates, answer
        if len(positions) <= MOST_CACHED_STEPS:
            self._templates[node] = template
        return template

    def _answer(
        self,
        row: Mapping[str, Any],
        values: list[Any],
        notices: list[Notice],
        node: int,
        rest: Any,
        with_reasons: bool = True,
    ) -> Decision:
        """The parts that depend on the row itself, around a copy of those that may be shared."""
        basis, path, fallback, later, asked = self._predictor.trace(values, notices, node, rest)
        shared = self._answer_at(basis) if type(basis) is int else self._apply_policy(basis)
        answer = Decision(shared, path=path, reasons=[], warnings=notices)
        if leaf := shared["leaf"]:
            leaf = answer["leaf"] = Leaf(leaf)
            if probabilities := shared["probabilities"]:
                answer["probabilities"] = probabilities.copy()
                leaf["counts"] = leaf["counts"].copy()
                leaf["observed_interval"] = leaf["observed_interval"].copy()
        if fallback:
            answer.update(decision=self._policy.on_fallback, fallback=True)
        elif with_reasons and (candidates := self._candidates(basis, shared["decision"])):
            answer["reasons"] = candidates.reasons(values)
        for notice in shared["warnings"]:
            notices.append(Notice(**notice))
        if None in values:
            row = self._schema.flat(row)
            notices += [
                Notice("absent_feature", f"{name} was not sent, and counted as missing.", name)
                for name in self._schema.inputs_behind([*asked, *[s["feature"] for s in path]])
                if name not in row
            ]
        notices += later
        if len(notices) > 1:
            answer["warnings"] = _condensed(notices)
        return answer

    def _answer_at(self, node: int) -> Decision:
        if (answer := self._node_answers.get(node)) is None:
            answer = self._node_answers[node] = self._apply_policy(node)
        return answer

    def _apply_policy(self, basis: Any) -> Decision:
        """From a score to a prediction and a decision."""
        classes, score = self._classes, self._predictor.score(basis)
        (picked,), (tied,) = (
            self._policy.pick_classes(score[None], classes) if classes else ([0], [False])
        )
        adverse = (
            int(picked) if picked in self._policy.adverse_positions(classes) else self._adverse
        )
        found = self._predictor.explain(basis, int(picked), adverse, self._answer_at)
        shares = zip(map(text_of, classes or ()), score.tolist(), strict=False)
        return Decision(
            prediction=classes[picked] if classes else float(score[0]),
            probabilities=dict(shares) or None,
            decision=self._policy.pick_decisions(score[None], classes)[0],
            rule=None,
            path=[],
            leaf=found.leaf,
            fallback=False,
            reasons=[],
            warnings=[self._tie(picked), *found.warnings] if tied else found.warnings,
            **found.fields,
        )

    def _candidates(self, basis: Any, decision: str | None) -> Candidates | None:
        """What a score's reasons are chosen from, if its decision needs any."""
        if type(basis) is int and basis in self._node_candidates:
            return self._node_candidates[basis]
        candidates = None
        if (reasons := self._reasons) and reasons.adversity.rank(decision):
            effects = self._predictor.effects(basis, reasons.adversity)
            candidates = Candidates(reasons, effects)
        if type(basis) is int:
            self._node_candidates[basis] = candidates
        return candidates

    def _tie(self, picked: int) -> Notice:
        winner, adverse = text_of((self._classes or ())[picked]), self._policy.adverse_names
        rule = "comes first in sorted order"
        if [winner] == adverse:
            rule = "is the adverse class"
        elif self._policy.class_order or winner in adverse:
            rule = "is the more adverse"
        return Notice("tie", f"Classes are equally likely here. {winner} {rule}, and wins.")


def _condensed(warnings: list[Notice]) -> list[Notice]:
    """Each warning once, and at most `MOST_LISTED` with one code."""
    counts: Counter[str] = Counter()
    kept = []
    for (code, _), warning in {(item["code"], item["feature"]): item for item in warnings}.items():
        counts[code] += 1
        if counts[code] <= MOST_LISTED:
            kept.append(warning)
    return kept + [
        Notice(code, f"There are {count - MOST_LISTED:,} more warnings of {code}.")
        for code, count in counts.items()
        if count > MOST_LISTED
    ]
