"""Rows as objects: a JSON file, JSON Lines, or the rows of a request."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any

from whytree.core.data.features import quoted
from whytree.core.errors import DataError
from whytree.service.datasets.reading import header, raw_table
from whytree.service.datasets.reading.python_values import from_values
from whytree.service.infra.limits import Limits

SPACE = re.compile(r"\s*")


def read_json(text: IO[str], limits: Limits, keep_blank: bool = False) -> raw_table.RawTable:
    """One document or many: JSON Lines is the case of one object to a line."""
    text.seek(0)
    documents = _documents(text.read())
    first, second = next(documents, None), next(documents, None)
    if first is None:
        raise raw_table.no_rows()
    if second is not None:
        return read_objects(chain([first, second], documents), limits, "line", keep_blank)
    return read_objects(enumerate(_rows_in(first[1]), 1), limits, "row", keep_blank)


def _documents(text: str) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    line, counted, end = 1, 0, 0
    while (start := _skip_space(text, end)) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            document, end = decoder.raw_decode(text, start)
        except DataError:
            raise
        except (ValueError, RecursionError) as error:
            raise DataError(f"The file is not valid JSON: {error}.", "invalid_json") from None
        yield line, document


def _skip_space(text: str, start: int) -> int:
    space = SPACE.match(text, start)
    return space.end() if space else start


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        message = f"An object has the key {quoted(name)} twice. Give each column its own name."
        raise DataError(message, "duplicate_column")
    return members


def _rows_in(document: Any) -> list[Any]:
    """A list of rows, an object that wraps one, an object of columns, or a single row."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if all(isinstance(value, dict) for value in document.values()):  # pandas, by default
        index = dict.fromkeys(key for column in document.values() for key in column)
        if all(map(str.isdecimal, index)) and all(len(c) == len(index) for c in document.values()):
            return [{name: column[key] for name, column in document.items()} for key in index]
    lists = [value for value in document.values() if isinstance(value, list)]
    tables = [rows for rows in lists if rows and isinstance(rows[0], dict)]
    if len(tables) == 1:
        return tables[0]
    if len(lists) == len(document) and len(set(map(len, lists))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    return [document]


def read_objects(
    records: Iterable[tuple[int, Any]], limits: Limits, place: str, keep_blank: bool = False
) -> raw_table.RawTable:
    """`records` are rows with their positions. A key that a row lacks is a missing value."""
    columns = _Columns(limits)
    lines: list[int] = []
    for line, record in records:
        if not isinstance(record, dict):
            message = f'{place.title()} {line} is not an object such as {{"age": 31}}.'
            raise DataError(message, "not_a_table")
        if keep_blank or any(value is not None and value != "" for value in record.values()):
            columns.add(record, len(lines))
            lines.append(line)
    if not lines:
        raise raw_table.no_rows()
    try:
        names = header.column_names(list(columns.values))
        padded = (cells + [None] * (len(lines) - len(cells)) for cells in columns.values.values())
        read = from_values(zip(names, padded, strict=True), lines, place)
    except UnicodeError:
        message = "The table holds half of a surrogate pair, which is no character. Remove it."
        raise DataError(message, "bad_encoding") from None
    read.decimal_marks.add(".")
    for key, name in columns.merged.items():
        read.notice("names_merged", name, f"The key {quoted(key)} was read as {quoted(name)}.")
    return read


class _Columns:
    """Gathers values by key. Keys that differ only in case or spacing, and never meet, are one."""

    def __init__(self, limits: Limits) -> None:
        self.values: dict[str, list[Any]] = {}
        self.merged: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._by_key: dict[str, list[Any]] = {}
        self._limits = limits
        self._cells_given = 0

    def add(self, record: dict[str, Any], row: int) -> None:
        for key, value in record.items():
            values = self._by_key.get(key) or self._open(key, record)
            if len(values) > row:
                message = f"A row has {quoted(key)} in two spellings. Keep one."
                raise DataError(message, "duplicate_column")
            if len(values) < row:
                values += [None] * (row - len(values))
            values.append(value)
        self._cells_given += len(record)
        if row % 100 == 0 or row >= self._limits.rows:
            self._check_size(row + 1)

    def _open(self, key: str, record: dict[str, Any]) -> list[Any]:
        name = self._names.setdefault(header.loosely(key), key)
        if name in record:
            name = key
        else:
            self.merged[key] = name
        self._by_key[key] = self.values.setdefault(name, [])
        raw_table.check_shape(0, len(self.values), self._limits)
        return self._by_key[key]

    def _check_size(self, rows: int) -> None:
        """Rows that share few keys make a table far larger than themselves."""
        raw_table.check_shape(rows, 0, self._limits)
        raw_table.check_expansion(self._cells_given, 8 * rows * len(self.values), self._limits)
