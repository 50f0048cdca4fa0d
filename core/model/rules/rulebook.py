"""How rules decide a row: in order, by three-valued logic, and before any fallback of the model.

A rule is *open* if none of its conditions is false and some is unknown. The first rule that holds
decides, unless an open rule before it might have decided otherwise. Then, and if a rule is open and
none holds, the row is a fallback. `table.py` does the same for a table.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from whytree.core.data.features import value_text
from whytree.core.data.schema import Schema
from whytree.core.model.answer import MOST_REASONS, Decision, Reason
from whytree.core.model.conditions import joined
from whytree.core.model.policy import Policy, Rule
from whytree.core.model.rules.inputs import policy_inputs
from whytree.core.model.rules.predicates import Predicate, predicate_of, range_of
from whytree.core.notices import Notice

_IS_FALLBACK, _IS_OVERRULED = (
    "this is a fallback",
    "the model cannot judge this, but a rule decided",
)

_DIRECTIONS = {
    "<": "low",
    "<=": "low",
    ">": "high",
    ">=": "high",
    "in": "category",
    "not in": "category",
}


class TypedRule(NamedTuple):
    given: Rule
    when: tuple[Predicate, ...]

    @property
    def condition_text(self) -> str:
        return joined(predicate.text for predicate in self.when)

    @property
    def text(self) -> str:
        """The whole rule in a line, for a reader of the model."""
        rule, conditions = self.given, [predicate.text for predicate in self.when]
        if rule.if_decision:
            conditions.append(f"the model's decision is {joined(rule.if_decision, 'or')}")
        unknown = {"apply": " (also if that is unknown)", "skip": " (not if that is unknown)"}
        return f"{rule.decision} if {joined(conditions)}{unknown.get(rule.on_missing, '')}"

    def truth(self, values: Sequence[Any], decision: str | None, falls_back: bool) -> bool | None:
        """Where the model falls back, it has no decision, so `if_decision` is unknown."""
        rule, truths = self.given, [each.truth(values[each.position]) for each in self.when]
        if None in truths and rule.on_missing != "fallback":
            truths = [rule.on_missing == "apply" if each is None else each for each in truths]
        if rule.if_decision:
            truths.append(None if falls_back else decision in rule.if_decision)
        return False if False in truths else None if None in truths else True

    def unknown(self, values: Sequence[Any]) -> list[Predicate]:
        return [each for each in self.when if each.truth(values[each.position]) is None]

    def reason(self, values: Sequence[Any]) -> Reason:
        """A rule that applies for want of a value says so, and does not claim that it held."""
        rule, unknown = self.given, self.unknown(values)
        first = (unknown or self.when)[0]
        if unknown:
            doubted = rule.text or self.condition_text
            text = f"{_lack(first, values)}, so this could not be ruled out: {doubted}"
        else:
            facts = dict.fromkeys(each.fact(values[each.position]) for each in self.when)
            text = rule.text or ", and ".join(facts)
        name, value = first.feature.name, values[first.position]
        return Reason(
            feature=name,
            code=rule.code,
            text=text,
            effect=0.0,
            missing=value is None,
            value=value,
            direction="missing" if value is None else _DIRECTIONS.get(first.operator),
        )


class Rulebook:
    """Values are clean, and in the order of `inputs`."""

    def __init__(self, policy: Policy, schema: Schema) -> None:
        self.on_fallback, self.trained = policy.on_fallback, schema
        self.inputs = inputs = policy_inputs(policy, schema)
        self.own_places = slice(len(schema.inputs), len(inputs.inputs))
        self.own_inputs = inputs.features[self.own_places]
        """Those that are no features."""
        places = {name: (at, inputs.features[at]) for name, at in inputs.positions.items()}
        known = {feature.name: feature for feature in schema.features}
        self.ranges = tuple(
            range_of(policy.valid[name], *places[name]) for name in places if name in policy.valid
        )
        self.rules = tuple(
            TypedRule(
                rule,
                tuple(
                    predicate_of(c, *places[c.feature], known.get(c.feature), f"Rule {rule.name!r}")
                    for c in rule.when
                ),
            )
            for rule in policy.rules
        )
        self._limits = [(r.position, r.low, r.high, r) for r in self.ranges if r.values is None]
        self._lists = [(r.position, {None, *r.values}, r) for r in self.ranges if r.values]
        self._screens = [
            [(each.position, each.fails, each.truth(None) is False) for each in rule.when]
            for rule in self.rules
        ]

    @classmethod
    def of(cls, policy: Policy, schema: Schema) -> "Rulebook | None":
        return cls(policy, schema) if policy.named_inputs else None

    def read(self, row: Mapping[str, Any]) -> tuple[list[Any], list[Notice]]:
        """`Schema.read`, which also refuses a value outside its valid range."""
        read = self.inputs.read(row)
        values = read[0]
        for position, low, high, valid in self._limits:
            value = values[position]
            if value is not None and (
                (low is not None and value < low) or (high is not None and value > high)
            ):
                raise valid.error(value)
        for position, allowed, valid in self._lists:
            if values[position] not in allowed:
                raise valid.error(values[position])
        return read

    def for_model(self, values: list[Any]) -> list[Any]:
        """Without the policy's own inputs, and so in the order of the model's features."""
        return values[: self.own_places.start] + values[self.own_places.stop :]

    def concerns(self, values: Sequence[Any]) -> bool:
        """False if every rule has a false condition, as for most rows."""
        for screen in self._screens:
            for position, fails, fails_if_missing in screen:
                value = values[position]
                if fails_if_missing if value is None else fails(value):
                    break
            else:
                return True
        return False

    def ruling(
        self, values: Sequence[Any], decision: str | None, falls_back: bool
    ) -> tuple[TypedRule | None, list[TypedRule]]:
        """Given the model's decision: the rule that decides, or the open ones that prevent it."""
        undecided: list[TypedRule] = []
        for rule in self.rules:
            if (truth := rule.truth(values, decision, falls_back)) is None:
                undecided.append(rule)
            elif truth:
                others = [each for each in undecided if each.given.decision != rule.given.decision]
                return None if others else rule, others
        return None, undecided

    def apply(self, answer: Decision, values: Sequence[Any]) -> None:
        """Change the model's answer to the policy's."""
        rule, undecided = self.ruling(values, answer["decision"], answer["fallback"])
        if rule:
            for warning in answer["warnings"]:
                warning["message"] = warning["message"].replace(_IS_FALLBACK, _IS_OVERRULED)
            reasons = [rule.reason(values), *answer["reasons"]][:MOST_REASONS]
            name, decision = rule.given.name, rule.given.decision
            answer.update(decision=decision, rule=name, fallback=False, reasons=reasons)
        elif undecided:
            answer.update(decision=self.on_fallback, fallback=True)
            answer["warnings"] = [*_open_rules(undecided, values), *answer["warnings"]]


def _open_rules(rules: Sequence[TypedRule], values: Sequence[Any]) -> list[Notice]:
    return [
        Notice(
            "undecided_rule",
            f"{_lack(each, values)}, and the rule {rule.given.name} needs it: {_IS_FALLBACK}.",
            each.feature.name,
        )
        for rule in rules
        if rule.given.on_missing == "fallback"
        for each in rule.unknown(values)
    ]


def _lack(predicate: Predicate, values: Sequence[Any]) -> str:
    name, value = predicate.feature.name, values[predicate.position]
    if predicate.feature.formula:
        return f"{name} could not be calculated"
    if value is None:
        return f"{name} was not given"
    return f"{name} was given as the unknown value {value_text(value)}"
