"""Finds the column names among the first rows of a text file or a sheet."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from operator import ne
from typing import NamedTuple

from whytree.core.data.features import normalized, quoted
from whytree.core.errors import DataError
from whytree.core.notices import Notice
from whytree.service.datasets.reading.missing import WORDS
from whytree.service.datasets.reading.raw_table import listed, no_rows

HEAD_ROWS = 100  # rows that are looked at to find the layout
LONGEST_NAME = 500
VALUE = re.compile(r"[-+($€£]*\d[\d.,:/ +T-]*([eE][-+]?\d+)?[%)Z]?")  # a number or a date, roughly
PERIOD = re.compile(r"(19|20)\d\d([-/]\d.*)?|\d+[-/.]\d+[-/.]\d+")  # a year, a month or a day
NAME = re.compile(r"\s*[^\W\d]")
POLARS_SELECTOR = re.compile(r"\*|\^.*\$")  # polars would read such a name as a pattern
INVISIBLE = re.compile("[\x00\u200b\ufeff]")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones at the end."""
        return max((at + 1 for at, cell in enumerate(self.cells) if cell.strip()), default=0)


class Header(NamedTuple):
    """What the first rows of a table say about its columns."""

    names: Row
    """Made up, if the table has none."""
    first_row: int
    """The place of the first row of data among those rows."""
    notices: list[Notice]


def is_value(cell: str) -> bool:
    return VALUE.fullmatch(cell.strip()) is not None


def value_columns(rows: Sequence[Row]) -> set[int]:
    """The positions that mostly hold numbers or dates."""
    balance: Counter[int] = Counter()
    for row in rows[:20]:
        for position, cell in enumerate(row.cells):
            if cell.strip():
                balance[position] += 1 if is_value(cell) else -1
    return {position for position, votes in balance.items() if votes > 0}


def is_above_values(row: Row, below: Sequence[Row]) -> bool:
    """Whether `row` has words wherever the rows below have values: the mark of a header."""
    above = [row.cells[at] for at in value_columns(below) if at < len(row.cells)]
    return any(above) and not any(map(is_value, above))


