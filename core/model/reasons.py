"""The last stage of the pipeline: the reasons for a decision that is not the most favourable.

A predictor says what about a row made its score adverse. This chooses among those findings, and
words each as a fact about the row.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from whytree.core.data.features import Feature
from whytree.core.data.schema import Schema
from whytree.core.model.adversity import Adversity
from whytree.core.model.answer import MOST_REASONS, Decision, Direction, Reason
from whytree.core.model.conditions import brief_text, joined
from whytree.core.model.names import words_of
from whytree.core.model.policy import ReasonCode
from whytree.core.model.predictor import Effects, Finding
from whytree.core.model.trends import Side, Trend

_FALLBACKS = ("fallback", "out_of_bounds", "undecided_rule")  # the warnings that give the cause
_LEAST_SHARE = 0.05  # of the first reason's effect. A smaller one is no principal reason
NO_FACT = "No one detail was at fault, but the result as a whole fell short"
_SPELLED_SIDE = re.compile(
    r"\b((?P<high>too (high|large|big|long|great|many|much)|excessive)"
    r"|too (low|small|little|short|few)|insufficient)\b",
    re.IGNORECASE,
)


class Reasons:
    """Words the facts about a model's rows."""

    def __init__(self, schema: Schema, adversity: Adversity, trends: Mapping[str, Trend]) -> None:
        self.schema, self.adversity, self.trends = schema, adversity, trends

    def in_place_of_score(
        self, answer: Decision, inputs: Schema, values: Sequence[Any]
    ) -> list[Reason]:
        """For an answer that a rule decided, or that is a fallback. `values` follow `inputs`."""
        is_favourable = not self.adversity.rank(answer["decision"])
        if answer["rule"]:
            first, *others = answer["reasons"]
            adverse = (each for each in others if each.direction and "against_trend" not in each)
            told = [] if is_favourable else [each for each in adverse if each.text != first.text]
            return [first, *told]
        causes = {w.feature: w.code for w in answer.warnings if w.code in _FALLBACKS and w.feature}
        named = [] if is_favourable else list(causes.items())[:MOST_REASONS]
        return [self._unjudged(name, code, inputs, values) for name, code in named]

    def _unjudged(self, name: str, cause: str, inputs: Schema, values: Sequence[Any]) -> Reason:
        if (value := values[inputs.positions[name]]) is None:
            return self.missing(name, 0.0, values)
        direction: Direction = "category"
        text = f"{name} is {brief_text(value)}, which could not be assessed"
        if cause == "out_of_bounds":
            feature = inputs.feature(name)
            direction = "high" if feature.encode(value) > (feature.high or 0) else "low"
            text = f"{name} is {brief_text(value)}, which is outside the expected range"
        return _reason(name, None, text, 0.0, direction, value)

    def candidate(self, finding: Finding, effect: float) -> "_Candidate":
        name, direction = finding.feature, finding.direction
        feature = self.schema.feature(name)
        blank = _reason(name, self.code(feature, direction), "", effect, direction, None)
        fits = _trend_test(feature, self.trends[name], finding)
        fact = None if blank["text"] else _fact(feature, direction)
        low, high = self.trends[name].beside_best_tenth(direction)
        return _Candidate(self.schema.positions[name], fits, blank, fact, low, high, feature.encode)

    def missing(self, name: str, effect: float, values: Sequence[Any]) -> Reason:
        text, schema = f"{name} was not given", self.schema
        if formula := schema.formulas.get(name):
            text = f"{name} could not be calculated"
            if absent := [n for n in formula.operands if values[schema.positions[n]] is None]:
                text += f", since {joined(absent)} {'were' if absent[1:] else 'was'} not given"
        return _reason(name, self._directed_code(name, "missing"), text, effect, "missing", None)

    def last_resort(self, findings: Sequence[Finding], values: Sequence[Any]) -> Reason:
        """Whatever decided went against its feature's trend. So the value is not faulted."""
        if not findings:
            return _reason(None, None, NO_FACT, 0.0, None, None)
        name, direction, size, _ = next((each for each in findings if each.direction), findings[0])
        value = values[self.schema.positions[name]]
        text = f"{name} is {brief_text(value)}, which is no fault in itself but counted here"
        given = self._directed_code(name, direction)
        reason = _reason(name, given, text if direction else NO_FACT, size, direction, value)
        return Reason(reason, missing=value is None, against_trend=True)

    def code(self, feature: Feature, direction: Direction | None) -> ReasonCode | None:
        """The policy's, for a value that is adverse in this direction."""
        return self._directed_code(feature.name, direction) or self._only_code(feature, direction)

    def _directed_code(self, name: str, direction: Direction | None) -> ReasonCode | None:
        """The one that the policy wrote for this direction."""
        given = self.adversity.policy.reason_codes.get(name)
        if given is None or direction is None or isinstance(given, ReasonCode):
            return None
        code: ReasonCode | None = getattr(given, direction)
        return code

    def _only_code(self, feature: Feature, direction: Direction | None) -> ReasonCode | None:
        """A feature's one code stands for the direction that is adverse on the whole."""
        given = self.adversity.policy.reason_codes.get(feature.name)
        if not isinstance(given, ReasonCode) or direction is None:
            return None
        if not feature.is_ordered:
            return given if direction == "category" else None
        side = _side_of(feature.name, given.text, self.trends[feature.name])
        return given if direction == side else None


