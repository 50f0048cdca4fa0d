"""A table file as a series of grids, each cell as it was written.

Delimited text, JSON Lines and Parquet come a piece at a time. Other formats are one piece.
Blank rows stay, so that the answers line up with the file. Only those that end a sheet or
delimited text are left out: a spreadsheet writes them for cells that were merely formatted.
"""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import polars as pl

from whytree.core.errors import DataError
from whytree.service.datasets.reading import dates, decoding, numbers
from whytree.service.datasets.reading.blocks import is_blank, read_blocks
from whytree.service.datasets.reading.dialect import find_layout
from whytree.service.datasets.reading.json_rows import read_json
from whytree.service.datasets.reading.raw_table import RawTable
from whytree.service.datasets.reading.workbook import read_workbook
from whytree.service.infra.limits import Limits
from whytree.service.schemas.common import Notice
from whytree.service.schemas.datasets import ReadOptions

PIECE_ROWS = 20_000
ANY_SIZE = Limits(rows=2**62, expanded_bytes=2**62, expansion_ratio=2**20)


class Piece(NamedTuple):
    raw: RawTable
    is_report: bool
    """Whether its format is one in which people lay out reports."""
    spacers: frozenset[int] = frozenset()
    """The lines that are empty, without even separators. They hold a place, and are no case."""


def pieces(path: Path, options: ReadOptions) -> Iterator[Piece]:
    for piece in _pieces(path, options):
        raw = piece.raw
        if options.skip_lines:
            raw = raw.where(~raw.lines.is_in(options.skip_lines))
        if raw.lines.len():
            yield piece._replace(raw=raw)


def _pieces(path: Path, options: ReadOptions) -> Iterator[Piece]:
    with path.open("rb") as packed, decoding.decompressed(packed, ANY_SIZE) as file:
        file_format = options.format or decoding.binary_format(file)
        if file_format == "parquet":
            yield from (Piece(raw, False) for raw in _parquet(file))
        elif file_format == "xlsx":
            yield Piece(_workbook(file, options), True)
        else:
            notices: list[Notice] = []
            with decoding.decoded(file, options.encoding, notices) as text:
                is_delimited = (file_format or decoding.text_format(text)) == "csv"
                for piece in _delimited(text, options) if is_delimited else _json(text):
                    piece.raw.notices += notices
                    yield piece


def _delimited(text: IO[str], options: ReadOptions) -> Iterator[Piece]:
    """Blank rows at the end of a block are held back, until a row with a value follows them."""
    layout = find_layout(text, options, ANY_SIZE)
    held, held_lines = pl.DataFrame(), pl.Series(dtype=pl.Int64)
    spacers: frozenset[int] = frozenset()
    for block in read_blocks(text, layout, options.skip_lines, {}, keep_blank=True):
        frame = held.vstack(block.frame) if held.height else block.frame
        lines, spacers = pl.concat([held_lines, block.lines]), spacers.union(block.spacers)
        filled = (~is_blank(frame)).arg_true()
        end = filled[-1] + 1 if filled.len() else 0
        raw = RawTable(frame[:end], lines[:end], "line", list(layout.notices))
        raw.separator = layout.dialect.separator
        yield Piece(raw, True, spacers)
        held, held_lines = frame[end:], lines[end:]
        spacers = spacers.intersection(held_lines)


def _workbook(file: IO[bytes], options: ReadOptions) -> RawTable:
    """A sheet stores 36 as 36.0 and a day as its midnight, which is not how they were written."""
    raw = read_workbook(file, options, ANY_SIZE, keep_blank=True)
    raw.frame = pl.DataFrame(
        dates.narrowed(cells) if cells.dtype == pl.Datetime else numbers.narrowed(cells)
        for cells in raw.frame
    )
    return raw


def _json(text: IO[str]) -> Iterator[Piece]:
    if not _is_in_lines(text):
        yield Piece(read_json(text, ANY_SIZE, keep_blank=True), False)
        return
    text.seek(0)
    before = 0
    while lines := list(islice(text, PIECE_ROWS)):
        # The empty object in front keeps a piece of one line from being taken for a document.
        piece = io.StringIO("{}" + "".join(lines))
        try:
            raw = read_json(piece, ANY_SIZE, keep_blank=True)
        except DataError as error:
            if error.code != "empty_table":
                counted = f" Lines are counted from line {before + 1:,}." if before else ""
                raise DataError(error.message + counted, error.code, error.feature) from None
        else:
            raw.frame, raw.lines = raw.frame[1:], raw.lines[1:] + before
            yield Piece(raw, False)
        before += len(lines)


def _is_in_lines(text: IO[str]) -> bool:
    text.seek(0)
    head = list(islice(filter(str.strip, text), 2))
    with suppress(ValueError, RecursionError):
        return len(head) == 2 and isinstance(json.loads(head[0]), dict)
    return False


def _parquet(file: IO[bytes]) -> Iterator[RawTable]:
    file.seek(0)
    try:
        table = pl.scan_parquet(file)
        for start in range(0, table.select(pl.len()).collect().item(), 5 * PIECE_ROWS):
            frame = table.slice(start, 5 * PIECE_ROWS).collect()
            yield RawTable(frame, pl.int_range(frame.height, eager=True) + start + 1, "row")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise decoding.unreadable("Parquet file", error) from None
