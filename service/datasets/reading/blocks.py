"""Splits delimited text into rows and fields, a block at a time.

polars is fast, but it pads a short row in silence and cannot say which line is at fault. So its
result is taken only if it accounts for every separator in the block. Any other block goes to the
standard library's parser, which is slow and exact.
"""

import io
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from whytree.core.errors import DataError
from whytree.service.datasets.reading.dialect import Layout, lines_of, read_line, records
from whytree.service.datasets.reading.header import Row

FIRST_BLOCK_CHARACTERS = 1 << 20
BLOCK_CHARACTERS = 8 << 20
END_OF_FILE = "\x1a"  # as DOS and mainframe transfers leave it


class Block(NamedTuple):
    frame: pl.DataFrame
    lines: pl.Series
    next_line: int
    spacers: Sequence[int] = ()
    """If blank rows are kept: the lines that are empty, without even separators."""


def read_blocks(
    text: IO[str],
    layout: Layout,
    skipped: Collection[int],
    types: Mapping[str, pl.DataType],
    keep_blank: bool = False,
) -> Iterator[Block]:
    """Blocks of rows, without the `skipped` lines.

    `types` is looked at again for each block. A column comes as text if it is not in there, or if
    the block does not parse that way.
    """
    text.seek(0)
    for _ in range(layout.first_line - 1):
        read_line(text)
    line, size = layout.first_line, FIRST_BLOCK_CHARACTERS
    while piece := text.read(size):
        piece = (piece + read_line(text)).removesuffix(END_OF_FILE)
        block = _quickly(piece, layout, line, types)
        block = block or _exactly(piece, text, layout, line, skipped, keep_blank)
        is_kept = ~block.lines.is_in(list(skipped))
        if not keep_blank:
            is_kept &= ~is_blank(block.frame)
        if not is_kept.all():
            frame, lines = block.frame.filter(is_kept), block.lines.filter(is_kept)
            block = block._replace(frame=frame, lines=lines)
        yield block
        line, size = block.next_line, BLOCK_CHARACTERS


def is_blank(frame: pl.DataFrame) -> pl.Series:
    blank = pl.repeat(True, frame.height, eager=True)
    for column in frame:
        spaces = column.str.strip_chars() == "" if column.dtype == pl.String else False
        blank &= column.is_null() | spaces
        if not blank.any():
            break
    return blank


def _quickly(
    piece: str, layout: Layout, line: int, types: Mapping[str, pl.DataType]
) -> Block | None:
    data = (piece if piece.endswith("\n") else piece + "\n").encode()
    separator, quote = layout.dialect
    has_quotes = quote in piece
    if has_quotes and (_count(data, quote) % 2 or f"{separator} {quote}" in piece):
        return None
    frame = _parse(data, layout, types) if types else None
    if frame is None and (frame := _parse(data, layout, {})) is None:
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
    return Block(frame, heights.cum_sum() - heights + line, line + lines)


def _parse(data: bytes, layout: Layout, types: Mapping[str, pl.DataType]) -> pl.DataFrame | None:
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


def _exactly(
    piece: str, rest: IO[str], layout: Layout, line: int, skipped: Collection[int], keep_blank: bool
) -> Block:
    """If the piece ends inside a quoted field, this reads on into `rest` to finish the row."""
    end = line + piece.count("\n") + (not piece.endswith("\n"))
    if not (keep_blank or piece.strip()):
        return _block([], layout, end)
    rows, spacers, blank = [], [], [""] * len(layout.names)
    for row, after in records(chain(io.StringIO(piece), lines_of(rest)), layout.dialect, line):
        if any(map(str.strip, row.cells)) and row.line not in skipped:
            rows.append(_fitted(row, layout))
        elif keep_blank:
            rows.append(Row(row.line, blank))
            if len(row.cells) <= 1 < len(blank):
                spacers.append(row.line)
        if after >= end:
            break
    return _block(rows, layout, after)._replace(spacers=spacers)


def _block(rows: list[Row], layout: Layout, next_line: int) -> Block:
    schema = dict.fromkeys(layout.names, pl.String)
    frame = pl.DataFrame([row.cells for row in rows], schema=schema, orient="row")
    return Block(frame, pl.Series([row.line for row in rows], dtype=pl.Int64), next_line)


def _fitted(row: Row, layout: Layout) -> Row:
    fields, usual = len(row.cells), len(layout.names)
    if fields == usual <= layout.header_fields:
        return row
    fits = layout.named <= fields <= max(usual, layout.header_fields)
    if fits and row.width <= min(usual, layout.header_fields):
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
