"""A table file as a series of grids, each cell as it was written.

Delimited text, JSON Lines and Parquet come a piece at a time. Other formats are one piece.
"""

import io
import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO

import polars as pl

from whytree.core.errors import DataError
from whytree.service.datasets.reading import dates, numbers, sources
from whytree.service.datasets.reading.blocks import read_blocks
from whytree.service.datasets.reading.dialect import find_layout
from whytree.service.datasets.reading.grid import Grid
from whytree.service.datasets.reading.records import read_json
from whytree.service.datasets.reading.workbook import read_workbook
from whytree.service.limits import Limits
from whytree.service.schemas.common import Notice
from whytree.service.schemas.datasets import ReadOptions

PIECE_ROWS = 20_000
ANY_SIZE = Limits(rows=2**62, expanded_bytes=2**62, expansion_ratio=2**20)


def pieces(path: Path, options: ReadOptions) -> Iterator[tuple[Grid, bool]]:
    """Each grid, and whether its format is one in which people lay out reports."""
    with path.open("rb") as packed, sources.decompressed(packed, ANY_SIZE) as file:
        file_format = options.format or sources.binary_format(file)
        if file_format == "parquet":
            yield from ((grid, False) for grid in _parquet(file))
        elif file_format == "xlsx":
            sheet = _workbook(file, options)
            yield from ((grid, True) for grid in _noting_gaps([sheet], None, options.skip_lines))
        else:
            notices: list[Notice] = []
            with sources.decoded(file, options.encoding, notices) as text:
                is_delimited = (file_format or sources.text_format(text)) == "csv"
                grids = _delimited(text, options) if is_delimited else _noting_gaps(_json(text), 1)
                for grid in grids:
                    grid.notices += notices
                    yield grid, is_delimited


def _delimited(text: IO[str], options: ReadOptions) -> Iterator[Grid]:
    layout = find_layout(text, options, ANY_SIZE)
    separator = layout.dialect.separator
    grids = (
        Grid(frame, lines, "line", list(layout.notices), separator=separator)
        for frame, lines, _ in read_blocks(text, layout, options.skip_lines, {})
        if frame.height
    )
    return _noting_gaps(grids, layout.first_line, options.skip_lines)


def _noting_gaps(
    grids: Iterable[Grid], first_line: int | None, skipped: Collection[int] = ()
) -> Iterator[Grid]:
    """The readers drop a row with no values, and the answers below it move up by one."""
    expected = first_line
    for grid in grids:
        after = grid.lines.cast(pl.Int64) + 1
        for cells in grid.frame if grid.separator else ():
            after += cells.str.count_matches("\n", literal=True).fill_null(0)
        starts = after.shift(fill_value=expected or grid.lines[0])
        gaps = zip(*(s.filter(starts < grid.lines) for s in (starts, grid.lines)), strict=True)
        if blank := next((at for gap in gaps for at in range(*gap) if at not in skipped), None):
            message = (
                f"{grid.place.title()} {blank} is blank. Blank rows are neither decided nor "
                "written, so do not match the output to the input by position."
            )
            grid.notice("blank_rows", None, message)
        expected = after[-1]
        yield grid


def _workbook(file: IO[bytes], options: ReadOptions) -> Grid:
    """A sheet stores 36 as 36.0 and a day as its midnight, which is not how they were written."""
    grid = read_workbook(file, options, ANY_SIZE)
    grid.frame = pl.DataFrame(
        dates.narrowed(cells) if cells.dtype == pl.Datetime else numbers.narrowed(cells)
        for cells in grid.frame
    )
    return grid


def _json(text: IO[str]) -> Iterator[Grid]:
    if not _is_in_lines(text):
        yield read_json(text, ANY_SIZE)
        return
    text.seek(0)
    before = 0
    while lines := list(islice(text, PIECE_ROWS)):
        # The empty object in front keeps a piece of one line from being taken for a document.
        piece = io.StringIO("{}" + "".join(lines))
        try:
            grid = read_json(piece, ANY_SIZE)
        except DataError as error:
            if error.code != "empty_table":
                counted = f" Lines are counted from line {before + 1:,}." if before else ""
                raise DataError(error.message + counted, error.code, error.feature) from None
        else:
            grid.lines += before
            yield grid
        before += len(lines)


def _is_in_lines(text: IO[str]) -> bool:
    text.seek(0)
    head = list(islice(filter(str.strip, text), 2))
    with suppress(ValueError, RecursionError):
        return len(head) == 2 and isinstance(json.loads(head[0]), dict)
    return False


def _parquet(file: IO[bytes]) -> Iterator[Grid]:
    file.seek(0)
    try:
        table = pl.scan_parquet(file)
        for start in range(0, table.select(pl.len()).collect().item(), 5 * PIECE_ROWS):
            frame = table.slice(start, 5 * PIECE_ROWS).collect()
            yield Grid(frame, pl.int_range(frame.height, eager=True) + start + 1, "row")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise sources.unreadable("Parquet file", error) from None
