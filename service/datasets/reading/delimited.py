"""CSV, TSV and their kin.

A column of plain numbers is converted block by block, so a large table is never held as text. If
such a column turns out to hold anything else, the file is read once more for its text.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from typing import IO

import polars as pl

from whytree.service.datasets.reading import numbers
from whytree.service.datasets.reading.blocks import read_blocks
from whytree.service.datasets.reading.dialect import Layout
from whytree.service.datasets.reading.missing import report_missing_words
from whytree.service.datasets.reading.raw_table import RawTable, check_shape, no_rows
from whytree.service.infra.limits import Limits
from whytree.service.schemas.datasets import DecimalMark, ReadOptions


def read_delimited(
    text: IO[str], layout: Layout, options: ReadOptions, limits: Limits, as_text: Collection[str]
) -> RawTable:
    """The columns in `as_text` are left as they were written."""
    columns = {
        name: ColumnBuilder(name not in as_text, options.decimal, options.missing)
        for name in layout.names
    }
    native: dict[str, pl.DataType] = {}
    lines = pl.Series(dtype=pl.Int64)
    for block in read_blocks(text, layout, options.skip_lines, native):
        check_shape(lines.append(block.lines).len(), 0, limits)
        for cells in block.frame if block.frame.height else ():
            columns[cells.name].add(cells)
        native.clear()
        native |= {name: pl.Float64() for name, column in columns.items() if column.is_native}
    if lines.is_empty():
        raise no_rows()

    whole = {name: column.whole() for name, column in columns.items()}
    again = defaultdict(list)
    if spoiled := [name for name, cells in whole.items() if cells is None]:
        for block in read_blocks(text, layout, options.skip_lines, {}):
            for name in spoiled:
                again[name].append(block.frame[name])
        whole |= {name: pl.concat(parts) for name, parts in again.items()}

    raw = RawTable(
        pl.DataFrame(whole), lines, "line", layout.notices, separator=layout.dialect.separator
    )
    for name, column in columns.items():
        if column.mark and raw.frame[name].dtype == pl.Float64:
            raw.decimal_marks.add(column.mark)
        if raw.frame[name].dtype != pl.String:
            report_missing_words(raw, name, column.missing_words)
    return raw


class ColumnBuilder:
    """One column, as its blocks arrive."""

    def __init__(self, may_convert: bool, mark: DecimalMark | None, missing: list[str]) -> None:
        self.mark = mark
        self.missing_words: set[str] = set()
        self._missing = missing
        self._converting = may_convert
        self._spoiled = False
        self._has_fractions = False
        self._parts: list[pl.Series] = []

    @property
    def is_native(self) -> bool:
        """Whether polars may parse it. Whole numbers must be seen as text, for leading zeros."""
        plain = self._has_fractions and self.mark == "." and not self.missing_words
        return self._converting and plain

    def add(self, cells: pl.Series) -> None:
        if self._converting and (converted := self._convert(cells)) is not None:
            self._parts.append(converted)
        elif self._converting and self._parts:
            self._converting, self._spoiled, self._parts = False, True, []
        elif not self._spoiled:
            self._converting = False
            self._parts.append(cells)

    def _convert(self, cells: pl.Series) -> pl.Series | None:
        if cells.dtype == pl.Float64:
            return cells if math.isfinite(cells.sum()) else None  # then so is every cell
        for mark in [self.mark] if self.mark else numbers.MARKS:
            if plain := numbers.read_plain(cells, mark, self._missing, self._has_fractions):
                self.missing_words.update(plain.missing_words)
                if plain.values.dtype == pl.Float64:
                    self.mark, self._has_fractions = mark, True
                return plain.values
        return None

    def whole(self) -> pl.Series | None:
        if self._spoiled:
            return None
        if self._has_fractions:
            return pl.concat([part.cast(pl.Float64) for part in self._parts])
        return pl.concat(self._parts)
