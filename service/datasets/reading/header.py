"""Finds the column names among the first rows of a text file or a sheet."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from whytree.core.data.features import normalized, quoted
from whytree.core.errors import DataError
from whytree.core.notices import Notice
from whytree.service.datasets.reading.missing import WORDS
from whytree.service.datasets.reading.raw_table import listed, no_rows

HEAD_ROWS = 100  # rows that are looked at to find the layout
LONGEST_NAME = 500
VALUE = re.compile(r"[-+($€£]*\d[\d.,:/ +T-]*([eE][-+]?\d+)?[%)Z]?")  # a number or a date, roughly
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
    if declared is not None:
        if rows[0].line != declared:
            raise DataError(f"`header_line` is {declared}, which has no names.", "bad_option")
        return 0
    if at := _after_preamble(rows):
        return at
    # A row counts as full even if its first cell is empty, as a data frame's index leaves it.
    reach = [row.filled + (row.filled > 1 and not row.cells[0].strip()) for row in rows]
    usual = sorted(reach)[len(rows) * 3 // 4]
    first_full = next(at for at, cells in enumerate(reach) if cells >= usual)
    candidate, titles = rows[first_full], rows[:first_full]
    if 2 * sum(map(is_value, candidate.cells)) >= candidate.filled:
        return 0
    plainly_titles = all(row.filled == 1 or row.cells[0].startswith("#") for row in titles)
    return first_full if plainly_titles or is_above_values(candidate, rows[first_full + 1 :]) else 0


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


def checked_header(rows: Sequence[Row], declared: int | None) -> tuple[int, list[Notice]]:
    """`find_header`, with a notice if a title is left out. A first line of data is refused."""
    at = find_header(rows, declared)
    header, below = rows[at], rows[at + 1 :]
    if declared is None and (_has_values(header, below) or _has_labels(header, below)):
        message = (
            f"Line {header.line} looks like data, not like column names: {listed(header.cells)}. "
            f"Add a line of names, or give `header_line={header.line}` if these are the names."
        )
        raise DataError(message, "no_header")
    message = (
        f"The names are on line {header.line}, and what is above was left out as a title. "
        "If that is wrong, give `header_line`."
    )
    return at, [Notice(code="title_skipped", message=message)] if at else []


def _has_values(header: Row, below: Sequence[Row]) -> bool:
    """Whether the header has numbers or dates above such columns, other than 0, 1, 2 or years."""
    above = [header.cells[at].strip() for at in sorted(value_columns(below)) if at < header.width]
    if not above or not all(map(is_value, above)):
        return False
    counts_up = all(a.isdecimal() and b.isdecimal() and _is_next(a, b) for a, b in pairwise(above))
    return len(above) == 1 or not counts_up


def _has_labels(header: Row, below: Sequence[Row]) -> bool:
    """Whether every name also occurs as a value in its column, repeated headers aside."""
    others = [row.cells for row in below if row.cells != header.cells]
    return header.width > 1 and all(
        not is_value(name) and any(cells[at : at + 1] == [name] for cells in others)
        for at, name in enumerate(header.cells[: header.width])
    )


def _is_next(first: str, second: str) -> bool:
    return float(second) == float(first) + 1


def tidy_name(name: str) -> str:
    return " ".join(normalized("NFC", INVISIBLE.sub("", name)).split())


def column_names(cells: Sequence[str]) -> list[str]:
    """Unique names. A column that has none gets a stand-in, which `is_unnamed` recognises."""
    names = [tidy_name(cell) or f" {position}" for position, cell in enumerate(cells, 1)]
    for name, count in Counter(names).items():
        if count > 1:
            message = f"{count} columns are named {quoted(name)}. Give each its own name."
            raise DataError(message, "duplicate_column", name[:LONGEST_NAME])
        if len(name) > LONGEST_NAME or min(name) < " " or POLARS_SELECTOR.fullmatch(name):
            message = (
                f"{quoted(name)} cannot be a column's name. Rename it, if this file is a table."
            )
            raise DataError(message, "bad_column_name")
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
