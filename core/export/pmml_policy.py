"""A policy in PMML: the outputs `decision`, `fallback` and `rule`, and the test of a valid row."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from whytree.core.export.pmml_elements import (
    all_of,
    any_of,
    apply,
    constant,
    element,
    field,
    first_of,
    lookup,
)
from whytree.core.export.pmml_fields import Fields
from whytree.core.export.policy_terms import failing, holding, outside, rulings
from whytree.core.model.conditions import Condition
from whytree.core.model.model import Model
from whytree.core.model.policy import Rule
from whytree.core.model.rules.rulebook import Rulebook

_UNDECIDED, _BY_MODEL = "undecided", "model"


class PolicyWriter:
    def __init__(self, model: Model, fields: Fields) -> None:
        self._model, self._fields, self._valid = model, fields, None
        if model.rulebook and (ranges := model.rulebook.ranges):
            faults = (fields.test(each) for valid in ranges for each in outside(valid))
            self._valid = fields.derive("valid", "boolean", apply("not", any_of(faults)))

    @property
    def validity(self) -> Element | None:
        """The predicate that a row is within the valid ranges, if there are any."""
        if self._valid is None:
            return None
        return element("SimplePredicate", field=self._valid, operator="equal", value=True)

    def put_out(self, name: str, data_type: str, expression: Element, final: bool = True) -> str:
        """Adds an output that is missing for an invalid row."""
        if self._valid is not None:
            expression = apply("if", field(self._valid), expression)
        return self._fields.put_out(name, data_type, expression, isFinalResult=final)

    def decide(self, usual: Element | None, stopped: Element) -> None:
        """Adds the outputs, given the score's decision, and the test that no branch matched."""
        model, book = self._model, self._model.rulebook
        beyond = (
            self._fields.test(Condition(bound.feature, how, limit))  # type: ignore[arg-type]
            for bound in model.bounds
            for how, limit in (("<", bound.low), (">", bound.high))
        )
        is_last = not (book and book.rules)
        own = "" if is_last else "model's "
        fallback = self.put_out(f"{own}fallback", "boolean", any_of([stopped, *beyond]), is_last)
        otherwise = [] if usual is None else [usual]
        decided = apply("if", field(fallback), model.effective_policy.on_fallback, *otherwise)
        decision = self.put_out(f"{own}decision", "string", decided, is_last)
        if book and book.rules:
            self._apply_rules(book, field(decision), field(fallback))

    def _apply_rules(self, book: Rulebook, decision: Element, fallback: Element) -> None:
        """`ruling` is the place of the rule that decides, from 1, or else a word."""
        places = {rule.name: str(at) for at, (rule, _) in enumerate(book.rules, 1)}
        cases = [
            (
                all_of(
                    [*([] if holds is None else [holds]), *([any_of(doubts)] if doubts else [])]
                ),
                constant(places[rule.name] if rule else _UNDECIDED),
            )
            for holds, doubts, rule in rulings(self._tests(book, decision, fallback))
        ]
        ruling = self.put_out("ruling", "string", first_of(cases, constant(_BY_MODEL)), False)
        decisions = {places[rule.name]: rule.decision for rule, _ in book.rules}
        ruled = lookup(ruling, decisions | {_UNDECIDED: book.on_fallback})
        by_model, undecided = (apply("equal", field(ruling), w) for w in (_BY_MODEL, _UNDECIDED))
        self.put_out("fallback", "boolean", apply("if", by_model, fallback, undecided))
        self.put_out("decision", "string", apply("if", by_model, decision, ruled))
        self.put_out("rule", "string", lookup(ruling, {at: name for name, at in places.items()}))

    def _tests(
        self, book: Rulebook, decision: Element, fallback: Element
    ) -> Iterator[tuple[Rule, Element, Element]]:
        test = self._fields.test
        for rule, when in book.rules:
            certain = all_of(test(holding(each)) for each in when)
            possible = apply("not", any_of(test(failing(each)) for each in when))
            holds = possible if rule.on_missing == "apply" else certain
            may_hold = certain if rule.on_missing == "skip" else possible
            if rule.if_decision:
                is_named = apply("isIn", decision, *rule.if_decision)
                holds = all_of([holds, is_named, apply("not", fallback)])
                may_hold = all_of([may_hold, any_of([is_named, fallback])])
            holds = field(self.put_out(f"holds({rule.name})", "boolean", holds, False))
            may_hold = field(self.put_out(f"may hold({rule.name})", "boolean", may_hold, False))
            yield rule, holds, may_hold
