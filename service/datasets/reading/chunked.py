"""Reads a file of any length in constant memory, with column types that are known beforehand.

It differs from `read_table` in two ways. Blank rows stay, so that the rows line up with the file's.
And an invalid cell is reported with its chunk, where `read_table` would refuse the file.
"""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import polars as pl

from whytree.core.data.features import quoted
from whytree.core.errors import DataError
from whytree.core.notices import Notice
from whytree.service.datasets.reading import header, non_data_rows
from whytree.service.datasets.reading.column_parser import options_for, parse_columns
from whytree.service.datasets.reading.delimited import ColumnBuilder
from whytree.service.datasets.reading.missing import is_one_of
from whytree.service.datasets.reading.numbers import MARKS
from whytree.service.datasets.reading.parquet import widened
from whytree.service.datasets.reading.raw_table import CellError, RawTable, is_blank, no_rows
from whytree.service.datasets.reading.reader import Kinds, per_column, read_raw, real_columns
from whytree.service.datasets.reading.type_inference import TextParser
from whytree.service.infra.limits import Limits
from whytree.service.schemas.datasets import ReadOptions

Parsed = TypeVar("Parsed")

CHUNK_ROWS = 20_000
NO_LIMITS = Limits(rows=2**62, expanded_bytes=2**62, expansion_ratio=2**20)
INVALID_CELL_CODES = ("not_a_number", "not_a_date", "not_a_boolean", "nul_character")


class ParsedColumn(NamedTuple):
    values: pl.Series
    invalid: set[int]
    """The positions of the cells that could not be parsed. Their values are null."""


class ChunkedReader:
    """Call `scan` to learn the columns, `check` to say how to parse them, and then iterate."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self.options = path, options
        self.rows = 0
        self.separator: str | None = None
        self._notices: dict[tuple[str, str | None], Notice] = {}
        self._names: dict[str, str] = {}  # from a chunk's column names to those that are shown
        self._to_parse: list[str] = []
        # A convention is a decimal mark or a date order.
        self._possible: dict[str, set[str]] = {}  # those that fit every chunk of a column
        self._proven: set[str] = set()  # those that some column is evidence for
        self._units: dict[str, str | None] = {}
        self.largest_percentages: dict[str, float] = {}
        """Of each input that has percent signs, as a fraction."""

    @property
    def columns(self) -> list[str]:
        return list(self._names.values())

    @property
    def notices(self) -> list[Notice]:
        return list(self._notices.values())

    @property
    def has_decimal_comma(self) -> bool:
        return self.options.decimal == "," or self._proven & set(MARKS) == {","}

    def scan(self, on_progress: Callable[[], object]) -> None:
        for chunk in self._chunks():
            on_progress()
            self.rows += chunk.lines.len()
            self.separator = chunk.separator
            self.note([*chunk.notices, *_blank_row_notices(chunk)])
            self._names = header.shown_names(dict.fromkeys([*self._names, *real_columns(chunk)]))
        if not self.rows:
            raise no_rows()

    def check(self, types: Kinds, inputs: Iterable[str], others: Iterable[str]) -> None:
        """Raise whatever iterating would. `types` has every column.

        The first pass settles the conventions of `inputs`, as the last row may decide how the
        first is read. The second parses them, and `others` too.
        """
        declared = {"types": types, "labels": "exact"}
        self.options = per_column(self.options, self.columns).model_copy(update=declared)
        inputs = list(inputs)
        self._to_parse = list(dict.fromkeys([*inputs, *others]))
        for chunk in map(_without_blank_rows, self._aligned_chunks()):
            non_data_rows.check_text(chunk, self.options)
            for name in inputs:
                self._learn_conventions(chunk, name)
        for chunk in map(_without_blank_rows, self._aligned_chunks()):
            values = [self._parse(chunk, name).values for name in self._to_parse]
            non_data_rows.check_sums(chunk, chunk.frame.with_columns(values), self.options)

    def __iter__(self) -> Iterator[tuple[RawTable, dict[str, ParsedColumn]]]:
        for chunk in self._aligned_chunks():
            yield chunk, {name: self._parse(chunk, name) for name in self._to_parse}

    def note(self, notices: Iterable[Notice]) -> None:
        """Keep the first notice of each code for each column."""
        for notice in notices:
            self._notices.setdefault((notice.code, notice.feature), notice)

    def _chunks(self) -> Iterator[RawTable]:
        with self._path.open("rb") as file:
            yield from read_raw(file, self.options, NO_LIMITS, chunk_rows=CHUNK_ROWS)

    def _aligned_chunks(self) -> Iterator[RawTable]:
        """Each with all the file's columns, though a chunk of JSON Lines may lack some."""
        for chunk in self._chunks():
            nulls = pl.repeat(None, chunk.lines.len(), dtype=pl.String, eager=True)
            names = self._names.items()
            columns = {shown: chunk.frame.get_column(n, default=nulls) for n, shown in names}
            yield replace(chunk, frame=pl.DataFrame(columns))

    def _learn_conventions(self, chunk: RawTable, name: str) -> None:
        self._proven |= chunk.decimal_marks
        if (kind := self.options.types[name]) not in ("number", "date"):
            return
        options = options_for(name, self.options)
        column = _one_column(chunk, name, options)
        self._proven |= column.decimal_marks
        fitting: set[str] = set(column.decimal_marks - chunk.decimal_marks)
        unit = None
        if column.frame[name].dtype == pl.String:
            text = column.frame[name].str.strip_chars()
            column.frame = text.set(
                is_one_of(text, options.missing).fill_null(False), None
            ).to_frame()
            found, _ = _skipping_invalid(column, lambda: TextParser(column, name, options).read())
            if found is None:
                return
            self._proven |= found.proven
            fitting, unit = set(found.by_convention) - {""}, found.unit
            if unit == "%":
                sizes = next(iter(found.by_convention.values())).abs()
                self.largest_percentages[name] = max(
                    [self.largest_percentages.get(name, 0), *sizes.top_k(1)]
                )
        if fitting:
            self._possible[name] = self._possible.get(name, fitting) & fitting
            if not self._possible[name]:
                option = "decimal" if kind == "number" else "date_order"
                raise _mixed_formats(chunk, name, f"Split the file there, or give `{option}`.")
        self._check_unit(column, name, unit)

    def _check_unit(self, column: RawTable, name: str, unit: str | None) -> None:
        """Every chunk must have the same unit: beside 5%, a bare 5 is ambiguous. $5 and 5 agree."""
        if unit and "Sc" in map(unicodedata.category, unit):  # a currency symbol
            unit = None
        is_nonzero = column.frame[name].cast(pl.String).drop_nulls().str.contains("[1-9]").any()
        if is_nonzero and self._units.setdefault(name, unit) != unit:
            raise _mixed_formats(column, name, "Write all its numbers in one unit.")

    def _parse(self, chunk: RawTable, name: str) -> ParsedColumn:
        options = self._options_for(name)
        column = _one_column(chunk, name, options)
        column.decimal_marks |= {mark for mark in MARKS if mark in self._proven}
        (frame, readings), invalid = _skipping_invalid(
            column, lambda: parse_columns(column, options, NO_LIMITS)
        )
        self.note(notice for notice in column.notices if notice.code != "empty_column")
        values = frame[name]
        if name in readings and readings[name].has_zone and values.dtype.is_temporal():
            values = values.cast(pl.Datetime).dt.replace_time_zone("UTC")
        return ParsedColumn(values, invalid)

    def _options_for(self, name: str) -> ReadOptions:
        """The options, with the column's convention if the whole file leaves just one."""
        possible, is_number = self._possible.get(name, set()), self.options.types[name] == "number"
        if len(possible) > 1 and not is_number:  # `parse_columns` does this for numbers
            possible = possible & self._proven
        if len(possible) != 1 or name in self.options.formats:
            return self.options
        return self.options.model_copy(
            update={"decimal" if is_number else "date_order": min(possible)}
        )


