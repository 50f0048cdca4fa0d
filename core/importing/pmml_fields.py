"""A PMML document's fields, and what its predicates say of their values.

A field's values are cut into *cells* that no predicate divides. A number's cells are ranges, a
category has a cell to itself, and the last cell is always the missing value.
"""

import math
import operator
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from whytree.core.arrays import Array, Floats
from whytree.core.data.features import Label, spelling_of, tidy
from whytree.core.importing.source import UNLISTED, float32_threshold, unsupported

FALSE, UNKNOWN, TRUE = 0.0, 0.5, 1.0
"""So that "and" is the least, and "or" the greatest."""

_NUMBERS = ("integer", "float", "double")
_ITEM = re.compile(r'"((?:\\"|[^"])*)"|(\S+)')
_COMPARISONS = {
    "equal": operator.eq,
    "notEqual": operator.ne,
    "lessThan": operator.lt,
    "lessOrEqual": operator.le,
    "greaterThan": operator.gt,
    "greaterOrEqual": operator.ge,
}


@dataclass(frozen=True)
class Field:
    name: str
    is_ordered: bool
    cells: list[Any]
    """The greatest number of each range, or each category and then perhaps `UNLISTED`."""
    read_as: Array
    """What predicates see in each cell. None is missing."""
    bounds: tuple[float, float] | None


class _Alias(NamedTuple):
    """A name by which predicates ask about an input."""

    input: str
    data_type: str
    is_rounded: bool
    """Whether the value has been a float32 on its way, as it may have before it is a double."""


class Fields:
    """The inputs of a TreeModel. A derived field may only be another name or type for one."""

    def __init__(self, document: Element, model: Element) -> None:
        declared = {f.attrib["name"]: f for f in document.iterfind("DataDictionary/DataField")}
        types = {name: each.attrib["dataType"] for name, each in declared.items()}
        self._aliases = {name: _Alias(name, own, own == "float") for name, own in types.items()}
        for derived in (*document.iterfind("*/DerivedField"), *model.iterfind("*/DerivedField")):
            same, own = derived.find("FieldRef"), derived.attrib["dataType"]
            if same is None or same.get("mapMissingTo") or same.get("field") not in self._aliases:
                continue
            name, before, is_rounded = self._aliases[same.attrib["field"]]
            if own == before or (own in ("float", "double") and before in _NUMBERS):
                alias = _Alias(name, own, is_rounded or own == "float")
                self._aliases[derived.attrib["name"]] = alias
        self._aliases |= {read: self._aliases[name] for read, name in _loose_texts(document)}
        constants = defaultdict[str, list[tuple[str, _Alias]]](list)
        for predicate in model.iterfind("Node//*[@field]"):
            alias = self._resolve(predicate)
            constants[alias.input] += [(text, alias) for text in _constants(predicate)]
        mined = model.iterfind("MiningSchema/MiningField")
        active = {f.attrib["name"]: f for f in mined if f.get("usageType", "active") == "active"}
        self.inputs = {n: _field(declared[n], f, constants[n]) for n, f in active.items()}
        self.declared = declared

    def of(self, predicate: Element) -> Field | None:
        """The one field that a predicate asks about. None for a constant."""
        names = {self._resolve(part).input for part in predicate.iter() if part.get("field")}
        if len(names) > 1:
            what = f"A PMML predicate on several fields at once ({', '.join(sorted(names))})"
            raise unsupported(what, "Export the tree without surrogate splits.")
        return self.inputs[names.pop()] if names else None

    def truth(self, predicate: Element, field: Field) -> Floats:
        """In each of the field's cells."""
        kind = predicate.get("operator") or predicate.get("booleanOperator") or predicate.tag
        is_missing = np.equal(field.read_as, np.array(None))
        if kind in ("True", "False"):
            return np.full(len(is_missing), TRUE if kind == "True" else FALSE)
        if kind in ("isMissing", "isNotMissing"):
            return np.asarray(is_missing == (kind == "isMissing"), float)
        if kind in ("and", "or", "surrogate"):
            parts = np.array([self.truth(p, field) for p in predicate if p.tag != "Extension"])
            if kind == "surrogate":
                return np.asarray(parts[(parts != UNKNOWN).argmax(axis=0), range(parts.shape[1])])
            return np.asarray(parts.min(axis=0) if kind == "and" else parts.max(axis=0))
        found = np.full(len(is_missing), UNKNOWN)
        found[~is_missing] = self._holds(predicate, kind, field, field.read_as[~is_missing])
        return found

    def _holds(self, predicate: Element, kind: str, field: Field, values: Array) -> Any:
        alias, constants = self._resolve(predicate), _constants(predicate)
        if kind in ("isIn", "isNotIn", "equal", "notEqual") and not field.is_ordered:
            listed = {parse(text, alias.data_type) for text in constants}
            return [(value in listed) == (kind in ("isIn", "equal")) for value in values]
        if kind not in _COMPARISONS or not field.is_ordered:
            what = f"The PMML operator {kind!r} on {field.name!r}"
            raise unsupported(what, "Compare numbers with thresholds, and categories with lists.")
        numbers = values.astype(np.float32 if alias.is_rounded else float).astype(float)
        return _COMPARISONS[kind](numbers, _limit(constants[0], alias))

    def _resolve(self, predicate: Element) -> _Alias:
        if (name := predicate.attrib["field"]) not in self._aliases:
            raise unsupported(f"The PMML derived field {name!r}", "A tree must ask of its inputs.")
        return self._aliases[name]