class _Candidate(NamedTuple):
    """A reason that lacks only the row's value."""

    position: int
    fits: Callable[[Any], bool] | None
    """Whether a value that is given follows the trend. None if all do."""
    blank: Reason
    fact: Callable[[Any], str] | None
    """The text for a value. None if the policy gave the text."""
    low: float
    high: float
    """Outside these codes it is too far-fetched for any but the first reason."""
    encode: Callable[[Any], float]


class Candidates:
    """What a score's reasons are chosen from. It holds no value, so a leaf's rows can share it."""

    __slots__ = ("_findings", "_principal", "_wording")

    def __init__(self, wording: Reasons, effects: Effects) -> None:
        self._wording = wording
        self._findings = sorted(effects.findings, key=lambda finding: -finding.size)
        principal, seen = [], set()
        for finding in self._findings:
            effect = effects.by_feature.get(finding.feature, 0.0) if finding.size else 0.0
            if finding.feature in seen:  # most of the feature's effect has another cause
                effect = min(effect, finding.size)
            seen.add(finding.feature)
            if effect > effects.rounding:
                principal.append(wording.candidate(finding, effect))
        self._principal = sorted(principal, key=lambda each: -each.blank["effect"])

    def reasons(self, values: Sequence[Any]) -> list[Reason]:
        """The features that did worse than for those who just pass, or else any adverse step.

        There is at least one, if the policy makes decisions.
        """
        wording = self._wording
        if (reasons := self._filled(self._principal, values)) or not wording.adversity.ranks:
            return reasons
        others = (wording.candidate(each, each.size) for each in self._findings if each.size)
        return self._filled(others, values) or [wording.last_resort(self._findings, values)]

    def _filled(self, candidates: Iterable[_Candidate], values: Sequence[Any]) -> list[Reason]:
        reasons: dict[int, Reason] = {}
        least = 0.0
        for position, fits, blank, fact, low, high, encode in candidates:
            if blank["effect"] < least:
                break
            if position in reasons:
                continue
            if (value := values[position]) is None:
                reasons[position] = self._wording.missing(blank["feature"], blank["effect"], values)
            elif reasons and not low <= (value if type(value) is float else encode(value)) < high:
                continue
            elif fits is None or fits(value):
                reason = reasons[position] = Reason(blank)
                reason["value"] = value
                if fact:
                    reason["text"] = fact(value)
            if len(reasons) == MOST_REASONS:
                break
            if reasons and not least:
                least = _LEAST_SHARE * blank["effect"]
        return [*reasons.values()]


def _fact(feature: Feature, direction: Direction | None) -> Callable[[Any], str]:
    """A flag's 0 and 1, or 1 and 2, are codes. So they are not called too low or too high."""
    name, after = feature.name, ""
    if direction in ("high", "low"):
        dated = "late" if direction == "high" else "early"
        after = f", which is too {dated if feature.kind == 'date' else direction}"
    flags = ends if (ends := (feature.low, feature.high)) in ((0, 1), (1, 2)) else ()
    return lambda value: f"{name} is {brief_text(value)}{'' if value in flags else after}"


def _trend_test(feature: Feature, trend: Trend, finding: Finding) -> Callable[[Any], bool] | None:
    direction = finding.direction
    if direction == "high" or direction == "low":
        if math.isfinite(trend.turn):
            return lambda value: trend.agrees(direction, feature.encode(value))
        return None if trend.agrees(direction, 0.0) else _never
    if direction is None:
        return _never
    is_worse, codes = cache(partial(trend.is_worse, others=finding.better)), feature.codes
    return lambda value: is_worse(int(codes.get(value, feature.unknown_code)))


def _never(value: Any) -> bool:
    return False


def _side_of(name: str, text: str | None, trend: Trend) -> Side | None:
    """The direction that a feature's one text stands for: that which is adverse on the whole.

    But "Amount too high" is never told of a low value. It stands for high if the feature is named
    amount, and else for nothing, as it may be about another quantity.
    """
    if not (match := _SPELLED_SIDE.search(text or "")):
        return trend.side
    spelled: Side = "high" if match["high"] else "low"
    is_named = not set(words_of(name)).isdisjoint(words_of(match.string[: match.start()]))
    return spelled if is_named or spelled == trend.side else None


def _reason(
    name: str | None,
    given: ReasonCode | None,
    text: str,
    effect: float,
    direction: Direction | None,
    value: Any,
) -> Reason:
    return Reason(
        feature=name,
        code=given and given.code,
        text=(given and given.text) or text,
        effect=effect,
        missing=direction == "missing",
        value=value,
        direction=direction,
    )
