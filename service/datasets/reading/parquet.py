"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import polars as pl

from whytree.core.data.features import quoted
from whytree.core.errors import DataError
from whytree.service.datasets.reading import header
from whytree.service.datasets.reading.decoding import size_of, unreadable
from whytree.service.datasets.reading.raw_table import (
    CELL_BYTES,
    RawTable,
    check_expansion,
    check_shape,
    no_rows,
)
from whytree.service.infra.limits import Limits


def read_parquet(file: IO[bytes], limits: Limits) -> RawTable:
    size = size_of(file)
    with _scanned(file) as (table, rows):
        schema = table.collect_schema()
        check_shape(rows, len(schema), limits)
        check_expansion(size, rows * len(schema) * CELL_BYTES, limits)
        for name, dtype in schema.items():
            _check_type(name, dtype)
        frame = table.collect()
    if frame.is_empty():
        raise no_rows()
    columns = dict(zip(header.column_names(frame.columns), map(widened, frame), strict=True))
    texts = (cells for cells in columns.values() if cells.dtype == pl.String)
    characters = sum(int(cells.str.len_bytes().cast(pl.Int64).sum()) for cells in texts)
    check_expansion(size, characters, limits)
    return from_frame(pl.DataFrame(columns))


def read_parquet_chunks(file: IO[bytes], chunk_rows: int) -> Iterator[RawTable]:
    """The columns keep their stored types."""
    with _scanned(file) as (table, rows):
        for start in range(0, rows, chunk_rows):
            yield from_frame(table.slice(start, chunk_rows).collect(), start + 1)


@contextmanager
def _scanned(file: IO[bytes]) -> Iterator[tuple[pl.LazyFrame, int]]:
    file.seek(0)
    try:
        table = pl.scan_parquet(file)
        yield table, table.select(pl.len()).collect().item()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise unreadable("Parquet file", error) from None


def from_frame(frame: pl.DataFrame, first_row: int = 1) -> RawTable:
    return RawTable(frame, pl.int_range(frame.height, eager=True) + first_row, "row")


def _check_type(name: str, dtype: pl.DataType) -> None:
    if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
        message = (
            f"Column {quoted(name)} has the type {dtype.base_type()}. "
            "Store it as a number, text, a boolean or a date, or leave it out."
        )
        raise DataError(message, "unsupported_type", name)


def widened(cells: pl.Series) -> pl.Series:
    """The column cast to one of the few types that a dataset holds."""
    _check_type(cells.name, cells.dtype)
    if cells.dtype in (pl.Float64, pl.Boolean, pl.Date, pl.Datetime):
        return cells
    if cells.dtype.is_integer():
        whole = cells.cast(pl.Int64, strict=False)
        if whole.null_count() == cells.null_count():
            return whole
    elif cells.dtype.is_numeric():
        # Cast through text, so that a float32 0.1 is the 0.1 that callers will send.
        return cells.cast(pl.String).cast(pl.Float64)
    return cells.cast(pl.String)
