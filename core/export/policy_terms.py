"""A policy's rules and valid ranges as plain conditions, for SQL and PMML alike."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar, cast

from whytree.core.data.features import Feature, spelling_of
from whytree.core.model.answer import Operator
from whytree.core.model.conditions import Condition
from whytree.core.model.policy import Rule
from whytree.core.model.rules.predicates import Predicate, Range

Test = TypeVar("Test")

_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "in": "not in", "not in": "in"}
_OPPOSITES |= {"missing": "present", "present": "missing"}


class Ruling(NamedTuple, Generic[Test]):
    """It applies if `holds` is true, and any one of `doubts`. Either may be left out."""

    holds: Test | None
    doubts: list[Test]
    rule: Rule | None
    """The rule that decides. Without one, the row is a fallback."""


def rulings(rules: Iterable[tuple[Rule, Test | None, Test | None]]) -> Iterator[Ruling[Test]]:
    """`Rulebook.ruling` as cases, of which the first that applies counts. Else the model decides.

    Each rule comes with the test that it holds, and the test that it holds or is open. They are
    None if it never holds, and if it is never open.
    """
    earlier: list[tuple[str, Test]] = []
    for rule, holds, may_hold in rules:
        if holds is not None:
            if rivals := [test for decision, test in earlier if decision != rule.decision]:
                yield Ruling(holds, rivals, None)
            yield Ruling(holds, [], rule)
        if may_hold is not None:
            earlier.append((rule.decision, may_hold))
    if earlier:
        yield Ruling(None, [test for _, test in earlier], None)


def holding(predicate: Predicate) -> Condition:
    return _condition(predicate.feature, predicate.operator, predicate.operand)


def failing(predicate: Predicate) -> Condition:
    """True where the predicate is false, and not where it is unknown."""
    if predicate.known is not None:
        return _condition(predicate.feature, "in", predicate.others)
    return _condition(predicate.feature, _OPPOSITES[predicate.operator], predicate.operand)


def outside(valid: Range) -> list[Condition]:
    """A value is invalid if any of these holds."""
    sides = (("<", valid.low), (">", valid.high), ("not in", valid.values))
    return [_condition(valid.feature, how, limit) for how, limit in sides if limit is not None]


def loose_spellings(feature: Feature) -> dict[str, str]:
    """Texts, trimmed and in lower case, with the category that the model reads each as."""
    others = feature.reading.spellings if feature.reading else ()
    texts = [str(text).strip(" ") for text in (*feature.categories, *dict(others))]
    # Some systems lower every letter, and others only those of ASCII.
    forms = {form for text in texts for form in (text.lower(), text.encode().lower().decode())}
    # Beside `aa`, the label `AA` has no other spelling, and neither has `aa`.
    uses = Counter(spelling_of(str(label)) for label in feature.categories)
    read = {form: feature.clean(form) for form in sorted(forms) if uses[spelling_of(form)] < 2}
    return {form: str(label) for form, label in read.items() if label in feature.codes}


def holds_text(feature: Feature) -> bool:
    return feature.kind == "category" and not feature.holds_numbers


def _condition(feature: Feature, operator: str, operand: object) -> Condition:
    listed = list(operand) if isinstance(operand, tuple) else operand
    return Condition(feature.name, cast(Operator, operator), listed)  # type: ignore[arg-type]
