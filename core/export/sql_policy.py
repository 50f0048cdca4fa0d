"""A policy's rules and valid ranges in SQL, around the expressions of the model's own answer."""

from collections.abc import Callable, Iterator

from whytree.core.export.nodes import within_limit
from whytree.core.export.policy_terms import failing, holding, outside, rulings
from whytree.core.export.sql_terms import Terms
from whytree.core.model.policy import Rule
from whytree.core.model.rules.rulebook import Rulebook

RULED_OUTPUTS = ("decision", "fallback", "rule")

Own = Callable[[str], list[str]]
"""Gives the lines of one output, as the model has it."""


def invalidities(book: Rulebook, terms: Terms) -> list[str]:
    """For each valid range, the test that a row is outside it."""
    return [
        " OR ".join(f"({terms.test(each)})" for each in outside(valid)) for valid in book.ranges
    ]


def decisions_asked(book: Rulebook) -> list[str]:
    """Those of the model's decisions that some rule depends on."""
    return list(dict.fromkeys(name for rule, _ in book.rules for name in rule.if_decision or ()))


class RuleWriter:
    """The rules are written out for each answer of the model that they tell apart."""

    def __init__(self, book: Rulebook, terms: Terms, output: str, own: Own) -> None:
        self._book, self._terms, self._output, self._own = book, terms, output, own
        self._tests: list[tuple[Rule, str, str]] = []
        every = (f"({terms.test(failing(p))})" for _, when in book.rules for p in when)
        failures = iter(within_limit(every, "SQL"))  # each may list all of a feature's categories
        for rule, when in book.rules:
            certain = " AND ".join(f"({terms.test(holding(p))})" for p in when)
            fails = " OR ".join(next(failures) for _ in when)
            self._tests.append((rule, certain, f"CASE WHEN {fails} THEN 0 ELSE 1 END = 1"))

    def expression(self) -> list[str]:
        return within_limit(self._lines(), "SQL")

    def _lines(self) -> Iterator[str]:
        book, own = self._book, self._own
        if not (asked := decisions_asked(book)):
            yield from self._ruled(None, False, own(self._output))
            return
        yield from ("CASE", "  WHEN", *own("fallback"), f"  = {self._terms.literal(True)} THEN")
        yield from self._ruled(None, True, [self._result(book.on_fallback, None, True)])
        for decision in asked:
            is_made = self._terms.among("\n".join(own("decision")), [decision])
            yield f"  WHEN {is_made} THEN"
            yield from self._ruled(decision, False, [self._result(decision, None, False)])
        yield "  ELSE"
        yield from self._ruled(None, False, own(self._output))
        yield "END"

    def _ruled(self, decision: str | None, falls_back: bool, usual: list[str]) -> Iterator[str]:
        """Given the model's answer, which is `usual` where no rule holds or is open."""
        cases = list(rulings(self._states(decision, falls_back)))
        if not cases:
            yield from usual
            return
        yield "CASE"
        for holds, doubts, rule in cases:
            parts = [holds, f"({' OR '.join(doubts)})" if doubts else None]
            result = self._result(self._book.on_fallback, None, True)
            if rule:
                result = self._result(rule.decision, rule.name, False)
            yield f"  WHEN {' AND '.join(filter(None, parts))} THEN {result}"
        yield from ("  ELSE", *usual, "END")

    def _states(
        self, decision: str | None, falls_back: bool
    ) -> Iterator[tuple[Rule, str | None, str | None]]:
        for rule, certain, possible in self._tests:
            holds = possible if rule.on_missing == "apply" else certain
            if rule.if_decision and falls_back:
                yield rule, None, certain if rule.on_missing == "skip" else possible
            elif not rule.if_decision or decision in rule.if_decision:
                yield rule, holds, possible if rule.on_missing == "fallback" else None

    def _result(self, decision: str, rule: str | None, fallback: bool) -> str:
        results: dict[str, str | bool | None] = {"decision": decision, "rule": rule}
        return self._terms.value(results.get(self._output, fallback))
