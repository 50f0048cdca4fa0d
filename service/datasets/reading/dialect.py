"""The layout of delimited text: its separator, its header, and where its rows begin."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import IO, NamedTuple

from whytree.core.errors import DataError
from whytree.core.notices import Notice
from whytree.service.datasets.reading import header
from whytree.service.datasets.reading.header import HEAD_ROWS, Row
from whytree.service.datasets.reading.raw_table import check_shape
from whytree.service.infra.limits import MIB, Limits
from whytree.service.schemas.datasets import ReadOptions

SEPARATORS = "\t;|,"  # in a tie the comma loses, being the likeliest to be part of a value
SEPARATOR_LINE = re.compile(r'"?sep=([\t !#-~])"?[,;\t]*\n', re.IGNORECASE)
SEPARATOR_NAMES = {"tab": "\t", "space": " "}
COMMENT = re.compile(r"#(?!\S*\d|[A-Z/]+[!?]?$)")  # but #1001 and #N/A are values
QUOTE_SAMPLE = 256 << 10  # characters
LONGEST_LINE = 4 * MIB
NO_FIT = (-1,)


class Dialect(NamedTuple):
    separator: str
    quote: str


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: list[str]
    """One for each field of a typical row, including the empty ones after trailing separators."""
    named: int
    """The number of fields up to the last one that has a name."""
    header_fields: int
    first_line: int
    notices: list[Notice]


class _Sample(NamedTuple):
    """The first rows that are neither blank nor comments, and what stopped the reading."""

    dialect: Dialect
    rows: list[Row]
    ends: dict[int, int]
    """From the line on which a row or a comment starts to the line after it."""
    fault: DataError | None


def read_line(text: IO[str]) -> str:
    line = text.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE:
        message = f"The file has a line of more than {LONGEST_LINE:,} characters. Is it a table?"
        raise DataError(message, "too_large")
    return line


def lines_of(text: IO[str]) -> Iterator[str]:
    return iter(lambda: read_line(text), "")


def parse_rows(
    lines: Iterable[str], dialect: Dialect, first_line: int
) -> Iterator[tuple[Row, int]]:
    """Each row, and the line on which the next one starts."""
    reader = csv.reader(
        lines,
        delimiter=dialect.separator,
        quotechar=dialect.quote,
        skipinitialspace=True,
        strict=True,
    )
    line = first_line
    try:
        for cells in reader:
            row, line = Row(line, cells), first_line + reader.line_num
            yield row, line
    except csv.Error as error:
        message = (
            f"Line {line} has a quote that is misplaced or never closed ({error}). "
            'Inside a quoted field, write a quote twice: "5"" pipe".'
        )
        raise DataError(message, "bad_quoting") from None


def is_comment(row: Row) -> bool:
    return bool(row.cells and COMMENT.match(row.cells[0]))


def comment_notice(line: int) -> Notice:
    message = f"Line {line} was left out as a comment. So was any other like it."
    return Notice(code="comments_skipped", message=message)


def find_layout(text: IO[str], options: ReadOptions, limits: Limits) -> Layout:
    dialect, rows, ends, fault = _best_sample(text, options, limits)
    if fault and len(rows) < 2:
        raise fault
    names, first_row, notices = header.read_header(rows, options.header_line)
    if min(ends) < rows[0].line:
        notices.append(comment_notice(min(ends)))
    fields, header_fields = _usual_fields(names, rows[first_row:]), len(names.cells)
    if dialect.separator == " ":  # any line may end in spaces
        fields, header_fields = names.width, names.width + 1
        if not options.separator:
            message = "Spaces were taken to part the columns. If they do not, give `separator`."
            notices.append(Notice(code="separator", message=message))
    columns = header.column_names((names.cells + [""] * fields)[:fields], notices)
    first_line = ends[names.line] if names.line else rows[first_row].line
    return Layout(dialect, columns, names.width, header_fields, first_line, notices)


def _best_sample(text: IO[str], options: ReadOptions, limits: Limits) -> _Sample:
    """The first rows, as split by the separator that explains them best."""
    text.seek(0)
    head = text.read(QUOTE_SAMPLE) + read_line(text)
    announced = SEPARATOR_LINE.match(head)
    start = options.header_line or (2 if announced else 1)

    def sample(separator: str) -> _Sample:
        return _sample(text, Dialect(separator, _quote(head, separator)), start, options, limits)

    if declared := options.separator or (announced and announced[1]):
        return sample(SEPARATOR_NAMES.get(declared, declared))
    scored = [(_score(each, options), each) for each in map(sample, SEPARATORS)]
    score, best = max(scored, key=lambda pair: pair[0])
    if score != NO_FIT and score[1]:
        return best
    if _is_spaced_table(spaced := sample(" "), options):
        return spaced
    return scored[-1][1] if score == NO_FIT else best


def _quote(head: str, separator: str) -> str:
    """The single quote, if it encloses more fields than the double one and leaves none open."""
    if "'" not in head:
        return '"'
    edge = f"[^{re.escape(separator)}\n]"
    enclosed = "|".join(f"{q}(?:[^{q}]|{q}{q})*+({q})(?!{edge})" for q in "'\"")
    fields = re.finditer(f"(?<!{edge}) {{0,9}}(?:{enclosed}|('))", head)
    singles, doubles, left_open = map(Counter(f.lastindex for f in fields).__getitem__, (1, 2, 3))
    return "'" if singles > doubles and not left_open else '"'


def _sample(
    text: IO[str], dialect: Dialect, start: int, options: ReadOptions, limits: Limits
) -> _Sample:
    text.seek(0)
    rows: list[Row] = []
    ends: dict[int, int] = {}
    fault = None
    lines = islice(lines_of(text), start - 1, start + 100 * HEAD_ROWS)
    try:
        for row, end in parse_rows(lines, dialect, start):
            check_shape(0, len(row.cells), limits)
            if row.filled and row.line not in options.skip_lines:
                if len(rows) == 1 and is_comment(rows[0]) and is_comment(row):
                    rows = rows if options.header_line else []  # only the last can be the header
                rows.append(row)
                ends[row.line] = end
            if len(rows) == HEAD_ROWS:
                break
    except DataError as error:
        fault = error
    rows = _without_comments(rows, options.header_line)
    if dialect.separator == " " and _lacks_first_name(rows):
        rows[0] = Row(rows[0].line, ["", *rows[0].cells])
    return _Sample(dialect, rows, ends, fault)


def _lacks_first_name(rows: list[Row]) -> bool:
    """Whether the rows are numbered in a column without a name, as R and pandas write them."""
    firsts = {row.cells[0] for row in rows[1:] if row.width == rows[0].width + 1 > 2}
    return len(firsts) == len(rows) - 1 > 1 and all(map(str.isdecimal, firsts))


def _without_comments(rows: list[Row], header_line: int | None) -> list[Row]:
    """A first row such as `#,name` stays if it fits the rows and they have no other header."""
    plain = [row for row in rows[1:] if not is_comment(row)]
    if not plain:
        return rows
    fits = plain[0].width <= rows[0].width <= len(plain[0].cells)
    is_header = header_line is None and fits and not header.is_above_values(plain[0], plain[1:])
    return [rows[0], *plain] if header_line or is_header or not is_comment(rows[0]) else plain


def _is_spaced_table(sample: _Sample, options: ReadOptions) -> bool:
    """Spaces are common within values, so they separate only where every row agrees."""
    if sample.fault or len(sample.rows) < 2:
        return False
    rows = sample.rows[header.find_header(sample.rows, options.header_line) :]
    if len(widths := {row.width for row in rows}) > 1:
        return False
    has_unit = len(rows) > 2 and len({row.cells[-1] for row in rows[1:]}) == 1  # as in "36 months"
    return min(widths) > 2 or (
        widths == {2} and bool(header.value_columns(rows[1:])) and not has_unit
    )


def _score(sample: _Sample, options: ReadOptions) -> tuple[float, ...]:
    """How well a separator explains the first rows. More is better."""
    if sample.fault and sample.fault.code == "too_large":
        return (0, 0, 0, 0)  # too many fields still beats a separator that splits nothing
    with suppress(DataError):
        at = header.find_header(sample.rows, options.header_line)
        names, below = sample.rows[at], sample.rows[at + 1 :]
        if (named := names.width) > 1:
            fitting = sum(
                row.width <= len(names.cells) and named <= len(row.cells) for row in below
            )
            share = (fitting + 1) / (len(below) + 1)
            return share == 1 and header.is_above_values(names, below), share >= 0.5, -at, share
    return NO_FIT


def _usual_fields(names: Row, below: list[Row]) -> int:
    """The header's fields, or the rows' if the two differ only by trailing separators."""
    counts = Counter(len(row.cells) for row in below)
    fields, rows = counts.most_common(1)[0] if below else (0, 0)
    agrees = fields >= names.width and all(row.width <= names.width for row in below)
    return fields if agrees and 2 * rows > len(below) else len(names.cells)