def _one_column(chunk: RawTable, name: str, options: ReadOptions) -> RawTable:
    """A column as `read_table` would hand it to the parser, with plain numbers converted."""
    cells, marks = widened(chunk.frame[name]), set(chunk.decimal_marks)
    if cells.dtype == pl.String and options.types[name] == "number":
        plain = ColumnBuilder(
            name not in (*options.formats, *options.expected), options.decimal, options.missing
        )
        plain.add(cells)
        if (numbers := plain.whole()) is not None and not plain.missing_words - {""}:
            cells = numbers
            if plain.mark and cells.dtype == pl.Float64:
                marks.add(plain.mark)
    return replace(chunk, frame=cells.to_frame(name), notices=[], decimal_marks=marks, written={})


def _skipping_invalid(column: RawTable, parse: Callable[[], Parsed]) -> tuple[Parsed, set[int]]:
    """Call `parse` until it succeeds, each time setting the cells that it refused to null."""
    cells, invalid = column.frame.to_series(), set[int]()
    while True:
        try:
            return parse(), invalid
        except CellError as error:
            if error.code not in INVALID_CELL_CODES or invalid.issuperset(error.rows):
                raise
            invalid.update(error.rows)
            cells = cells.clone().scatter(error.rows, None)
            column.frame = cells.to_frame()


def _without_blank_rows(chunk: RawTable) -> RawTable:
    return chunk.where(~is_blank(chunk.frame)) if chunk.is_report else chunk


def _blank_row_notices(chunk: RawTable) -> Iterator[Notice]:
    blank = chunk.lines.filter(is_blank(chunk.frame)) if chunk.frame.width else chunk.lines
    is_empty = blank.is_in(list(chunk.empty_lines))
    for code, lines, what in (
        ("empty_rows", blank.filter(~is_empty), "has only empty cells, and gets a decision"),
        ("empty_lines", blank.filter(is_empty), "is empty, and only keeps its place"),
    ):
        if lines.len():
            message = f"{chunk.place.title()} {lines[0]} {what}. So does any other like it."
            yield Notice(code=code, message=message)


def _mixed_formats(chunk: RawTable, name: str, remedy: str) -> DataError:
    place = f"{chunk.place} {chunk.lines[0]}"
    message = f"Column {quoted(name)} is written another way from about {place} on. {remedy}"
    return DataError(message, "mixed_formats", name)
