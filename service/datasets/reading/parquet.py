"""Parquet files."""

import json
import os
import re
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO

import polars as pl

from whytree.core.data.features import quoted
from whytree.core.data.floats import widen_all
from whytree.core.errors import DataError
from whytree.core.notices import Notice
from whytree.service.datasets.reading import header
from whytree.service.datasets.reading.decoding import size_of, unreadable
from whytree.service.datasets.reading.numbers import LARGEST_EXACT
from whytree.service.datasets.reading.periods import from_ordinals
from whytree.service.datasets.reading.raw_table import (
    CELL_BYTES,
    RawTable,
    check_expansion,
    check_shape,
    no_rows,
    text_bytes,
)
from whytree.service.infra.limits import Limits

PANDAS_INDEX = re.compile(r"__index_level_\d+__")
OFFSET = re.compile(r"([-+])(\d\d):?(\d\d)")

# Without this, polars cannot open a file with a zone such as +05:30. `_as_written` reads those.
os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"


def read_parquet(file: IO[bytes], limits: Limits, wanted: Container[str]) -> RawTable:
    """The index that pandas stores with a frame is left out, unless it is `wanted`."""
    size, notices = size_of(file), list[Notice]()
    with _scanned(file) as (table, rows):
        for name in filter(PANDAS_INDEX.fullmatch, table.collect_schema()):
            if name not in wanted:
                table = table.drop(name)
                message = f"pandas' index was left out. To keep it, name it in `types`: {name}."
                notices.append(Notice(code="index_skipped", message=message))
        schema = table.collect_schema()
        check_shape(rows, len(schema), limits)
        check_expansion(size, rows * len(schema) * CELL_BYTES, limits)
        for name, dtype in schema.items():
            _check_type(name, dtype)
        frame = table.collect()
    if frame.is_empty():
        raise no_rows()
    names = header.column_names(frame.columns, notices)
    frame = pl.DataFrame(dict(zip(names, map(widened, frame), strict=True)))
    check_expansion(size, text_bytes(frame), limits)
    return replace(from_frame(frame), notices=notices)


def read_parquet_chunks(file: IO[bytes], chunk_rows: int) -> Iterator[RawTable]:
    """The columns keep their stored types."""
    with _scanned(file) as (table, rows):
        for start in range(0, rows, chunk_rows):
            yield from_frame(table.slice(start, chunk_rows).collect(), start + 1)


@contextmanager
def _scanned(file: IO[bytes]) -> Iterator[tuple[pl.LazyFrame, int]]:
    file.seek(0)
    try:
        stored = pl.scan_parquet(file).collect_schema()
        # Nanoseconds, as which INT96 is read, reach only from the year 1677 to 2262.
        schema = {
            name: pl.Datetime("us", dtype.time_zone)
            if isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns"
            else dtype
            for name, dtype in stored.items()
        }
        file.seek(0)
        casts = pl.ScanCastOptions(datetime_cast="nanosecond-downcast")
        table = pl.scan_parquet(file, schema=schema, cast_options=casts)
        rows = table.select(pl.len()).collect().item()
        yield (
            table.select(_as_written(at, *column) for at, column in enumerate(schema.items())),
            rows,
        )
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise unreadable("Parquet file", error) from None


def _as_written(position: int, name: str, dtype: pl.DataType) -> pl.Expr:
    """Periods, and times with a fixed offset, in forms that polars can work with."""
    cells = pl.nth(position)
    if isinstance(dtype, pl.Extension):
        if dtype.ext_name() != "pandas.period":
            return cells.ext.storage()
        frequency = json.loads(dtype.ext_metadata() or "{}").get("freq", "")
        return from_ordinals(cells.ext.storage(), frequency, name)
    if isinstance(dtype, pl.Datetime) and (offset := OFFSET.fullmatch(dtype.time_zone or "")):
        sign, hours, minutes = offset.groups()
        local = cells.dt.convert_time_zone("UTC").dt.offset_by(f"{sign}{hours}h{minutes}m")
        return local.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{sign}{hours}:{minutes}")
    return cells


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
    elif cells.dtype.is_float():
        return pl.Series(cells.name, widen_all(cells.to_numpy())).set(cells.is_null(), None)
    elif cells.dtype.is_numeric():
        # Cast through text, so that a decimal becomes the float64 with the same digits.
        values = cells.cast(pl.String).cast(pl.Float64)
        if not (cells.dtype.is_decimal() and (values.abs() >= LARGEST_EXACT).any()):
            return values
        return cells.cast(pl.String).str.replace(r"\.0*$", "")  # codes, which a float would merge
    return cells.cast(pl.String)
