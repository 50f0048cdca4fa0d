"""Gives the cells of a file's pieces their meaning, by the reader's rules and a model's types.

It differs from reading a dataset in two ways. A cell that cannot be read costs only its row. And
whether 1.250 or 01/02/2024 is to be read one way or the other is settled once for all the pieces.
"""

import io
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import polars as pl

from whytree.core.data.features import quoted
from whytree.core.errors import DataError
from whytree.service.cli.pieces import ANY_SIZE
from whytree.service.datasets.reading.column_parser import parse_columns
from whytree.service.datasets.reading.delimited import ColumnBuilder
from whytree.service.datasets.reading.numbers import MARKS
from whytree.service.datasets.reading.parquet import read_parquet
from whytree.service.datasets.reading.raw_table import RawTable
from whytree.service.datasets.reading.type_inference import Candidates, TextParser
from whytree.service.schemas.common import Notice
from whytree.service.schemas.datasets import ReadOptions

Found = TypeVar("Found")

STRAYS = ("not_a_number", "not_a_date", "not_a_boolean", "nul_character")
PLAIN_TYPES = (pl.String, pl.Int64, pl.Float64, pl.Boolean, pl.Date, pl.Datetime)


class Meaning(NamedTuple):
    values: pl.Series
    strays: set[int]
    """The rows whose cell could not be read. Their values are null."""
    notices: list[Notice]


@dataclass
class _Column(RawTable):
    """One column of a piece. It notes the cells that a refusal points at, and can go on without."""

    strays: set[int] = field(default_factory=set)
    _accused: list[int] = field(default_factory=list)

    def refusal(self, column: str, wrong: pl.Series, code: str, reason: str) -> DataError:
        self._accused = wrong.arg_true().to_list()
        return super().refusal(column, wrong, code, reason)

    def without_strays(self, read: Callable[[], Found]) -> Found:
        cells = self.frame.to_series()
        while True:
            try:
                return read()
            except DataError as error:
                if error.code not in STRAYS or self.strays.issuperset(self._accused):
                    raise
            self.strays.update(self._accused)
            cells = cells.clone().scatter(self._accused, None)
            self.frame = cells.to_frame()


class Meanings:
    """Show it every piece with `survey`, then `read` them. `options` declares each type."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._possible: dict[str, set[str]] = {}  # the conventions that fit all of a column
        self._proven: set[str] = set()
        self._units: dict[str, list[str]] = {}

    @property
    def has_decimal_comma(self) -> bool:
        return self._options.decimal == "," or self._proven & set(MARKS) == {","}

    def survey(self, piece: RawTable, name: str) -> None:
        self._proven |= piece.decimal_marks
        if self._options.types[name] not in ("number", "date"):
            return
        column = self._column(piece, name, self._options)
        self._proven |= column.decimal_marks
        if column.frame[name].dtype != pl.String:
            self._narrow(piece, name, set(column.decimal_marks - piece.decimal_marks))
            self._check_unit(column, name)
            return
        column.frame = column.frame.select(pl.all().str.strip_chars())

        def conventions() -> Candidates | None:
            return TextParser(column, name, self._options).read()

        if candidates := column.without_strays(conventions):
            self._proven |= candidates.proven
            self._narrow(piece, name, set(candidates.by_convention) - {""})
            self._check_unit(column, name)

    def read(self, piece: RawTable, name: str) -> Meaning:
        options = self._settled(name)
        column = self._column(piece, name, options)
        column.decimal_marks |= {mark for mark in MARKS if mark in self._proven}
        values = column.without_strays(lambda: parse_columns(column, options, ANY_SIZE)[name])
        return Meaning(values, column.strays, column.notices)

    def _narrow(self, piece: RawTable, name: str, fitting: set[str]) -> None:
        if not fitting:
            return
        self._possible[name] = self._possible.get(name, fitting) & fitting
        if not self._possible[name]:
            option = "decimal" if self._options.types[name] == "number" else "date_order"
            raise _changes(piece, name, f"Split the file there, or give `{option}`.")

    def _check_unit(self, column: _Column, name: str) -> None:
        """Beside 5%, a bare 5 could mean either, however far apart they are. $5 and 5 agree."""
        cells = column.frame[name].cast(pl.String).drop_nulls()
        if cells.str.contains("[1-9]").any():
            dropped = [notice.message for notice in column.notices if notice.code == "unit_dropped"]
            unit = [text for text in dropped if "Sc" not in map(unicodedata.category, text)][-1:]
            if self._units.setdefault(name, unit) != unit:
                raise _changes(column, name, "Write all its numbers in one unit.")

    def _settled(self, name: str) -> ReadOptions:
        """The options, with the column's convention if the whole file leaves just one."""
        possible, is_number = self._possible.get(name, set()), self._options.types[name] == "number"
        if len(possible) > 1 and not is_number:  # for numbers the reader weighs this, and says so
            possible = possible & self._proven
        if len(possible) != 1 or name in self._options.formats:
            return self._options
        settled: dict[str, Any] = {"decimal" if is_number else "date_order": min(possible)}
        return self._options.model_copy(update=settled)

    def _column(self, piece: RawTable, name: str, options: ReadOptions) -> _Column:
        cells, marks = _plainly_typed(piece.frame[name]), set(piece.decimal_marks)
        if cells.dtype == pl.String and options.types[name] == "number":
            plain = ColumnBuilder(name not in options.formats, options.decimal, options.missing)
            plain.add(cells)
            if (numbers := plain.whole()) is not None and not plain.missing_words - {""}:
                cells = numbers
                if plain.mark and cells.dtype == pl.Float64:
                    marks.add(plain.mark)
        alone: dict[str, Any] = {
            "frame": cells.to_frame(name),
            "notices": [],
            "decimal_marks": marks,
        }
        return _Column(**vars(piece) | alone)


def _changes(piece: RawTable, name: str, remedy: str) -> DataError:
    place = f"{piece.place} {piece.lines[0]}"
    message = f"Column {quoted(name)} is written another way from about {place} on. {remedy}"
    return DataError(message, "mixed_formats", name)


def _plainly_typed(cells: pl.Series) -> pl.Series:
    """Parquet has many more types, which the reader of that format narrows down or refuses."""
    if cells.dtype in PLAIN_TYPES:
        return cells
    cells.to_frame().write_parquet(file := io.BytesIO())
    return read_parquet(file, ANY_SIZE).frame.to_series()
