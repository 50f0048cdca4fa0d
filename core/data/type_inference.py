"""What kind of feature a training column is. Its type decides; text is never guessed at."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Any

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.data.features import (
    MICROSECONDS_A_DAY,
    STORABLE_INTEGERS,
    UNSEEN,
    Feature,
    Kind,
    Label,
    is_missing,
    is_number,
    is_pandas_range,
    looks_like_number,
    quoted,
    text_of,
    whole_number,
)
from whytree.core.data.sources import Coded, Column, as_coded, nan_as_missing
from whytree.core.errors import DataError


def infer_feature(name: str, column: Column, categorical: bool) -> Feature:
    """A feature's kind and categories. Its range and missing values are noted after encoding."""
    if isinstance(column, np.ndarray) and not categorical:
        if column.dtype.kind != "M":
            return Feature(name, "number")
        moments = column[~np.isnat(column)].view(np.int64)
        return Feature(name, "date", has_time=bool((moments % MICROSECONDS_A_DAY).any()))

    coded = as_coded(column)
    if coded.untyped and (feature := _spelled_numbers(name, coded, categorical)):
        return feature
    values = [value for value in coded.values if not is_missing(value)]
    kinds = Counter(_kind_of(name, value) for value in values)
    kind = kinds.most_common(1)[0][0] if kinds else "category"
    if kind == "boolean" and len(kinds) == 1:
        return Feature(name, "boolean", (False, True))
    if categorical or coded.declared or set(kinds) <= {"category"}:
        return Feature(name, "category", _categories(name, values, set(kinds) == {"number"}))
    if len(kinds) > 1:
        odd_one = next(value for value in values if _kind_of(name, value) != kind)
        message = (
            f"{name!r} holds {quoted(odd_one)} among values of another type. Correct it, or name "
            "the column in categorical_features."
        )
        raise DataError(message, "mixed_types", name)
    has_time = any(isinstance(value, datetime) and value.time() != time() for value in values)
    return Feature(name, kind, has_time=has_time)


def ordinal_feature(name: str, column: Column, given: Sequence[Any] | None) -> Feature | None:
    """The feature for a column whose levels are `given` or are in its type, and else None."""
    declared = given or (column.levels if isinstance(column, Coded) else None) or ()
    levels = [level for level in declared if not is_missing(level)]
    kinds = {_kind_of(name, level) for level in levels}
    if kinds <= {"boolean"}:
        return None
    categories = tuple(dict.fromkeys(_labels(name, levels, kinds == {"number"})))
    return Feature(name, "category", categories, is_ordinal=True)


def check_levels(feature: Feature, column: Column, codes: Floats) -> None:
    """Refuse a training column with a value that has no place in its feature's order."""
    if feature.is_ordinal and (codes == UNSEEN).any():
        coded = as_coded(column)
        value = coded.values[coded.positions[np.argmax(codes == UNSEEN)]]
        message = (
            f"{feature.name!r} holds {quoted(value)}, which is not one of its levels "
            f"{list(feature.categories[:20])}. Correct it, or give it a place in ordered."
        )
        raise DataError(message, "unknown_level", feature.name)


def _spelled_numbers(name: str, column: Coded, categorical: bool) -> Feature | None:
    """The feature for numbers that numpy made text, unless reading them would merge categories."""
    texts = [text for text in nan_as_missing(column).values if not is_missing(text)]
    if not all(map(looks_like_number, texts)):
        return None
    if not categorical:
        return Feature(name, "number")
    categories = _categories(name, texts, numeric=True)
    return Feature(name, "category", categories) if len(categories) == len(texts) else None


def _categories(name: str, values: list[Any], numeric: bool) -> tuple[Label, ...]:
    return tuple(sorted(set(_labels(name, values, numeric))))


def _labels(name: str, values: list[Any], numeric: bool) -> list[Any]:
    """Numbers if all can be kept exactly, and else text."""
    if numeric and all((whole_number(value) or 0) in STORABLE_INTEGERS for value in values):
        return list(map(Feature(name, "category", categories=(0,)).clean, values))
    return list(map(text_of, values))


def _kind_of(name: str, value: Any) -> Kind:
    if isinstance(value, str) or is_pandas_range(value):
        return "category"
    if isinstance(value, bool):
        return "boolean"
    if is_number(value):
        return "number"
    if isinstance(value, date):
        return "date"
    message = f"{name!r} holds {quoted(value)}. Cells must be numbers, text, booleans or dates."
    raise DataError(message, "wrong_type", name)
