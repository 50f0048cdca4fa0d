"""Data frames, rows and files, as the server takes them. polars loads only for a frame."""

import io
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from pydantic_core import PydanticSerializationError, to_json

from whytree.core.data.features import is_missing, is_pandas_range, plain, quoted, text_of
from whytree.core.data.floats import widen_all
from whytree.core.errors import DataError

if TYPE_CHECKING:
    import polars as pl

    from whytree.core.data.sources import Column

Row = dict[str, Any]
CHUNK_BYTES = 1 << 20


def json_value(value: Any) -> Any:
    """A cell as JSON holds it. Infinity goes as text, to be refused: null would mean missing."""
    kind = type(value)
    if kind is str or kind is bool or (kind in (int, float) and abs(value) < 2**63):
        return value
    if is_missing(value):
        return None
    if isinstance(value, Mapping):
        return json_row(value)
    if isinstance(value, np.generic):
        value = plain(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if is_pandas_range(value):
        return str(value)
    if isinstance(value, Decimal):
        return json_value(float(value))
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    if isinstance(value, int) and abs(value) >= 2**63:
        return str(value)
    return value


def json_reference(value: Any) -> Any:
    """In pandas, one missing id turns the others into floats. Past 2**53 they have lost digits."""
    value = json_value(value)
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else value


def json_body(document: Any) -> bytes:
    try:
        return to_json(document, fallback=_from_numpy)
    except PydanticSerializationError as error:
        raise DataError(f"The request cannot be written as JSON. {error}", "wrong_type") from None


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return (widen_all(value) if value.dtype.kind == "f" else value).tolist()
    if isinstance(value, np.generic):
        return json_value(value)
    raise PydanticSerializationError(f"It holds a {type(value).__name__}.")


def json_row(row: Any) -> Row:
    """From a mapping, or from anything with `items`, such as a row of a pandas frame."""
    if not hasattr(row, "items"):
        message = f"A row must map names to values, and this is a {type(row).__name__}."
        raise DataError(message, "invalid_row")
    return {str(name): json_value(value) for name, value in row.items()}


def json_rows(table: Any) -> Sequence[Row]:
    if _is_rows(table):
        return [json_row(row) for row in table]
    names, cells = [], []
    for name, column in _columns(table):
        names.append(name)
        if isinstance(column, np.ndarray):
            cells.append(list(map(json_value, column.tolist())))
        else:
            values = [json_value(value) for value in column.values]
            cells.append([values[at] for at in column.positions.tolist()])
    return [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]


def orders_of(table: Any) -> dict[str, list[Any]]:
    """The levels of each of a frame's columns of ordered categories, as a job's `ordered`."""
    if not hasattr(type(table), "columns"):
        return {}
    orders = {
        name: [json_value(level) for level in column.levels if not is_missing(level)]
        for name, column in _columns(table)
        if not isinstance(column, np.ndarray) and column.levels
    }
    return {name: levels for name, levels in orders.items() if set(map(type, levels)) - {bool}}


@dataclass
class Upload:
    """A request body that rewinds for each retry. `types` are those that its frame declared."""

    file: IO[bytes]
    types: dict[str, str]
    on_progress: Callable[[int], object] | None = None

    def __iter__(self) -> Iterator[bytes]:
        self.file.seek(0)
        while chunk := self.file.read(CHUNK_BYTES):
            yield chunk
            if self.on_progress:
                self.on_progress(self.file.tell())


@contextmanager
def upload_of(table: Any) -> Iterator[Upload]:
    if isinstance(table, str | os.PathLike):
        with open(table, "rb") as file:
            yield Upload(file if file.seekable() else io.BytesIO(file.read()), {})
    elif isinstance(table, bytes):
        yield Upload(io.BytesIO(table), {})
    elif _is_rows(table):
        yield Upload(io.BytesIO(json_body(json_rows(table))), {})
    else:
        yield _as_parquet(table)


def _is_rows(table: Any) -> bool:
    return isinstance(table, list | tuple) and all(isinstance(row, Mapping) for row in table[:1])


def _columns(table: Any) -> Iterator[tuple[str, "Column"]]:
    """Read as the estimators read them, so that a frame means the same here and there."""
    from whytree.core.data.sources import open_table

    source = open_table(table)
    for at in range(source.width):
        yield source.names[at] if source.names else f"x{at}", source.column(at)


def _as_parquet(table: Any) -> Upload:
    import polars as pl

    series, upload = [], Upload(io.BytesIO(), {})
    for name, column in _columns(table):
        if isinstance(column, np.ndarray):
            series.append(pl.Series(name, column))
            continue
        series.append(_series(name, column.values).gather(column.positions))
        if column.declared:
            upload.types[name] = "category"
    pl.DataFrame(series).write_parquet(upload.file)
    return upload


def _series(name: str, values: list[Any]) -> "pl.Series":
    """Values of several kinds go as text, for the server's reader to parse."""
    import polars as pl

    values = [json_value(value) for value in values]
    kinds = set(map(type, values)) - {type(None)}
    if not kinds <= {str, bool, int, float}:
        odd = next(value for value in values if type(value) in kinds - {str, bool, int, float})
        message = f"Column {name!r} holds {quoted(odd)}. Give numbers, text, booleans or dates."
        raise DataError(message, "wrong_type", name)
    if kinds == {int, float}:
        return pl.Series(name, values, pl.Float64)
    if len(kinds) == 1:
        return pl.Series(name, values)
    return pl.Series(name, [None if v is None else text_of(v) for v in values], pl.String)
