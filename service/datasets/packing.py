"""A table in its stored form: a description, and blocks of rows as Parquet."""

import hashlib
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import orjson
import polars as pl

from whytree.core.data.reading import Reading
from whytree.core.notices import Notice
from whytree.service.schemas.datasets import Column, Contents, Kind

BLOCK_BYTES = 8 << 20  # a page of rows costs the reading of one block


class Block(NamedTuple):
    first_row: int
    data: bytes


def kind_of(dtype: pl.DataType) -> Kind:
    if dtype.is_numeric():
        return "number"
    if dtype.is_temporal():
        return "date"
    return "boolean" if dtype == pl.Boolean else "category"


def contents(
    frame: pl.DataFrame, notices: Iterable[Notice], readings: Mapping[str, Reading] | None = None
) -> Contents:
    columns = [
        Column(
            name=column.name,
            type=kind_of(column.dtype),
            missing=column.null_count(),
            reading=(readings or {}).get(column.name),
        )
        for column in frame
    ]
    return Contents(
        hash=content_hash(frame), rows=frame.height, columns=columns, notices=list(notices)
    )


def content_hash(frame: pl.DataFrame) -> str:
    """Depends on names, types and values alone: not on a file format or a library's version."""
    digest = hashlib.sha256()
    for column in frame:
        heading = [column.name, _storage_name(column.dtype), column.len()]
        digest.update(orjson.dumps(heading))
        digest.update(np.packbits(column.is_null().to_numpy()).data)
        values = column.drop_nulls()
        if values.dtype == pl.String:
            digest.update(_little_endian(values.str.len_bytes().cast(pl.Int64)))
            digest.update(values.str.join("").cast(pl.Binary).item())
        elif values.dtype == pl.Float64:
            digest.update(_little_endian(values))
        else:
            digest.update(_little_endian(values.to_physical().cast(pl.Int64)))
    return digest.hexdigest()


def _storage_name(dtype: pl.DataType) -> str:
    names: dict[object, str] = {pl.Int64: "integer", pl.Datetime: "datetime"}
    return names.get(dtype.base_type(), kind_of(dtype))


def _little_endian(values: pl.Series) -> memoryview:
    array = values.to_numpy()
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data


def blocks(frame: pl.DataFrame) -> Iterator[Block]:
    row_bytes = max(frame.estimated_size() / max(frame.height, 1), 8 * frame.width)
    height = max(1, int(BLOCK_BYTES / row_bytes))
    for first_row in range(0, frame.height, height):
        file = io.BytesIO()
        frame.slice(first_row, height).write_parquet(file, compression="lz4", statistics=False)
        yield Block(first_row, file.getvalue())


def unpack(data: bytes) -> pl.DataFrame:
    return pl.read_parquet(io.BytesIO(data))


def with_zones(frame: pl.DataFrame, readings: Mapping[str, Reading]) -> pl.DataFrame:
    """Times that came with a zone are stored in UTC without one. This says so again."""
    zoned = (name for name, reading in readings.items() if reading.has_zone)
    return frame.with_columns(
        frame[name].dt.replace_time_zone("UTC")
        for name in zoned
        if frame.schema.get(name) == pl.Datetime
    )
