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
SINGLE_QUOTED = re.compile(r"'[^']*'[\t;|,] ?'")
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
    """The first rows that are not blank, the line after each, and what stopped the reading."""

    rows: list[Row]
    ends: list[int]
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


def find_layout(text: IO[str], options: ReadOptions, limits: Limits) -> Layout:
    text.seek(0)
    first_line = read_line(text)
    announced = SEPARATOR_LINE.fullmatch(first_line)
    quote = "'" if SINGLE_QUOTED.match(first_line) else '"'
    start = options.header_line or (2 if announced else 1)
    declared = "\t" if options.separator == "tab" else options.separator
    candidates = declared or (announced[1] if announced else SEPARATORS)
    samples = {
        mark: _sample(text, Dialect(mark, quote), start, options, limits) for mark in candidates
    }
    scores = {mark: _score(sample, options) for mark, sample in samples.items()}
    separator = max(candidates, key=scores.__getitem__)
    if scores[separator] == NO_FIT:
        separator = candidates[-1]
    rows, ends, fault = samples[separator]
    if fault and len(rows) < 2:
        raise fault

    at, notices = header.checked_header(rows, options.header_line)
    names, below = rows[at], rows[at + 1 :]
    fields = _usual_fields(names, below)
    columns = header.column_names((names.cells + [""] * fields)[:fields])
    dialect = Dialect(separator, quote)
    return Layout(dialect, columns, names.width, len(names.cells), ends[at], notices)


def _sample(
    text: IO[str], dialect: Dialect, start: int, options: ReadOptions, limits: Limits
) -> _Sample:
    text.seek(0)
    rows: list[Row] = []
    ends: list[int] = []
    lines = islice(lines_of(text), start - 1, start + 100 * HEAD_ROWS)
    try:
        for row, end in parse_rows(lines, dialect, start):
            check_shape(0, len(row.cells), limits)
            if row.filled and row.line not in options.skip_lines:
                rows.append(row)
                ends.append(end)
            if len(rows) == HEAD_ROWS:
                break
    except DataError as fault:
        return _Sample(rows, ends, fault)
    return _Sample(rows, ends, None)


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
