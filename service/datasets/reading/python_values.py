"""Columns of Python values, as workbooks and JSON yield them."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from typing import Any

import polars as pl

from whytree.core.data.features import quoted, text_of
from whytree.core.errors import DataError
from whytree.service.datasets.reading.header import shown_name
from whytree.service.datasets.reading.missing import is_missing_word
from whytree.service.datasets.reading.numbers import LARGEST_EXACT
from whytree.service.datasets.reading.raw_table import RawTable, Stored


def from_values(
    columns: Iterable[tuple[str, Sequence[Any]]], lines: Sequence[int], place: str
) -> RawTable:
    series, stored, written = {}, {}, {}
    for name, values in columns:
        series[name] = _column(name, values, lines, place)
        if series[name].dtype == pl.String:
            stored[shown_name(name)] = _stored(values)
        elif series[name].has_nulls() and (words := {v for v in values if type(v) is str} - {""}):
            written[name] = {"missing": words}
    return RawTable(pl.DataFrame(series), pl.Series(lines), place, stored=stored, written=written)


def _column(name: str, values: Sequence[Any], lines: Sequence[int], place: str) -> pl.Series:
    """Typed if all values are of one kind. Otherwise text, to be parsed like a CSV column."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {dict, list}:
        line = next(
            at for at, value in zip(lines, values, strict=True) if type(value) in (dict, list)
        )
        message = f"Column {quoted(name)}, {place} {line}: a list. Give each of its items a column."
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
    spelled = [None if value is None or value != value else text_of(value) for value in values]
    return pl.Series(name, spelled, pl.String)


def _stored(values: Sequence[Any]) -> Stored:
    return {text_of(value): value for value in values if type(value) in (float, date, datetime)}


def _numbers(name: str, values: Sequence[Any], kinds: set[type]) -> pl.Series | None:
    if str in kinds:
        words = pl.Series(list({value for value in values if type(value) is str}))
        if not is_missing_word(words).all():
            return None
        values = [None if type(value) is str else value for value in values]
    if int in kinds and any(type(value) is int and abs(value) > LARGEST_EXACT for value in values):
        return None
    return pl.Series(name, values, pl.Float64 if float in kinds else pl.Int64)
