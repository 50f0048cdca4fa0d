"""Parquet files."""

from typing import IO

import polars as pl

from whytree.core.data.features import quoted
from whytree.core.errors import DataError
from whytree.service.datasets.reading import header, raw_table
from whytree.service.datasets.reading.decoding import size_of, unreadable
from whytree.service.infra.limits import Limits


def read_parquet(file: IO[bytes], limits: Limits) -> raw_table.RawTable:
    size = size_of(file)
    file.seek(0)
    try:
        table = pl.scan_parquet(file)
        schema, rows = table.collect_schema(), table.select(pl.len()).collect().item()
        raw_table.check_shape(rows, len(schema), limits)
        raw_table.check_expansion(size, rows * len(schema) * raw_table.CELL_BYTES, limits)
        _check_types(schema)
        frame = table.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise unreadable("Parquet file", error) from None
    if frame.is_empty():
        raise raw_table.no_rows()
    columns = dict(zip(header.column_names(frame.columns), map(_widened, frame), strict=True))
    texts = (cells for cells in columns.values() if cells.dtype == pl.String)
    characters = sum(int(cells.str.len_bytes().cast(pl.Int64).sum()) for cells in texts)
    raw_table.check_expansion(size, characters, limits)
    return from_frame(pl.DataFrame(columns))


def from_frame(frame: pl.DataFrame) -> raw_table.RawTable:
    return raw_table.RawTable(frame, pl.int_range(1, frame.height + 1, eager=True), "row")


def _check_types(schema: pl.Schema) -> None:
    for name, dtype in schema.items():
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            message = (
                f"Column {quoted(name)} has the type {dtype.base_type()}. "
                "Store it as a number, text, a boolean or a date, or leave it out."
            )
            raise DataError(message, "unsupported_type", name)


def _widened(cells: pl.Series) -> pl.Series:
    """One of the few types that a dataset holds."""
    if cells.dtype in (pl.Float64, pl.Boolean, pl.Date, pl.Datetime):
        return cells
    if cells.dtype.is_integer():
        whole = cells.cast(pl.Int64, strict=False)
        if whole.null_count() == cells.null_count():
            return whole
    elif cells.dtype.is_numeric():
        # By way of its digits, so that a float32 0.1 is the 0.1 that callers will send.
        return cells.cast(pl.String).cast(pl.Float64)
    return cells.cast(pl.String)
