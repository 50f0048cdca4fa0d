"""Columns of Python values, as workbooks and JSON yield them."""

from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Any

import polars as pl

from whytree.core.errors import DataError
from whytree.core.features import quoted, text_of
from whytree.service.datasets.reading.missing import is_missing_word
from whytree.service.datasets.reading.numbers import LARGEST_EXACT


def column_of(name: str, values: Sequence[Any], lines: Sequence[int], place: str) -> pl.Series:
    """Typed if all values are of one kind. Otherwise text, to be judged like a CSV column."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {dict, list}:
        line = next(
            at for at, value in zip(lines, values, strict=True) if type(value) in (dict, list)
        )
        message = f"Column {quoted(name)}, {place} {line}: a nested value. Give each part a column."
        raise DataError(message, "nested_value", name)
    if kinds <= {str}:
        return pl.Series(name, values, pl.String)
    if kinds == {bool}:
        return pl.Series(name, values, pl.Boolean)
    if kinds <= {date, datetime}:
        moments = [datetime.combine(v, time()) if type(v) is date else v for v in values]
        return pl.Series(name, moments, pl.Datetime("us"))
    if kinds <= {int, float, str} and (numbers := _numbers(name, values, kinds)) is not None:
        return numbers
    return pl.Series(name, [_spelled(value) for value in values], pl.String)


def _numbers(name: str, values: Sequence[Any], kinds: set[type]) -> pl.Series | None:
    if str in kinds:
        words = pl.Series(list({value for value in values if type(value) is str}))
        if not is_missing_word(words).all():
            return None
        values = [None if type(value) is str else value for value in values]
    if int in kinds and any(type(value) is int and abs(value) > LARGEST_EXACT for value in values):
        return None
    return pl.Series(name, values, pl.Float64 if float in kinds else pl.Int64)


def _spelled(value: Any) -> str | None:
    if value is None or value != value:
        return None
    text = text_of(value)
    # The number 1.125 must not pass for text with a thousands mark.
    return text + "0" if type(value) is float and text[-4:-3] == "." else text
