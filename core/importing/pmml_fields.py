"""A PMML document's fields, and what its predicates say of their values.

A field's values are cut into *cells* that no predicate divides. A number's cells are ranges, a
category has a cell to itself, and the last cell is always the missing value.
"""

import math
import operator
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from whytree.core.arrays import Array, Floats
from whytree.core.data.features import Label, tidy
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


class Fields:
    """The inputs of a TreeModel. A derived field may only be another name or type for one."""

    def __init__(self, document: Element, model: Element) -> None:
        declared = {f.attrib["name"]: f for f in document.iterfind("DataDictionary/DataField")}
        self._aliases = {name: (name, f.attrib["dataType"]) for name, f in declared.items()}
        for derived in (*document.iterfind("*/DerivedField"), *model.iterfind("*/DerivedField")):
            same = derived.find("FieldRef")
            if same is not None and same.get("mapMissingTo") is None:
                name, data_type = self._aliases.get(same.attrib["field"], ("", ""))
                own = derived.attrib["dataType"]
                if own == data_type or (own in ("float", "double") and data_type in _NUMBERS):
                    narrower = "float" if "float" in (own, data_type) else data_type
                    self._aliases[derived.attrib["name"]] = name, narrower
        constants = defaultdict[str, list[tuple[str, str]]](list)
        for predicate in model.iterfind("Node//*[@field]"):
            name, data_type = self._resolve(predicate)
            constants[name] += [(text, data_type) for text in _constants(predicate)]
        mined = model.iterfind("MiningSchema/MiningField")
        active = {f.attrib["name"]: f for f in mined if f.get("usageType", "active") == "active"}
        self.inputs = {n: _field(declared[n], f, constants[n]) for n, f in active.items()}
        self.declared = declared

    def of(self, predicate: Element) -> Field | None:
        """The one field that a predicate asks about. None for a constant."""
        names = {self._resolve(part)[0] for part in predicate.iter() if part.get("field")}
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
        data_type = self._resolve(predicate)[1]
        constants = [parse(text, data_type) for text in _constants(predicate)]
        if kind in ("isIn", "isNotIn", "equal", "notEqual") and not field.is_ordered:
            listed = set(constants)
            return [(value in listed) == (kind in ("isIn", "equal")) for value in values]
        if kind not in _COMPARISONS or not field.is_ordered:
            what = f"The PMML operator {kind!r} on {field.name!r}"
            raise unsupported(what, "Compare numbers with thresholds, and categories with lists.")
        precision = np.float32 if data_type == "float" else np.float64
        return _COMPARISONS[kind](values.astype(precision), precision(constants[0]))

    def _resolve(self, predicate: Element) -> tuple[str, str]:
        if (name := predicate.attrib["field"]) not in self._aliases:
            raise unsupported(f"The PMML derived field {name!r}", "A tree must ask of its inputs.")
        return self._aliases[name]


def parse(text: str, data_type: str) -> Label:
    if data_type == "boolean":
        return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
    return tidy(float(text)) if data_type in _NUMBERS else text


def _constants(predicate: Element) -> list[str]:
    if (listed := predicate.findtext("Array")) is not None:
        return [bare or quoted.replace('\\"', '"') for quoted, bare in _ITEM.findall(listed)]
    return [] if predicate.get("value") is None else [predicate.attrib["value"]]


def _field(declared: Element, mined: Element, constants: list[tuple[str, str]]) -> Field:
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


def _cuts(text: str, data_type: str) -> list[float]:
    """The greatest numbers that are under a constant, and at most it."""
    if data_type != "float":
        return [math.nextafter(float(text), -math.inf), float(text)]
    constant = np.array([float(text)], np.float32)
    return [float(float32_threshold(constant, inclusive)[0]) for inclusive in (False, True)]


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
