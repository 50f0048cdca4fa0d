"""The raw table that every format is read into, before its columns are parsed; and size limits."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import polars as pl

from whytree.core.data.features import quoted
from whytree.core.errors import DataError
from whytree.core.notices import Notice
from whytree.service.infra.limits import MIB, Limits
from whytree.service.schemas.datasets import DecimalMark, Kind

FREE_EXPANSION = 128 * MIB  # up to here, a file may expand by any ratio
CELL_BYTES = 4  # the size counted for each cell, as compression can make a cell take none
MOST_SHOWN = 5

Stored = dict[str, float | date]


class CellError(DataError):
    """An error about particular cells of one column. `rows` are their positions."""

    rows: pl.Series


@dataclass
class RawTable:
    """A file's columns, or one chunk of them. Each is text unless it already has a sure type."""

    frame: pl.DataFrame
    lines: pl.Series
    """Where each row is in the source, counted from 1."""
    place: str = "line"
    """What messages call such a position: a line or a row."""
    notices: list[Notice] = field(default_factory=list)
    decimal_marks: set[DecimalMark] = field(default_factory=set)
    """The marks that the source is known to use."""
    separator: str | None = None
    stored: dict[str, Stored] = field(default_factory=dict)
    """For a column of text, the spellings that the source held as real numbers or dates."""
    types: dict[str, Kind] = field(default_factory=dict)
    """The types that the source declares for columns of text. An option overrides them."""
    is_report: bool = False
    """Whether the format is one that people add titles and totals to: delimited text or a sheet."""
    empty_lines: frozenset[int] = frozenset()
    """Among blank rows that were kept, the lines that lack even separators."""

    written: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By column, the fields of its `Reading`. One that is written plainly has no entry."""

    def note_written(self, column: str, **fields: Any) -> None:
        self.written.setdefault(column, {}).update(fields)

    def notice(self, code: str, column: str | None, message: str) -> None:
        self.notices.append(Notice(code=code, feature=column, message=message))

    def where(self, is_kept: pl.Series) -> "RawTable":
        """The rows for which `is_kept` is true."""
        drops_cells = self.frame.width and not is_kept.all()
        frame = self.frame.filter(is_kept) if drops_cells else self.frame
        return replace(self, frame=frame, lines=self.lines.filter(is_kept))

    def refusal(self, column: str, wrong: pl.Series, code: str, reason: str) -> DataError:
        """An error that points at the first cell of `column` for which `wrong` holds."""
        rows = wrong.arg_true()
        value = self.frame[column].slice(rows[0], 1).cast(pl.String).item()
        more = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        where = f"Column {quoted(column)}, {self.place} {self.lines[rows[0]]}"
        error = CellError(f"{where}: {quoted(value)}{more} {reason}", code, column)
        error.rows = rows
        return error

    def refusal_of(self, column: str, texts: pl.Series, code: str, reason: str) -> DataError:
        """The same, for the cells that hold one of `texts`."""
        return self.refusal(column, self.frame[column].is_in(texts.implode()), code, reason)


def is_blank(frame: pl.DataFrame) -> pl.Series:
    """For each row, whether all its cells are null or whitespace."""
    blank = pl.repeat(True, frame.height, eager=True)
    for column in frame:
        spaces = column.str.strip_chars() == "" if column.dtype == pl.String else False
        blank &= column.is_null() | spaces
        if not blank.any():
            break
    return blank


def listed(values: Iterable[object]) -> str:
    """The first few of some values, for a message."""
    values = list(values)
    more = f" and {len(values) - MOST_SHOWN:,} more" if len(values) > MOST_SHOWN else ""
    return ", ".join(map(quoted, values[:MOST_SHOWN])) + more


def check_shape(rows: int, columns: int, limits: Limits) -> None:
    for limit, count in (("rows", rows), ("columns", columns)):
        if count > getattr(limits, limit):
            message = (
                f"The table has more than {getattr(limits, limit):,} {limit}. "
                f"Send fewer, or raise WHYTREE_LIMITS__{limit.upper()}."
            )
            raise DataError(message, "too_large")


def allowance(packed: int, limits: Limits) -> int:
    """The bytes that `packed` bytes may expand to."""
    return min(limits.expanded_bytes, max(FREE_EXPANSION, packed * limits.expansion_ratio))


def check_expansion(packed: int, expanded: int, limits: Limits) -> None:
    most = allowance(packed, limits)
    if expanded > most:
        limit = "EXPANDED_BYTES" if most == limits.expanded_bytes else "EXPANSION_RATIO"
        message = (
            f"The table expands to more than {most:,} bytes. "
            f"Send a smaller one or plain CSV, or raise WHYTREE_LIMITS__{limit}."
        )
        raise DataError(message, "too_large")


def text_bytes(frame: pl.DataFrame) -> int:
    texts = (cells for cells in frame if cells.dtype == pl.String)
    return sum(int(cells.str.len_bytes().cast(pl.Int64).sum()) for cells in texts)


def no_rows() -> DataError:
    message = "The table is empty. It needs a line of column names and at least one row."
    return DataError(message, "empty_table")