def find_header(rows: Sequence[Row], declared: int | None) -> int:
    """The header's place in `rows`, none of which is blank. Whatever is above it is a title."""
    if not rows:
        raise no_rows()
    if declared:
        if rows[0].line != declared:
            raise DataError(f"`header_line` is {declared}, which has no names.", "bad_option")
        return 0
    if declared == 0:
        return 0
    if at := _after_preamble(rows):
        return at
    # A row counts as full even if its first cell is empty, as a data frame's index leaves it.
    reach = [row.filled + (row.filled > 1 and not row.cells[0].strip()) for row in rows]
    usual = sorted(reach)[len(rows) * 3 // 4]
    first_full = next(at for at, cells in enumerate(reach) if cells >= usual)
    candidate, titles = rows[first_full], rows[:first_full]
    below, values = rows[first_full + 1 :], sum(map(is_value, candidate.cells))
    if 2 * values >= candidate.filled and (values == candidate.filled or is_data(candidate, below)):
        return 0
    plainly_titles = all(row.filled == 1 or row.cells[0].startswith("#") for row in titles)
    return first_full if plainly_titles or is_above_values(candidate, below) else 0


def _after_preamble(rows: Sequence[Row]) -> int | None:
    """A header under notes that are as wide as the table, and set off from it by a blank line."""
    gaps = [at for at in range(1, min(len(rows), 20)) if rows[at].line > rows[at - 1].line + 1]
    if len(gaps) != 1:
        return None
    above, row, below = rows[: gaps[0]], rows[gaps[0]], rows[gaps[0] + 1 :]
    is_words = all(
        NAME.match(cell) and cell.lower() not in WORDS for cell in row.cells[: row.width]
    )
    no_data_above = all(is_above_values(note, below) or note.filled == 1 for note in above)
    return gaps[0] if is_words and no_data_above and is_above_values(row, below) else None


def read_header(rows: Sequence[Row], declared: int | None) -> Header:
    """The names, with a notice for each guess that was made about them."""
    at = find_header(rows, declared)
    first, below = rows[at], rows[at + 1 :]
    guesses = {}
    if at:
        guesses["title_skipped"] = (
            f"The table begins on line {first.line}, and what is above was left out as a title. "
            "If that is wrong, give `header_line`."
        )
    if declared == 0 or (declared is None and is_data(first, below)):
        guesses["no_header"] = (
            f"Line {first.line} was read as data, so the columns are named column_1, column_2 and "
            f"so on. If it holds the names, give `header_line={first.line}`."
        )
        first = _made_up_names(rows[at:])
    else:
        at += 1
        if sum(map(is_value, first.cells)) >= min(2, first.filled):
            guesses["numeric_names"] = (
                f"Line {first.line} was read as the names: {listed(first.cells)}. "
                "If it is data, give `header_line=0`."
            )
    notices = [Notice(code=code, message=message) for code, message in guesses.items()]
    return Header(first, at, notices if declared is None else [])


def _made_up_names(rows: Sequence[Row]) -> Row:
    ((fields, _),) = Counter(len(row.cells) for row in rows).most_common(1)
    width = max(row.width for row in rows if len(row.cells) == fields)
    return Row(0, [f"column_{at + 1}" if at < width else "" for at in range(fields)])


def is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether `row` is like the rows below it, and so does not name their columns."""
    cells = {at: cell.strip() for at, cell in enumerate(row.cells) if cell.strip()}
    names = list(map(tidy_name, row.cells))  # a repeated header is no evidence
    others = [r.cells for r in below if any(map(ne, map(tidy_name, r.cells), names))]
    columns = {at: {other[at].strip() for other in others if at < len(other)} for at in cells}
    valued = [
        at for at in sorted(value_columns(below) & set(cells)) if cells[at].lower() not in WORDS
    ]
    values = [cells[at] for at in valued if is_value(cells[at])]
    under = [cell for at in valued if is_value(cells[at]) for cell in columns[at]]
    if all(map(_is_period, values)) and 4 * sum(map(_is_period, under)) < len(under):
        return False
    if len(values) > 1 and all(map(_is_next, pairwise(values))):
        # Numbers that count up are names, unless they could be a short row of small whole numbers.
        is_small = values[0] != "0" and len(values[0]) < 4 and all(map(str.isdecimal, under))
        return is_small and len(values) == len(cells) < 5
    is_familiar = 2 * sum(cells[at] in columns[at] for at in cells) > max(len(cells), 2)
    return (len(values) == len(valued) or is_familiar) if values else is_familiar and not valued


def _is_period(cell: str) -> bool:
    return PERIOD.fullmatch(cell) is not None


def _is_next(pair: tuple[str, str]) -> bool:
    return all(map(str.isdecimal, pair)) and float(pair[1]) == float(pair[0]) + 1


def tidy_name(name: str) -> str:
    return " ".join(normalized("NFC", INVISIBLE.sub("", name)).split())


def column_names(cells: Sequence[str], notices: list[Notice]) -> list[str]:
    """Unique names. A column that has none gets a stand-in, which `is_unnamed` recognises."""
    names = [tidy_name(cell) or f" {position}" for position, cell in enumerate(cells, 1)]
    taken, uses = set(names), Counter[str]()
    for at, name in enumerate(names):
        if len(name) > LONGEST_NAME or min(name) < " " or POLARS_SELECTOR.fullmatch(name):
            message = (
                f"{quoted(name)} cannot be a column's name. Rename it, if this file is a table."
            )
            raise DataError(message, "bad_column_name")
        uses[name] += 1
        if uses[name] > 1:
            while f"{name}_{uses[name]}" in taken:
                uses[name] += 1
            names[at] = f"{name}_{uses[name]}"
            message = f"Column {at + 1} repeats the name {quoted(name)}, and was given this one."
            notices.append(Notice(code="duplicate_name", feature=names[at], message=message))
    return names


def is_unnamed(name: str) -> bool:
    return name.startswith(" ")


def shown_name(name: str) -> str:
    return f"column_{name.strip()}" if is_unnamed(name) else name


def shown_names(names: Collection[str]) -> dict[str, str]:
    """`shown_name` of each, with underscores added where another column has that name."""
    shown = {name: shown_name(name) for name in names}
    for name in filter(is_unnamed, names):
        while shown[name] in names:
            shown[name] += "_"
    return shown


def name_key(name: str) -> str:
    """Equal for names that differ only in case, spacing or underscores."""
    return tidy_name(name.replace("_", " ")).casefold()


def match_name(wanted: str, names: Sequence[str]) -> str | None:
    """The column that `wanted` means: that very name, or the only one that is spelled like it."""
    return match_names([wanted], names).get(wanted)


def match_names(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """`match_name` for each of `wanted` that has a match."""
    exact, alike = set(names), defaultdict(list)
    for name in names:
        alike[name_key(name)].append(name)
    found = {each: [each] if each in exact else alike[name_key(each)] for each in wanted}
    return {each: matches[0] for each, matches in found.items() if len(matches) == 1}
