"""Excel workbooks. A cell's stored value is read, not the way in which it is displayed."""

import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import IO, Any
from xml.etree import ElementTree
from zlib import error as ZlibError

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from whytree.core.data.features import text_of
from whytree.core.errors import DataError
from whytree.core.notices import Notice
from whytree.service.datasets.reading import dates, header, numbers, raw_table
from whytree.service.datasets.reading.decoding import size_of, unreadable
from whytree.service.datasets.reading.python_values import from_values
from whytree.service.infra.limits import Limits
from whytree.service.schemas.datasets import ReadOptions

FORMULA = re.compile(  # a cell's column, its row, its type, and the result that it has stored
    rb'<c r="([A-Z]+)(\d+)"([^<>]*)>\s*<f\b[^<>]*(?:/>|>[^<]*</f>)\s*(?:<v>([^<]*))?'
)


def read_workbook(
    file: IO[bytes], options: ReadOptions, limits: Limits, verbatim: bool = False
) -> raw_table.RawTable:
    """With `verbatim`, blank rows above the last row stay, and values are as they were typed."""
    size = size_of(file)
    try:
        if zipfile.is_zipfile(file):
            _check_archive(file, size, limits)
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as workbook:
            sheet, notices = _choose_sheet(workbook, options.sheet)
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        if "Cell limit exceeded" in str(error):
            message = "The sheet spans too many cells. Clear those far outside the table."
            raise DataError(message, "too_large") from None
        raise unreadable("workbook", error) from None
    raw_table.check_shape(sheet.height - 1, sheet.width, limits)
    raw_table.check_expansion(size, sheet.height * sheet.width * raw_table.CELL_BYTES, limits)

    rows = _rows(sheet, options, size, limits)
    head = list(islice(rows, header.HEAD_ROWS))
    written = [header.Row(line, list(map(text_of, cells))) for line, cells in head]
    found = header.read_header(written, options.header_line)
    names = header.column_names(found.names.cells, found.notices)
    body = dict(chain(head[found.first_row :], rows))
    if not body:
        raise raw_table.no_rows()
    _check_formulas(file, sheet.name, body)
    if verbatim:
        lines, blank = (
            range(found.names.line + 1 if found.names.line else min(body), max(body) + 1),
            [""] * len(names),
        )
        body = {line: body.get(line, blank) for line in lines if line not in options.skip_lines}
    columns = (
        (name, [None if row[position] == "" else row[position] for row in body.values()])
        for position, name in enumerate(names)
    )
    read = from_values(columns, list(body), "row")
    if verbatim:  # a sheet stores 36 as 36.0, and a day as its midnight
        read.frame = pl.DataFrame(
            dates.narrowed(cells) if cells.dtype == pl.Datetime else numbers.narrowed(cells)
            for cells in read.frame
        )
    read.is_report, read.notices = True, notices + found.notices
    return read


def _check_archive(file: IO[bytes], size: int, limits: Limits) -> None:
    with zipfile.ZipFile(file) as parts:
        raw_table.check_expansion(size, sum(part.file_size for part in parts.filelist), limits)
        if not any(name.endswith(".xml") for name in parts.namelist()):
            message = (
                "This is a zip archive, not a workbook. Send the file inside it, or gzip that."
            )
            raise DataError(message, "unreadable_file")


def _check_formulas(file: IO[bytes], sheet: str, lines: Container[int]) -> None:
    """Refuse a column in which no formula has a result.

    A program that writes formulas cannot calculate them. It stores nothing, or it stores 0 and asks
    the spreadsheet to calculate on loading.
    """
    try:
        with zipfile.ZipFile(file) as parts:
            book = parts.read("xl/workbook.xml")
            cells = parts.read(_part_name(book, parts.read("xl/_rels/workbook.xml.rels"), sheet))
    except (
        zipfile.BadZipFile,
        KeyError,
    ):  # one of the other formats, which only spreadsheets write
        return
    except (ElementTree.ParseError, ZlibError) as error:
        raise unreadable("workbook", error) from None
    awaits_loading = re.search(rb'fullCalcOnLoad="(1|true)"', book)
    first_lines: dict[bytes, int] = {}
    calculated = set()
    for formula in FORMULA.finditer(cells) if b"<f" in cells else ():
        column, line, attributes, result = formula.groups(b"")
        if int(line) in lines:
            first_lines.setdefault(column, int(line))
            is_stored = result or b't="str"' in attributes
            if result not in (b"", b"0") if awaits_loading else is_stored:
                calculated.add(column)
    for column, first in first_lines.items():
        if column not in calculated:
            message = (
                f"The formula in {column.decode()}{first} was never calculated, so the workbook "
                "does not hold its result. Open it in a spreadsheet, recalculate, and save it."
            )
            raise DataError(message, "uncalculated_formula")


