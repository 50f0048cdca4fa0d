"""A rule's conditions and an input's valid range, checked against the input's type.

Each is evaluated for one clean value or for a column of codes, and tests hold the two equal.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from whytree.core.arrays import Flags, Floats
from whytree.core.data.features import Feature, Label, quoted, text_of, value_text
from whytree.core.data.schema import suggestion
from whytree.core.errors import DataError
from whytree.core.model.answer import MOST_LISTED
from whytree.core.model.conditions import brief_text, joined
from whytree.core.model.policy import RuleCondition, ValidRange, refusal
from whytree.core.model.rules.inputs import clean_operand

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Predicate(NamedTuple):
    """A condition, which is true, false or unknown of a value.

    A comparison of ordered categories has become `in` the levels that meet it.
    """

    position: int
    feature: Feature
    operator: str
    operand: Any
    text: str
    known: int | None = None
    """For `in` on a closed set: how many of the feature's categories it can tell from `operand`.

    Of any other value it is unknown.
    """

    @property
    def others(self) -> tuple[Label, ...]:
        """The `known` categories of which it is false."""
        listed = set(self.operand)
        return tuple(each for each in self.feature.categories[: self.known] if each not in listed)

    def fact(self, value: Any) -> str:
        """What it says of a row whose value makes it true."""
        name = self.feature.name
        if self.operator in ("missing", "present"):
            return f"{name} was {'not ' * (value is None)}given"
        fact = f"{name} is {brief_text(value)}"
        if self.operator not in COMPARISONS or value == self.operand:
            return fact
        words = ("before", "after") if self.feature.kind == "date" else ("below", "above")
        return f"{fact}, which is {words[value > self.operand]} {text_of(self.operand)}"

    def truth(self, value: Any) -> bool | None:
        if self.operator in ("missing", "present"):
            return (value is None) == (self.operator == "missing")
        if value is None:
            return None
        if self.operator in COMPARISONS:
            return bool(COMPARISONS[self.operator](value, self.operand))
        if value in self.operand:
            return self.operator == "in"
        is_known = self.known is None or self.feature.codes.get(value, math.inf) < self.known
        return self.operator != "in" if is_known else None

    def truths(self, codes: Floats) -> tuple[Flags, Flags]:
        """Where it is true, and where it is false."""
        present = ~np.isnan(codes)
        if self.operator in ("missing", "present"):
            return (~present, present) if self.operator == "missing" else (present, ~present)
        if self.operator in COMPARISONS:
            holds = COMPARISONS[self.operator](codes, self.feature.encode(self.operand))
            return holds, present & ~holds
        listed = _among(self.feature, codes, self.operand)
        rest = ~listed & (present if self.known is None else (codes >= 0) & (codes < self.known))
        return (listed, rest) if self.operator == "in" else (rest, listed)

    @property
    def fails(self) -> Callable[[Any], bool]:
        """`truth(value) is False` for a value that is present, in the form that costs least."""
        if self.operator in COMPARISONS:  # `value < operand` fails if `operand <= value`
            converse = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}[self.operator]
            return partial(COMPARISONS[converse], self.operand)
        if self.operator in ("missing", "present"):
            return partial(operator.is_not if self.operator == "missing" else operator.is_, None)
        listed, codes, known = frozenset(self.operand), self.feature.codes, self.known
        if self.operator == "not in":
            return listed.__contains__
        if known is None:
            return lambda value: value not in listed
        return lambda value: value not in listed and codes.get(value, known) < known


class Range(NamedTuple):
    """The values that an input may have, as clean values. Missing is always valid."""

    position: int
    feature: Feature
    low: Any
    high: Any
    values: tuple[Label, ...] | None

    @property
    def text(self) -> str:
        if self.values is not None:
            return _either(self.values)
        if self.low is None or self.high is None:
            side = "least" if self.high is None else "most"
            return f"at {side} {text_of(self.low if self.high is None else self.high)}"
        return f"from {text_of(self.low)} to {text_of(self.high)}"

    def excludes(self, codes: Floats) -> Flags:
        if self.values is not None:
            return ~(np.isnan(codes) | _among(self.feature, codes, self.values))
        return (codes < self.feature.encode(self.low)) | (codes > self.feature.encode(self.high))

    def error(self, value: Any, place: str = "") -> DataError:
        """`value` is None where a table's codes no longer say which category it was."""
        name, got = self.feature.name, "another value" if value is None else quoted(value)
        message = (
            f"{name!r} must be {self.text}, or null if unknown, by the policy's valid range; "
            f"got {got}{place}."
        )
        return DataError(message, "invalid_value", name)


def predicate_of(
    condition: RuleCondition, position: int, feature: Feature, known: Feature | None, place: str
) -> Predicate:
    """`known` is the feature as training saw it, if it is one of the model's."""
    name, how = feature.name, condition.operator
    values = [clean_operand(feature, operand, place) for operand in condition.operands]
    made = partial(Predicate, position, feature)
    if not values:
        return made(how, None, f"{name} is {how}")
    is_comparison = how in COMPARISONS
    text = f"{name} {how} {text_of(values[0])}"
    if is_comparison and feature.is_ordered:
        return made(how, values[0], text)
    if is_comparison and not (known and known.is_ordinal):
        message = f"{place} uses {how} on {name!r}, whose values have no order. Use in or not in."
        raise refusal(message, name)
    categories = known.categories if known and is_comparison else feature.categories
    new = (value for value in values if feature.codes.get(value, math.inf) >= len(categories))
    if feature.kind == "category" and (value := next(new, None)) is not None:
        hint = suggestion(text_of(value), categories) or f" They are {list(categories[:20])}."
        message = (
            f"{place} gives {quoted(value)}, which is not among the categories of {name!r}.{hint} "
            "To name one that training never saw, list all that are allowed in the policy's valid."
        )
        raise refusal(message, name)
    if is_comparison:
        level, compare = categories.index(values[0]), COMPARISONS[how]
        how, values = "in", [each for at, each in enumerate(categories) if compare(at, level)]
    else:
        text = f"{name} is {'' if how == 'in' else 'a value other than '}{_either(values)}"
    is_closed = known is not None and known.kind == "category" and not known.has_pool
    count = len(categories) if is_closed and how == "in" else None
    return made(how, tuple(dict.fromkeys(values)), text, count)


def range_of(valid: ValidRange, position: int, feature: Feature) -> Range:
    name = feature.name
    clean = partial(clean_operand, feature, place=f"The valid range of {name!r}")
    if valid.values is not None:
        return Range(position, feature, None, None, tuple(dict.fromkeys(map(clean, valid.values))))
    if not feature.is_ordered:
        message = f"{name!r} is no number or date, so it has no min or max. List its valid values."
        raise refusal(message, name)
    low, high = (None if limit is None else clean(limit) for limit in (valid.min, valid.max))
    if feature.encode(low) > feature.encode(high):
        raise refusal(f"The valid range of {name!r} has its min above its max.", name)
    return Range(position, feature, low, high, None)


def _among(feature: Feature, codes: Floats, values: Any) -> Flags:
    return np.isin(codes, [feature.encode(value) for value in values])


def _either(values: Any) -> str:
    shown = [value_text(value) for value in values[:MOST_LISTED]]
    if more := len(values) - len(shown):
        shown.append(f"one of {more:,} others")
    return joined(shown, "or")
