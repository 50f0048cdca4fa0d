"""The fields of a PMML document, and conditions on them as predicates and as expressions."""

import re
import sys
from collections.abc import Callable, Iterable
from functools import partial
from xml.etree.ElementTree import Element

from whytree.core.data.features import MICROSECONDS_A_DAY, Feature, Label, tidy
from whytree.core.data.formulas import fold
from whytree.core.export.pmml_elements import (
    all_of,
    any_of,
    apply,
    constant,
    element,
    field,
    holding_text,
    lookup,
    refusal,
    text,
    type_of,
    typed,
)
from whytree.core.export.policy_terms import holds_text, loose_spellings
from whytree.core.model.conditions import Condition
from whytree.core.model.model import Model

MOST_CONSTANTS = 200_000
"""In all tests. A rule on one category must list every other, to tell false from unknown."""

_OPERATORS = {"<": "lessThan", "<=": "lessOrEqual", ">": "greaterThan", ">=": "greaterOrEqual"}
_OPERATORS |= {"in": "isIn", "not in": "isNotIn", "missing": "isMissing", "present": "isNotMissing"}
_UNSAFE_IN_AN_ARRAY = re.compile(r'["\\\t\r\n]')  # readers differ on these


class Fields:
    """The inputs that a model reads, and each field that is derived from them or put out."""

    def __init__(self, model: Model) -> None:
        self._schema, self._taken = model.inputs, {*model.inputs.positions}
        self.derived: list[Element] = []
        self.outputs: list[Element] = []
        self._constants = 0
        wanted = model.needed_with_policy
        self.inputs = [feature for feature in self._schema.inputs if feature.name in wanted]
        self._as_read = {f.name: self._read_loosely(f) for f in filter(holds_text, self.inputs)}
        for name in self._schema.formulas:
            if name in wanted:
                self.derived.append(_derived(name, "double", self._formula(name)))

    def free(self, name: str) -> str:
        """Takes a name for a field, with underscores after it if another field has it."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def derive(self, name: str, data_type: str, expression: Element) -> str:
        """Adds a field that follows from the inputs, and gives its name."""
        self.derived.append(_derived(name := self.free(name), data_type, expression))
        return name

    def put_out(self, name: str, data_type: str, expression: Element | None, **more: Label) -> str:
        """Adds an output, and gives its name. One without an expression names its `feature`."""
        attributes = {"feature": "transformedValue", **typed(data_type), **more}
        name = self.free(name)
        self.outputs.append(element("OutputField", expression, name=name, **attributes))
        return name

    def dictionary(self) -> list[Element]:
        return list(map(_data_field, self.inputs))

    def mining_schema(self, target: str | None) -> Element:
        inputs = (element("MiningField", name=feature.name) for feature in self.inputs)
        last = None if target is None else element("MiningField", name=target, usageType="target")
        return element("MiningSchema", *inputs, last)

    def predicate(self, condition: Condition) -> Element:
        """True just when the condition holds; otherwise false or unknown."""
        name, operator, operand, or_missing = condition
        feature, name = self._schema.feature(name), self._as_read.get(name, name)
        simple = partial(element, "SimplePredicate", field=name)
        if not isinstance(operand, list):
            value = None if operand is None else _value(feature, operand)
            made = simple(operator=_OPERATORS[operator], value=value)
        elif array := _array(feature, operand):
            listed = {"booleanOperator": _OPERATORS[operator], "field": name}
            made = element("SimpleSetPredicate", *array, **listed)
        else:
            how, join = ("equal", "or") if operator == "in" else ("notEqual", "and")
            made = compound(join, (simple(operator=how, value=label) for label in operand))
        return compound("or", [made, simple(operator="isMissing")]) if or_missing else made

    def test(self, condition: Condition) -> Element:
        """The condition as an expression that is true or false, and never missing."""
        name, operator, operand, or_missing = condition
        feature, value = self._schema.feature(name), field(self._as_read.get(name, name))
        if operand is None:
            return apply(_OPERATORS[operator], value)
        listed = operand if isinstance(operand, list) else [operand]
        self._constants += len(listed)
        if self._constants > MOST_CONSTANTS:
            raise refusal(f"this in {MOST_CONSTANTS:,} values, as each test lists its categories")
        operands = [constant(_value(feature, each), _type(feature)) for each in listed]
        made = apply(_OPERATORS[operator], value, *operands) if listed else operator != "in"
        return apply("if", apply("isMissing", value), or_missing, made)

    def _read_loosely(self, feature: Feature) -> str:
        """A field that reads letter case, outer spaces, other spellings and words for missing."""
        raw, words = field(feature.name), feature.reading.missing if feature.reading else ()
        lowered = apply("lowercase", apply("trimBlanks", raw))
        is_present = apply("isNotMissing", raw)
        folded = self.derive(f"folded({feature.name})", "string", apply("if", is_present, lowered))
        read = raw
        if spellings := loose_spellings(feature):
            known = field(
                self.derive(f"known({feature.name})", "string", lookup(folded, spellings))
            )
            read = apply("if", apply("isMissing", known), raw, known)
        is_value = [apply("greaterThan", apply("stringLength", field(folded)), 0)]
        is_value += [apply("notEqual", field(folded), word) for word in words if word]
        read = apply("if", is_present, apply("if", all_of(is_value), read))
        return self.derive(f"read({feature.name})", "string", read)

    def _formula(self, name: str) -> Element:
        """As `Formula` computes it: missing if an operand is, after a division by zero, or if it
        is not finite."""

        def leaf(term: str | float) -> Element:
            if isinstance(term, float):
                return constant(term)
            if (feature := self._schema.feature(term)).kind == "number":
                return field(term)
            if feature.has_time:
                raise refusal(f"the formula of {name!r}, which counts {term!r} in microseconds")
            days = apply("dateDaysSinceYear", field(term), constant(1970, "integer"))
            return _if_present([field(term)], apply("*", days, MICROSECONDS_A_DAY))

        def once(term: Element) -> Element:
            """A term that can be repeated at no cost."""
            if term.tag != "Apply":
                return term
            return field(self.derive(f"{name} (part {len(self.derived)})", "double", term))

        def strict(function: str, *terms: Element) -> Element:
            """PMML's own `min` and `max` pass over a missing value."""
            terms = tuple(map(once, terms))
            return _if_present(terms, apply(function, *terms))

        def divide(above: Element, below: Element) -> Element:
            is_nonzero = apply("greaterThan", apply("abs", below := once(below)), 0)
            return _if_present([below], apply("if", is_nonzero, arithmetic("/", above, below)))

        arithmetic = partial(apply, invalidValueTreatment="asMissing")
        operations: dict[str, Callable[..., Element]] = {
            **{sign: partial(arithmetic, sign) for sign in "+-*"},
            **{function: partial(strict, function) for function in ("abs", "min", "max")},
            "/": divide,
            "days": lambda *dates: apply("/", apply("-", *dates), MICROSECONDS_A_DAY),
        }
        result = once(fold(self._schema.formulas[name].term, leaf, operations))
        is_finite = apply("lessOrEqual", apply("abs", result), sys.float_info.max)
        return _if_present([result], apply("if", is_finite, apply("+", result, 0)))  # never -0


