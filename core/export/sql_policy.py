"""A policy's rules and valid ranges in SQL, around the expressions of the model's own answer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from whytree.core.data.features import Feature, Label
from whytree.core.export.nodes import within_limit
from whytree.core.export.sql_terms import Terms, literal, literals, own_prefix
from whytree.core.model.conditions import Condition
from whytree.core.model.rules.predicates import Predicate, Range
from whytree.core.model.rules.rulebook import Rulebook, TypedRule
from whytree.core.model.rules.table import FAILS, HOLDS, UNKNOWN

_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "in": "not in", "not in": "in"}
_OPPOSITES |= {"missing": "present", "present": "missing"}


def with_policy(
    book: Rulebook, terms: Terms, output: str, own: Callable[[str], list[str]]
) -> list[str]:
    """`own` gives the lines of one output, as the model has it. An invalid row gets NULL."""
    refusals = [f"  WHEN {_outside(terms, valid)} THEN NULL" for valid in book.ranges]
    if not book.rules or output not in ("decision", "fallback", "rule"):
        return ["CASE", *refusals, "  ELSE", *own(output), "END"] if refusals else own(output)
    my = own_prefix([*book.inputs.positions, terms.table or ""])
    states = (f"{_state(terms, rule)} AS {my}{at}," for at, rule in enumerate(book.rules))
    return [
        "(SELECT CASE",
        *refusals,
        *_cases(book, output, my),
        "END FROM (SELECT",
        f"-- Each rule's conditions fail ({FAILS}), are unknown ({UNKNOWN}) or hold ({HOLDS}).",
        *within_limit(states, "SQL"),
        *own("decision"),
        f"AS {my}decision,",
        *own("fallback"),
        f"AS {my}fallback) AS {my}model)",
    ]


def _cases(book: Rulebook, output: str, my: str) -> Iterator[str]:
    def result(decision: str, rule: str | None, fallback: str) -> str:
        return {"decision": decision, "rule": literal(rule), "fallback": fallback}[output]

    undecided = result(literal(book.on_fallback), None, literal(True))
    earlier: list[tuple[str, str]] = []  # each rule's decision, and the test that it may hold
    for at, (rule, _) in enumerate(book.rules):
        holds = f"{my}{at} >= {UNKNOWN if rule.on_missing == 'apply' else HOLDS}"
        may_hold = f"{my}{at} >= {HOLDS if rule.on_missing == 'skip' else UNKNOWN}"
        if rule.if_decision:
            is_named = f"{my}decision IN ({literals(rule.if_decision)})"
            holds += f" AND {is_named} AND NOT {my}fallback"
            may_hold += f" AND ({is_named} OR {my}fallback)"
        if rivals := [test for decision, test in earlier if decision != rule.decision]:
            yield f"  WHEN {holds} AND ({' OR '.join(rivals)}) THEN {undecided}"
        yield f"  WHEN {holds} THEN {result(literal(rule.decision), rule.name, literal(False))}"
        earlier.append((rule.decision, may_hold))
    yield f"  WHEN {' OR '.join(test for _, test in earlier)} THEN {undecided}"
    yield f"  ELSE {result(f'{my}decision', None, f'{my}fallback')}"


def _state(terms: Terms, rule: TypedRule) -> str:
    fails = " OR ".join(f"({_fails(terms, each)})" for each in rule.when)
    holds = " AND ".join(f"({_test(terms, *each[1:4])})" for each in rule.when)
    return f"CASE WHEN {fails} THEN {FAILS} WHEN {holds} THEN {HOLDS} ELSE {UNKNOWN} END"


def _fails(terms: Terms, predicate: Predicate) -> str:
    if predicate.known is not None:
        return _test(terms, predicate.feature, "in", predicate.others)
    return _test(terms, predicate.feature, _OPPOSITES[predicate.operator], predicate.operand)


def _outside(terms: Terms, valid: Range) -> str:
    sides = (("<", valid.low), (">", valid.high), ("not in", valid.values))
    tests = (_test(terms, valid.feature, how, limit) for how, limit in sides if limit is not None)
    return " OR ".join(f"({test})" for test in tests)


def _test(
    terms: Terms, feature: Feature, operator: str, operand: Label | Sequence[Label] | None
) -> str:
    """True just when the condition is; otherwise false or null."""
    if operand == ():
        return "1 = 0"
    if feature.kind == "date" and isinstance(operand, tuple):
        days = (
            f"({_test(terms, feature, '>=', day)}) AND ({_test(terms, feature, '<=', day)})"
            for day in operand
        )
        return f"{'' if operator == 'in' else 'NOT '}({' OR '.join(days)})"
    if feature.kind == "date" and operand is not None:
        tick = timedelta(microseconds=1) if feature.has_time else timedelta(days=1)
        moment = datetime.fromisoformat(str(operand)).replace(tzinfo=None)
        if operator in ("<", ">="):  # `Terms` compares a date as a split does, by <= and >
            if moment == datetime.min:
                return "1 = 0" if operator == "<" else _test(terms, feature, "present", None)
            moment, operator = moment - tick, "<=" if operator == "<" else ">"
        if datetime.max - moment < tick:
            return "1 = 0" if operator == ">" else _test(terms, feature, "present", None)
        operand = moment.isoformat()
    if feature.kind == "category":  # as for a pool, another spelling would pass unnoticed
        feature = replace(feature, has_pool=True)
    listed = list(operand) if isinstance(operand, tuple) else operand
    return terms.test(Condition(feature.name, operator, listed), feature)  # type: ignore[arg-type]
