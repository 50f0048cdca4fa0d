"""Weka's ARFF files, read by liac-arff."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import arff
import polars as pl

from whytree.core.errors import DataError
from whytree.core.notices import Notice
from whytree.service.datasets.reading import header, numbers, raw_table
from whytree.service.datasets.reading.dialect import lines_of
from whytree.service.datasets.reading.python_values import from_values
from whytree.service.datasets.reading.raw_table import RawTable
from whytree.service.infra.limits import Limits

WORD = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^\s,{}'"]++)"""
ATTRIBUTE = re.compile(rf"\s*@attribute\s+({WORD})\s*(\{{.*\}}|\w+)", re.IGNORECASE)
LABELS = re.compile(rf"\{{\s*+{WORD}(?:\s*+,\s*+{WORD})*+\s*+\}}")
NUMERIC = ("numeric", "real", "integer")
FAULTS = {
    arff.BadAttributeFormat: "an attribute needs a name and a type",
    arff.BadAttributeType: "the type is not numeric, string, date or a list of labels",
    arff.BadDataFormat: "it does not have one value for each attribute",
    arff.BadNominalValue: "it has a label that its attribute does not declare",
    arff.BadNumericalValue: "a numeric attribute holds something else",
}


class _Lines:
    """The file's lines, with each declaration in a form that the library reads rightly.

    It knows no dates, cuts the fraction off an `integer`, and takes no tab after a keyword.
    """

    def __init__(self, text: IO[str], limits: Limits) -> None:
        self._text, self._limits = text, limits
        self.number = 0
        self.characters = 0
        self.names: list[str] = []
        self.kinds: list[str] = []

    def __iter__(self) -> Iterator[str]:
        self._text.seek(0)
        for line in lines_of(self._text):
            self.number += 1
            self.characters += len(line)
            if declared := ATTRIBUTE.match(line):
                yield self._attribute(*declared.groups())
            elif line.lstrip().lower().startswith("@relation"):
                yield "@relation table"
            elif line.lstrip().lower().startswith("@attribute"):
                raise arff.BadAttributeFormat()
            else:
                yield line.strip()

    def _attribute(self, name: str, kind: str) -> str:
        self.names.append(name[1:-1].replace("\\", "") if name[0] in "'\"" else name)
        self.kinds.append(kind)
        raw_table.check_shape(0, len(self.names), self._limits)
        if kind.lower() not in (*NUMERIC, "string", "date") and not kind.startswith("{"):
            raise arff.BadAttributeType()
        plain = (
            "numeric" if kind.lower() in NUMERIC else kind if LABELS.fullmatch(kind) else "string"
        )
        return f"@attribute a{len(self.names)} {plain}"


def read_arff(text: IO[str], limits: Limits, chunk_rows: int | None) -> Iterator[RawTable]:
    """The whole table, or chunks of `chunk_rows`."""
    lines = _Lines(text, limits)
    rows = _rows(lines, limits)
    while chunk := dict(islice(rows, chunk_rows)):
        notices: list[Notice] = []
        names = header.column_names(lines.names, notices)
        columns = zip(names, zip(*chunk.values(), strict=True), strict=True)
        raw = from_values(columns, list(chunk), "line")
        raw.frame = pl.DataFrame(map(numbers.narrowed, raw.frame))
        raw.notices += notices
        raw.decimal_marks.add(".")
        for cells, kind in zip(raw.frame, lines.kinds, strict=True):
            if kind.startswith("{") and not _is_boolean(cells):
                raw.types[cells.name] = "category"
        yield raw


def _is_boolean(cells: pl.Series) -> bool:
    return cells.str.to_lowercase().is_in(["true", "false"]).all()


def _rows(lines: _Lines, limits: Limits) -> Iterator[tuple[int, list[Any]]]:
    try:
        for count, row in enumerate(arff.load(lines, return_type=arff.DENSE_GEN)["data"], 1):
            raw_table.check_shape(count, 0, limits)
            raw_table.check_expansion(lines.characters, 8 * count * len(row), limits)  # if sparse
            yield lines.number, row
    except (DataError, UnicodeError):
        raise
    except (arff.ArffException, csv.Error, ValueError) as error:
        fault = FAULTS.get(type(error), "it does not fit the declarations")
        message = f"Line {lines.number} is not valid ARFF: {fault}. Correct it."
        raise DataError(message, "invalid_arff") from None
