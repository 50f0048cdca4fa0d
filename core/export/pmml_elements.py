"""The XML elements and expressions that a PMML document is made of."""

import re
from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element

from whytree.core.data.features import Label, is_number, quoted, text_of
from whytree.core.errors import ParameterError, not_exportable

_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def element(tag: str, /, *children: Element | None, **attributes: Label | None) -> Element:
    """Children and attributes that are None are left out."""
    texts = {name: text(value) for name, value in attributes.items() if value is not None}
    made = Element(tag, texts)
    made.extend(child for child in children if child is not None)
    return made


def holding_text(tag: str, value: Label, **attributes: Label) -> Element:
    made = element(tag, **attributes)
    made.text = text(value)
    return made


def text(value: Label) -> str:
    if isinstance(value, str) and (found := _NOT_XML.search(value)):
        raise refusal(f"the control character {found[0]!r} in {quoted(value)}, as XML cannot")
    return text_of(value)


def refusal(what: str) -> ParameterError:
    message = f"PMML cannot say {what}. Export as python instead."
    return not_exportable(message)


def type_of(labels: Sequence[Label], name: str) -> str:
    """The data type of a field that holds these classes or categories."""
    if not any(map(is_number, labels)):
        return "boolean" if labels and isinstance(labels[0], bool) else "string"
    if all(isinstance(label, int) and abs(label) < 2**31 for label in labels):
        return "integer"
    if long := [label for label in labels if isinstance(label, int) and abs(label) >= 2**53]:
        raise refusal(f"the value {long[0]} of {name!r}, which has more digits than a double")
    return "double"


def constant(value: Label, data_type: str | None = None) -> Element:
    usual = "string" if isinstance(value, str) else "double" if is_number(value) else "boolean"
    return holding_text("Constant", value, dataType=data_type or usual)


def field(name: str) -> Element:
    return element("FieldRef", field=name)


def apply(function: str, *arguments: Element | Label, **attributes: Label) -> Element:
    """An argument that is no element is a constant."""
    given = (each if isinstance(each, Element) else constant(each) for each in arguments)
    return element("Apply", *given, function=function, **attributes)


def all_of(tests: Iterable[Element]) -> Element:
    return _joined("and", list(tests))


def any_of(tests: Iterable[Element]) -> Element:
    return _joined("or", list(tests))


def _joined(function: str, tests: list[Element]) -> Element:
    if len(tests) > 1:
        return apply(function, *tests)
    return tests[0] if tests else constant(function == "and")


def first_of(cases: Sequence[tuple[Element, Element]], otherwise: Element) -> Element:
    """The result of the first test that holds. Halving the cases keeps the nesting shallow."""
    if len(cases) <= 8:
        for test, result in reversed(cases):
            otherwise = apply("if", test, result, otherwise)
        return otherwise
    half = len(cases) // 2
    early = first_of(cases[: half - 1], cases[half - 1][1])
    is_early = any_of(test for test, _ in cases[:half])
    return apply("if", is_early, early, first_of(cases[half:], otherwise))


def lookup(name: str, table: Mapping[str, Label], data_type: str = "string") -> Element:
    """The entry for a field's value, or missing if it has none."""
    rows = (
        element("row", holding_text("key", key), holding_text("entry", entry))
        for key, entry in table.items()
    )
    pair = element("FieldColumnPair", field=name, column="key")
    entries = element("InlineTable", *rows)
    return element("MapValues", pair, entries, outputColumn="entry", dataType=data_type)


def typed(data_type: str) -> dict[str, str]:
    """The attributes that give a field its type."""
    optype = {"double": "continuous", "date": "ordinal", "dateTime": "ordinal"}
    return {"optype": optype.get(data_type, "categorical"), "dataType": data_type}
