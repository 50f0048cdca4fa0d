"""Rows as objects: a JSON file, JSON Lines, or the rows of a request."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import IO, Any

from whytree.core.data.features import quoted
from whytree.core.data.nested import flatten
from whytree.core.errors import DataError
from whytree.core.notices import Notice
from whytree.service.datasets.reading import header, raw_table
from whytree.service.datasets.reading.python_values import from_values
from whytree.service.datasets.reading.raw_table import RawTable
from whytree.service.infra.limits import Limits

NOT_SPACE = re.compile(r"\S")


def read_json(text: IO[str], limits: Limits, keep_blank: bool = False) -> RawTable:
    """One document or many: JSON Lines is the case of one object to a line."""
    text.seek(0)
    documents = _documents(text.read())
    first, second = next(documents, None), next(documents, None)
    if first is None:
        raise raw_table.no_rows()
    if second is not None:
        return read_objects(chain([first, second], documents), limits, "line", keep_blank)
    return read_objects(enumerate(_rows_in(first[1]), 1), limits, "row", keep_blank)


def read_json_chunks(text: IO[str], limits: Limits, chunk_rows: int) -> Iterator[RawTable]:
    """JSON Lines come in chunks, and any other JSON as a single one. Blank rows stay."""
    if not _is_json_lines(text):
        yield read_json(text, limits, keep_blank=True)
        return
    text.seek(0)
    line = 1
    while lines := list(islice(text, chunk_rows)):
        if (content := "".join(lines)).strip():
            yield read_objects(_documents(content, line), limits, "line", keep_blank=True)
        line += len(lines)


def _is_json_lines(text: IO[str]) -> bool:
    text.seek(0)
    head = list(islice(filter(str.strip, text), 2))
    with suppress(ValueError, RecursionError):
        return len(head) == 2 and isinstance(json.loads(head[0]), dict)
    return False


def _documents(text: str, first_line: int = 1) -> Iterator[tuple[int, Any]]:
    """Each top-level JSON value, with the line on which it starts."""
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    line, counted, end = first_line, 0, 0
    while found := NOT_SPACE.search(text, end):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        try:
            document, end = decoder.raw_decode(text, counted)
        except DataError:
            raise
        except (ValueError, RecursionError) as error:
            note = f" Lines are counted from line {first_line:,}." if first_line > 1 else ""
            raise DataError(f"The file is not valid JSON: {error}.{note}", "invalid_json") from None
        yield line, document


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
    if all(isinstance(value, dict) for value in document.values()):  # pandas' default layout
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
    objects: Iterable[tuple[int, Any]], limits: Limits, place: str, keep_blank: bool = False
) -> RawTable:
    """`objects` are rows with their positions. A key that a row lacks is a missing value."""
    columns = _Columns(limits)
    lines: list[int] = []
    for line, members in objects:
        if not isinstance(members, dict):
            message = f'{place.title()} {line} is not an object such as {{"age": 31}}.'
            raise DataError(message, "not_a_table")
        if dict in map(type, members.values()):
            members = _flattened(members, f"{place.title()} {line}")
        if keep_blank or any(value is not None and value != "" for value in members.values()):
            columns.add(members, len(lines))
            lines.append(line)
    if not lines:
        raise raw_table.no_rows()
    columns.drop_null_objects()
    notices = columns.set_lists_aside(as_text=keep_blank)
    try:
        names = header.column_names(list(columns.values), notices)
        padded = (cells + [None] * (len(lines) - len(cells)) for cells in columns.values.values())
        read = from_values(zip(names, padded, strict=True), lines, place)
    except UnicodeError:
        message = "The table holds half of a surrogate pair, which is no character. Remove it."
        raise DataError(message, "bad_encoding") from None
    read.decimal_marks.add(".")
    read.notices += notices
    for key, name in columns.merged.items():
        read.notice("names_merged", name, f"The key {quoted(key)} was read as {quoted(name)}.")
    return read


def _flattened(members: dict[str, Any], where: str) -> dict[str, Any]:
    try:
        return flatten(members)
    except DataError as error:
        raise DataError(f"{where}: {error.message}", error.code, error.feature) from None


class _Columns:
    """Collects values by key. Keys that differ in case or spacing merge, unless a row has both."""

    def __init__(self, limits: Limits) -> None:
        self.values: dict[str, list[Any]] = {}
        self.merged: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._by_key: dict[str, list[Any]] = {}
        self._limits = limits
        self._cells_given = 0

    def add(self, members: dict[str, Any], row: int) -> None:
        for key, value in members.items():
            values = self._by_key.get(key) or self._open(key, members)
            if len(values) > row:
                message = f"A row has {quoted(key)} in two spellings. Keep one."
                raise DataError(message, "duplicate_column")
            if len(values) < row:
                values += [None] * (row - len(values))
            values.append(value)
        self._cells_given += len(members)
        if row % 100 == 0 or row >= self._limits.rows:
            self._check_size(row + 1)

    def drop_null_objects(self) -> None:
        """Where other rows have `car.age`, a null `car` is a missing object and not a column."""
        names = list(self.values)
        for name, cells in list(self.values.items()):
            is_null = all(cell is None for cell in cells)
            if is_null and any(other.startswith(f"{name}.") for other in names):
                del self.values[name]

    def set_lists_aside(self, as_text: bool) -> list[Notice]:
        """A column that holds nothing but lists is no input. It is left out, or kept as text."""
        notices = []
        for name, cells in list(self.values.items()):
            if list in (kinds := set(map(type, cells))) and kinds <= {list, type(None)}:
                if as_text:
                    self.values[name] = [None if c is None else json.dumps(c) for c in cells]
                elif len(self.values) > 1:
                    del self.values[name]
                    message = f"{quoted(name)} holds lists, and was left out."
                    notices.append(Notice(code="lists_skipped", message=message))
        return notices

    def _open(self, key: str, members: dict[str, Any]) -> list[Any]:
        name = self._names.setdefault(header.name_key(key), key)
        if name in members:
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
