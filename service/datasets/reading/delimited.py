"""Delimited text, such as CSV and TSV, read a chunk at a time.

polars is fast, but it pads a short row silently and cannot say which line is at fault. So its
result is used only if it accounts for every separator in the chunk. Any other chunk goes to the
standard library's parser, which is slow and exact.
"""

import io
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import IO

import numpy as np
import polars as pl

from whytree.core.errors import DataError
from whytree.service.datasets.reading import numbers
from whytree.service.datasets.reading.dialect import (
    Layout,
    comment_notice,
    is_comment,
    lines_of,
    parse_rows,
    read_line,
)
from whytree.service.datasets.reading.header import Row
from whytree.service.datasets.reading.missing import report_missing_words
from whytree.service.datasets.reading.raw_table import RawTable, check_shape, is_blank, no_rows
from whytree.service.infra.limits import Limits
from whytree.service.schemas.datasets import DecimalMark, ReadOptions

FIRST_CHUNK_CHARACTERS = 1 << 20
CHUNK_CHARACTERS = 8 << 20
END_OF_FILE = "\x1a"  # as DOS and mainframe transfers leave it


def read_delimited(
    text: IO[str], layout: Layout, options: ReadOptions, limits: Limits, as_text: Collection[str]
) -> RawTable:
    """The whole table. The columns in `as_text` are left as they were written.

    Plain numbers are converted chunk by chunk, so that a large table is never held as text. If such
    a column turns out to hold anything else, the file is read again for its text.
    """
    columns = {
        name: ColumnBuilder(name not in as_text, options.decimal, options.missing)
        for name in layout.names
    }
    native: dict[str, pl.DataType] = {}
    lines, notices = pl.Series(dtype=pl.Int64), layout.notices
    for chunk in _read_chunks(text, layout, options.skip_lines, native):
        notices = max(notices, chunk.notices, key=len)
        check_shape(lines.append(chunk.lines).len(), 0, limits)
        for cells in chunk.frame if chunk.frame.height else ():
            columns[cells.name].add(cells)
        native.clear()
        native |= {name: pl.Float64() for name, column in columns.items() if column.is_native}
    if lines.is_empty():
        raise no_rows()

    whole = {name: column.whole() for name, column in columns.items()}
    if to_reread := [name for name, cells in whole.items() if cells is None]:
        chunks = _read_chunks(text, layout, options.skip_lines, {})
        whole |= pl.concat([chunk.frame[to_reread] for chunk in chunks]).to_dict()

    raw = replace(_raw_table(pl.DataFrame(whole), lines, layout), notices=list(notices))
    for name, column in columns.items():
        if column.mark and raw.frame[name].dtype == pl.Float64:
            raw.decimal_marks.add(column.mark)
            raw.note_written(name, decimal_marks=(column.mark,))
        if raw.frame[name].dtype != pl.String:
            report_missing_words(raw, name, column.missing_words)
    return raw


def read_delimited_chunks(
    text: IO[str], layout: Layout, options: ReadOptions
) -> Iterator[RawTable]:
    """Every cell as text. Blank rows stay, except those that pad the end of the file."""
    held = None  # the blank rows that ended the last chunk
    for chunk in _read_chunks(text, layout, options.skip_lines, {}, keep_blank=True):
        if held is not None and held.lines.len():
            chunk.frame = held.frame.vstack(chunk.frame)
            chunk.lines = pl.concat([held.lines, chunk.lines])
            chunk.empty_lines |= held.empty_lines.intersection(held.lines)
        is_padding = is_blank(chunk.frame).cast(pl.Int8).cum_min(reverse=True) == 1
        held = chunk.where(is_padding)
        yield chunk.where(~is_padding)


def _raw_table(frame: pl.DataFrame, lines: pl.Series, layout: Layout) -> RawTable:
    separator = layout.dialect.separator
    return RawTable(frame, lines, "line", list(layout.notices), separator=separator, is_report=True)


class ColumnBuilder:
    """Collects a column's chunks, converting them for as long as they hold plain numbers."""

    def __init__(self, may_convert: bool, mark: DecimalMark | None, missing: list[str]) -> None:
        self.mark = mark
        self.missing_words: set[str] = set()
        self._missing = missing
        self._converting = may_convert
        self._needs_reread = False
        self._has_fractions = False
        self._parts: list[pl.Series] = []

    @property
    def is_native(self) -> bool:
        """Whether polars may parse it. Whole numbers must be seen as text, for leading zeros."""
        plain = self._has_fractions and self.mark == "." and not self.missing_words
        return self._converting and plain

    def add(self, cells: pl.Series) -> None:
        if self._converting and (converted := self._convert(cells)) is not None:
            self._parts.append(converted)
        elif self._converting and self._parts:
            self._converting, self._needs_reread, self._parts = False, True, []
        elif not self._needs_reread:
            self._converting = False
            self._parts.append(cells)

    def _convert(self, cells: pl.Series) -> pl.Series | None:
        if cells.dtype == pl.Float64:
            return cells if math.isfinite(cells.sum()) else None  # a finite sum has no NaN or inf
        for mark in [self.mark] if self.mark else numbers.MARKS:
            if plain := numbers.read_plain(cells, mark, self._missing, self._has_fractions):
                self.missing_words.update(plain.missing_words)
                if plain.values.dtype == pl.Float64:
                    self.mark, self._has_fractions = mark, True
                return plain.values
        return None

    def whole(self) -> pl.Series | None:
        """None if text came after chunks that had been converted to numbers."""
        if self._needs_reread:
            return None
        if self._has_fractions:
            return pl.concat([part.cast(pl.Float64) for part in self._parts])
        return pl.concat(self._parts)