def _part_name(book: bytes, relations: bytes, sheet: str) -> str:
    """Where a sheet is in the archive."""
    targets = {r.get("Id"): r.get("Target", "") for r in ElementTree.fromstring(relations)}
    sheets = {s.get("name"): s.attrib for s in ElementTree.fromstring(book).iterfind(".//{*}sheet")}
    relation = next((value for key, value in sheets[sheet].items() if key.endswith("}id")), None)
    return posixpath.join("/xl", targets[relation]).lstrip("/")


def _choose_sheet(
    workbook: CalamineWorkbook, wanted: str | None
) -> tuple[CalamineSheet, list[Notice]]:
    load = partial(_load, workbook)
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        names = [sheet.name for sheet in sheets]
        if (name := header.match_name(wanted, names)) is None:
            message = f"There is no sheet {wanted!r}. The workbook has {raw_table.listed(names)}."
            raise DataError(message, "bad_option")
        return load(name), []
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    loaded = map(load, visible)
    tables = list(islice((sheet for sheet in loaded if sheet.height > 1 and sheet.width > 1), 2))
    if len(tables) > 1:
        message = (
            f"The workbook has several tables: {raw_table.listed(visible)}. Give `sheet=NAME`."
        )
        raise DataError(message, "ambiguous_sheet")
    if not visible:
        raise raw_table.no_rows()
    sheet = tables[0] if tables else load(visible[0])
    message = f"The sheet {sheet.name!r} was read. For another, give `sheet`."
    return sheet, [Notice(code="sheet", message=message)] if len(visible) > 1 else []


def _load(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    with suppress(MergedCellsNotSupported):  # by OpenDocument files
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _shown_rows(sheet: CalamineSheet) -> Iterator[list[Any]]:
    """A cell that is merged with those below shows its value for each row, but stores it once."""
    merges: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    with suppress(MergedCellsNotSupported):
        for (top, column), (bottom, _) in sheet.merged_cell_ranges:
            merges[top].append((column, bottom))
    last_column = sheet.end[1] if sheet.end else 0
    carried: dict[int, tuple[int, Any]] = {}
    rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    for row, stored in enumerate(rows):
        cells = [cell.value if isinstance(cell, CellError) else cell for cell in stored]
        if carried and any(cell != "" for cell in cells):
            carried = {at: merge for at, merge in carried.items() if merge[0] >= row}
            for position, (_, value) in carried.items():
                cells[position] = value
        for column, bottom in merges.get(row, ()):
            if 0 <= (position := len(cells) - 1 - last_column + column) < len(cells):
                carried[position] = bottom, cells[position]
        yield cells


def _rows(
    sheet: CalamineSheet, options: ReadOptions, size: int, limits: Limits
) -> Iterator[tuple[int, list[Any]]]:
    """The rows that are not blank, with the numbers that the spreadsheet shows."""
    characters, skipped = 0, set(options.skip_lines)
    if not sheet.height:
        return
    for line, cells in enumerate(_shown_rows(sheet), 1):
        texts = [cell for cell in cells if type(cell) is str]
        characters += sum(map(len, texts))  # a shared string is stored only once
        raw_table.check_expansion(size, characters, limits)
        is_blank = len(texts) == len(cells) and not any(map(str.strip, texts))
        if not is_blank and line >= (options.header_line or 1) and line not in skipped:
            yield line, cells