def compound(operator: str, predicates: Iterable[Element]) -> Element:
    """All ("and") or any ("or") of some predicates."""
    match list(predicates):
        case []:
            return element(str(operator == "and"))
        case [only]:
            return only
        case several:
            return element("CompoundPredicate", *several, booleanOperator=operator)


def _if_present(terms: Iterable[Element], result: Element) -> Element:
    return apply("if", apply("not", any_of(apply("isMissing", term) for term in terms)), result)


def _derived(name: str, data_type: str, expression: Element) -> Element:
    return element("DerivedField", expression, name=name, **typed(data_type))


def _type(feature: Feature) -> str:
    if feature.kind == "date":
        return "dateTime" if feature.has_time else "date"
    if feature.holds_numbers:  # a category that training never saw may have a fraction
        type_of(feature.categories, feature.name)
        return "double"
    return "boolean" if feature.kind == "boolean" else "string"


def _value(feature: Feature, value: Label) -> Label:
    return str(value).removesuffix("+00:00") if feature.kind == "date" else value


def _array(feature: Feature, labels: list[Label]) -> list[Element]:
    """The labels as an Array, if every reader would take them alike."""
    if feature.holds_numbers:
        return [holding_text("Array", " ".join(map(text, labels)), type="real")]
    if not holds_text(feature) or any(_UNSAFE_IN_AN_ARRAY.search(str(each)) for each in labels):
        return []
    return [holding_text("Array", " ".join(f'"{label}"' for label in labels), type="string")]


def _data_field(feature: Feature) -> Element:
    """It lists no valid values, since a new category is a fallback, and not an error."""
    words = feature.reading.missing if feature.reading else ()
    missing: list[Label] = [form for w in ("", *words) for form in (w, w.upper(), w.capitalize())]
    missing += map(tidy, feature.reading.missing_codes if feature.reading else ())
    values = (
        element("Value", value=value, property="missing")
        for value in dict.fromkeys(missing)
        if value not in feature.codes and feature.kind != "boolean"  # PMML4S cannot load those
    )
    attributes = typed(_type(feature))
    if not feature.is_ordered:
        attributes["optype"] = "categorical"
    return element("DataField", *values, name=feature.name, **attributes)