def _loose_texts(document: Element) -> Iterator[tuple[str, str]]:
    """The fields in which our own export overlooks case and outer spaces, each with its input.

    Every model reads text in that way. A field that knows other spellings too is not among them.
    """
    if document.find("Header/Application[@name='whytree']") is None:
        return
    derived = {each.attrib["name"]: each for each in document.iterfind("*/DerivedField")}
    for read, definition in derived.items():
        if read.startswith("read("):
            name, *steps = (each.attrib["field"] for each in definition.iter("FieldRef"))
            rows = (row for step in steps if step in derived for row in derived[step].iter("row"))
            if all(len({spelling_of(cell.text or "") for cell in row}) == 1 for row in rows):
                yield read, name


def parse(text: str, data_type: str) -> Label:
    if data_type == "boolean":
        return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
    return tidy(float(text)) if data_type in _NUMBERS else text


def _constants(predicate: Element) -> list[str]:
    if (listed := predicate.findtext("Array")) is not None:
        return [bare or quoted.replace('\\"', '"') for quoted, bare in _ITEM.findall(listed)]
    return [] if predicate.get("value") is None else [predicate.attrib["value"]]


def _field(declared: Element, mined: Element, constants: list[tuple[str, _Alias]]) -> Field:
    name, data_type = declared.attrib["name"], declared.attrib["dataType"]
    is_ordered = (mined.get("optype") or declared.get("optype")) == "continuous"
    treatment = mined.get("invalidValueTreatment", "returnInvalid")
    values = declared.findall("Value")
    valid = [v.attrib["value"] for v in values if v.get("property", "valid") == "valid"]
    special = [v for v in values if v.get("property", "valid") != "valid"]
    intervals = [] if treatment == "asIs" else declared.findall("Interval")
    faults = {
        f"the type {data_type}": data_type not in (*_NUMBERS, "string", "boolean"),
        "outliers": mined.get("outliers", "asIs") != "asIs",
        "values that stand for missing": any(v.get("value") not in ("", "NaN") for v in special),
        "several intervals": len(intervals) > 1,
        f"invalidValueTreatment {treatment}": treatment == "asValue"
        or (treatment == "asMissing" and bool(intervals)),
    }
    if fault := next((fault for fault, holds in faults.items() if holds), None):
        raise unsupported(f"The PMML field {name!r}, with {fault},", "Export it without.")
    filled = mined.get("missingValueReplacement")
    missing = None if filled is None else parse(filled, data_type)
    cells: list[Any]
    if is_ordered:
        cells = [*sorted({cut for each in constants for cut in _cuts(*each)}), math.inf]
    else:
        texts = valid or [*(text for text, _ in constants), *filter(None, [filled])]
        cells = list(dict.fromkeys(parse(text, data_type) for text in texts))
        if data_type == "boolean":
            cells = [False, True]
        elif not valid or treatment != "returnInvalid":
            cells.append(UNLISTED)
    as_missing = valid and treatment == "asMissing"
    read_as = [missing if cell is UNLISTED and as_missing else cell for cell in cells]
    bounds = _bounds(intervals[0]) if intervals else None
    return Field(name, is_ordered, cells, np.array([*read_as, missing], object), bounds)


def _limit(text: str, alias: _Alias) -> float:
    return float(np.float32(text) if alias.data_type == "float" else text)


def _cuts(text: str, alias: _Alias) -> list[float]:
    """The greatest numbers that are under a constant, and at most it."""
    limit = _limit(text, alias)
    if not alias.is_rounded:
        return [math.nextafter(limit, -math.inf), limit]
    return [float(float32_threshold(np.array([limit]), each)[0]) for each in (False, True)]


def _bounds(interval: Element) -> tuple[float, float]:
    largest, closure = float(np.finfo(float).max), interval.attrib["closure"]
    low, high = (
        float(interval.get("leftMargin", -largest)),
        float(interval.get("rightMargin", largest)),
    )
    return (
        math.nextafter(low, high) if closure.startswith("open") else low,
        math.nextafter(high, low) if closure.endswith("Open") else high,
    )