def _read_chunks(
    text: IO[str],
    layout: Layout,
    skipped: Collection[int],
    types: Mapping[str, pl.DataType],
    keep_blank: bool = False,
) -> Iterator[RawTable]:
    """Chunks of rows, without the `skipped` lines.

    The caller may change `types` between chunks. A column comes as text if it is not listed, or if
    the chunk does not parse that way.
    """
    text.seek(0)
    for _ in range(layout.first_line - 1):
        read_line(text)
    line, size = layout.first_line, FIRST_CHUNK_CHARACTERS
    while content := text.read(size):
        content = (content + read_line(text)).removesuffix(END_OF_FILE)
        parsed = _parse_with_polars(content, layout, line, types)
        chunk, line = parsed or _parse_with_csv(content, text, layout, line, skipped, keep_blank)
        is_kept = ~chunk.lines.is_in(list(skipped))
        yield chunk.where(is_kept if keep_blank else is_kept & ~is_blank(chunk.frame))
        size = CHUNK_CHARACTERS


def _parse_with_polars(
    content: str, layout: Layout, line: int, types: Mapping[str, pl.DataType]
) -> tuple[RawTable, int] | None:
    """The rows and the number of the next line, or None if polars cannot be trusted with them."""
    data = (content if content.endswith("\n") else content + "\n").encode()
    separator, quote = layout.dialect
    has_quotes = quote in content
    if has_quotes and (_count(data, quote) % 2 or f"{separator} {quote}" in content):
        return None
    frame = _read_csv(data, layout, types) if types else None
    if frame is None and (frame := _read_csv(data, layout, {})) is None:
        return None
    heights = pl.repeat(1, frame.height, dtype=pl.Int64, eager=True)
    separators = _count(data, separator)
    for column in frame.select(pl.col(pl.String)) if has_quotes else ():
        separators -= int(column.str.count_matches(separator, literal=True).sum())
        heights += column.str.count_matches("\n", literal=True).fill_null(0)
    lines = _count(data, "\n")
    if separators != frame.height * (frame.width - 1) or heights.sum() != lines:
        return None
    if frame.width > layout.header_fields and not is_blank(frame[:, layout.header_fields :]).all():
        return None
    return _raw_table(frame, heights.cum_sum() - heights + line, layout), line + lines


def _read_csv(data: bytes, layout: Layout, types: Mapping[str, pl.DataType]) -> pl.DataFrame | None:
    schema = {name: types.get(name, pl.String()) for name in layout.names}
    # The empty line in front keeps polars from taking the first bytes for a compressed file's.
    try:
        return pl.read_csv(
            b"\n" + data,
            has_header=False,
            skip_lines=1,
            separator=layout.dialect.separator,
            quote_char=layout.dialect.quote,
            schema=schema,
        )
    except pl.exceptions.PolarsError:
        return None


def _count(data: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _parse_with_csv(
    content: str,
    rest: IO[str],
    layout: Layout,
    line: int,
    skipped: Collection[int],
    keep_blank: bool,
) -> tuple[RawTable, int]:
    """If the chunk ends inside a quoted field, this reads on into `rest` to finish the row."""
    end = line + content.count("\n") + (not content.endswith("\n"))
    if not (keep_blank or content.strip()):
        return _from_rows([], layout), end
    rows, empty_lines, comments, blank = [], [], [], [""] * len(layout.names)
    for row, after in parse_rows(chain(io.StringIO(content), lines_of(rest)), layout.dialect, line):
        if is_comment(row) and not _fits(row, layout):
            comments.append(row.line)
        elif any(map(str.strip, row.cells)) and row.line not in skipped:
            rows.append(_padded(row, layout))
        elif keep_blank:
            rows.append(Row(row.line, blank))
            if len(row.cells) <= 1 < len(blank):
                empty_lines.append(row.line)
        if after >= end:
            break
    chunk = replace(_from_rows(rows, layout), empty_lines=frozenset(empty_lines))
    if comments and all(notice.code != "comments_skipped" for notice in chunk.notices):
        chunk.notices.append(comment_notice(comments[0]))
    return chunk, after


def _from_rows(rows: list[Row], layout: Layout) -> RawTable:
    schema = dict.fromkeys(layout.names, pl.String)
    frame = pl.DataFrame([row.cells for row in rows], schema=schema, orient="row")
    return _raw_table(frame, pl.Series([row.line for row in rows], dtype=pl.Int64), layout)


def _fits(row: Row, layout: Layout) -> bool:
    """Whether the row has a field for each name, and only empty ones beyond them."""
    fewest, most = sorted((len(layout.names), layout.header_fields))
    return layout.named <= len(row.cells) <= most and row.width <= fewest


def _padded(row: Row, layout: Layout) -> Row:
    fields, usual = len(row.cells), len(layout.names)
    if fields == usual <= layout.header_fields:
        return row
    if _fits(row, layout):
        return Row(row.line, (row.cells + [""] * usual)[:usual])
    remedy = (
        f"Quote any value that holds a {layout.dialect.separator!r}, or give the right `separator`"
        if fields > layout.named
        else f"Complete it, or leave it out with `skip_lines={row.line}`"
    )
    message = (
        f"The file is ragged: line {row.line} has {fields} field{'s' * (fields != 1)} for "
        f"{layout.named} name{'s' * (layout.named != 1)}. {remedy}. "
        "If the names are further down, give `header_line`."
    )
    raise DataError(message, "ragged_row")
