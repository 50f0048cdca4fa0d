"""Rows of a report that are not data: units, totals, a footer, a comment, the header once more.

They are refused rather than dropped, because a real row can look the same.
"""

from collections.abc import Iterator

import polars as pl

from whytree.core.errors import DataError
from whytree.service.datasets.reading.header import Row, is_value, value_columns
from whytree.service.datasets.reading.missing import is_missing_word
from whytree.service.datasets.reading.raw_table import RawTable, listed
from whytree.service.schemas.datasets import ReadOptions

TOTAL = (
    r"(?i)^\s*((grand |sub-? ?)?totals?( général)?|sum|average|avg|mean|(gesamt|zwischen)?summe"
    r"|gesamt(ergebnis)?|totaa?le?|suma|итого|合計|合计)\s*(\(.*\))?\s*:?\s*$"
)
SUBTOTAL = r"(?i)^\s*(sub-? ?total|zwischensumme|sous-total)\b"
LAST_ROWS = 3


def check_text(raw: RawTable, options: ReadOptions) -> None:
    """The checks that need the cells as text, before the columns are parsed."""
    text = raw.frame.select(pl.col(pl.String))
    if not raw.is_report or text.width == 0 or raw.frame.height < 2:
        return
    has_a_value = any(cells[0] is not None for cells in raw.frame if cells.dtype != pl.String)
    for row in _comments(raw) if raw.separator else ():
        _refuse(raw, row, options, "comment_row", "a comment")
    for row in () if has_a_value else _units(text, options):
        _refuse(raw, row, options, "units_row", "a row of units or a second header")
    for row in _repeated_headers(text) if text.width == raw.frame.width else ():
        _refuse(raw, row, options, "repeated_header", "the header again")
    for row in (*_subtotals(text), *_labelled_totals(text)):
        _refuse(raw, row, options, "totals_row", "a totals row")
    if _ends_in_a_note(raw.frame):
        _refuse(raw, raw.frame.height - 1, options, "footer_row", "a footer")


def check_sums(raw: RawTable, frame: pl.DataFrame, options: ReadOptions) -> None:
    """A last row that adds up the others is a total, whatever its label."""
    if not raw.is_report or frame.height < 4:
        return
    filled = [cells for cells in frame if cells[-1] is not None]
    amounts = [cells for cells in filled if cells.dtype.is_numeric()]
    if amounts and all(map(_ends_in_its_sum, amounts)):
        is_evidence = [(cells != 0).sum() > 3 for cells in amounts]
        is_bare = len(filled) == len(amounts) < frame.width
        if sum(is_evidence) >= (1 if is_bare else 2):
            _refuse(raw, frame.height - 1, options, "totals_row", "a totals row")


def _ends_in_its_sum(cells: pl.Series) -> bool:
    total = float(cells.head(-1).cast(pl.Float64).sum())
    return bool(abs(cells[-1] - total) <= 1e-6 * abs(total))


def _refuse(raw: RawTable, row: int, options: ReadOptions, code: str, what: str) -> None:
    line = raw.lines[row]
    if line not in options.keep_lines:
        cells = listed(cell for cell in raw.frame.row(row) if cell not in (None, ""))
        message = (
            f"Line {line} looks like {what}: {cells}. Give `skip_lines={line}` to leave it out, "
            f"or `keep_lines={line}` if it is data."
        )
        raise DataError(message, code)


def _units(text: pl.DataFrame, options: ReadOptions) -> Iterator[int]:
    """The first row, if it has words in several columns of values and a value in none."""
    first, *below = [Row(0, [cell or "" for cell in row]) for row in text.head(21).iter_rows()]
    positions = [at for at in value_columns(below) if text.columns[at] not in options.types]
    above = pl.Series([first.cells[at] for at in positions], dtype=pl.String)
    words = above.filter(~is_missing_word(above, options.missing))
    has_no_labels = first.filled == words.len()
    if words.len() >= (1 if has_no_labels else 2) and not words.str.contains(r"^\W*\d").any():
        yield 0


def _comments(raw: RawTable) -> list[int]:
    """Comments that happen to have as many fields as a row. The others were left out."""
    first = raw.frame.to_series()
    if first.dtype != pl.String or not first.str.starts_with("#").any():
        return []
    is_comment = first == "#" if raw.separator == " " else first.str.contains(r"^#+ +\pL")
    return is_comment.arg_true().to_list() if 2 * is_comment.sum() <= first.len() else []


def _repeated_headers(text: pl.DataFrame) -> list[int]:
    """Headers left by concatenating files, with or without a byte-order mark."""
    is_name = pl.DataFrame(
        cells.is_in([cells.name, f"\ufeff{cells.name}", f'\ufeff"{cells.name}"']) for cells in text
    )
    repeats = is_name.select(pl.all_horizontal(pl.all())).to_series().arg_true()
    is_nowhere_else = all(cells.sum() == repeats.len() for cells in is_name)
    return repeats.to_list() if text.width > 1 and is_nowhere_else else []


def _subtotals(text: pl.DataFrame) -> list[int]:
    """'Subtotal' anywhere, or 'North Total' under 'North', as spreadsheets write it."""
    labels = text.to_series()
    if not labels.str.contains("(?i)total|summe").any():
        return []
    is_subtotal = labels.str.contains(SUBTOTAL) | (labels == labels.shift() + " Total")
    return is_subtotal.arg_true().to_list()


def _labelled_totals(text: pl.DataFrame) -> Iterator[int]:
    """A label such as 'Total' near the end, that no earlier row has."""
    end = max(text.height - LAST_ROWS, 1)
    for cells in text[:, :3]:
        for row in cells.slice(end).str.contains(TOTAL).arg_true():
            if not (cells.head(end) == cells[end + row]).any():
                yield end + row


def _ends_in_a_note(frame: pl.DataFrame) -> bool:
    note, *rest = frame.row(-1)
    is_alone = len(rest) >= 2 and all(cell in (None, "") for cell in rest)
    is_prose = isinstance(note, str) and " " in note.strip() and not is_value(note)
    return is_alone and is_prose and (frame[:, 0] == note).sum() == 1
