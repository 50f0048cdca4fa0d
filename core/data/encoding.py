"""A table of codes, and how a known feature's column is turned into them."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.data.features import MICROSECONDS_A_DAY, Feature
from whytree.core.data.reading import Reading
from whytree.core.data.schema import Schema
from whytree.core.data.sources import Column, Source, as_coded, nan_as_missing, open_table
from whytree.core.errors import DataError, WhytreeWarning

_FIRST_MOMENT, _END_OF_TIME = np.array(["0001", "10000"], "M8[us]")


class EncodedTable:
    """A float64 column of codes per feature. It keeps alive the memory that `addresses` names."""

    def __init__(self, columns: Sequence[Floats], rows: int) -> None:
        self.columns = tuple(columns)
        self.rows = rows
        layout = [(column.ctypes.data, column.strides[0]) for column in columns]
        self.addresses: Ints = np.array(layout, np.int64).reshape(-1, 2)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.columns, self.rows)

    def take(self, rows: Ints) -> "EncodedTable":
        return EncodedTable([column[rows] for column in self.columns], len(rows))

    @property
    def runs(self) -> Ints:
        """(address, stride, width) for each run of columns that lie side by side in memory.

        A row-major matrix is one run, and each column of a data frame is its own.
        """
        runs: list[list[int]] = []
        adjacent = None
        for address, stride in self.addresses.tolist():
            if (address, stride) == adjacent:
                runs[-1][2] += 1
            else:
                runs.append([address, stride, 1])
            adjacent = address + np.float64().itemsize, stride
        return np.array(runs, np.int64).reshape(-1, 3)


def constant_columns(codes: Floats) -> Ints:
    """`EncodedTable.addresses` for a table whose every row is `codes`, which must be kept alive."""
    addresses = np.zeros((len(codes), 2), np.int64)
    addresses[:, 0] = codes.ctypes.data + codes.strides[0] * np.arange(len(codes))
    return addresses


def encode_table(schema: Schema, table: Any, reader: str = "the model") -> EncodedTable:
    """Read a table by a model's schema. Errors call the model `reader`."""
    source = open_table(table)
    places = column_places(schema, source, reader)
    columns = [
        encode_column(feature, source.column(places[feature.name]))
        if feature.name in places
        else np.broadcast_to(np.nan, source.rows)
        for feature in schema.inputs
    ]
    columns += [formula.of_table(columns) for formula in schema.formulas.values()]
    return EncodedTable(columns, source.rows)


def refuse_infinity(schema: Schema, table: EncodedTable) -> None:
    for feature, column in zip(schema.features, table.columns, strict=True):
        for value in column[np.isinf(column)]:
            feature.clean(value)  # raises what it does for one row


def encode_column(feature: Feature, column: Column) -> Floats:
    reading = feature.reading
    if isinstance(column, np.ndarray):
        if feature.kind == "number" and column.dtype.kind != "M":
            numbers = column.astype(np.float64, copy=False)
            if reading and reading.missing_codes:
                return np.where(np.isin(numbers, reading.missing_codes), np.nan, numbers)
            return numbers
        if feature.kind == "date" and column.dtype.kind == "M" and not _reads_moments(reading):
            return _encode_moments(feature, column)
    coded = as_coded(column)
    if coded.untyped and feature.holds_numbers:
        coded = nan_as_missing(coded)
    codes = [feature.encode(feature.clean(value)) for value in coded.values]
    return np.array(codes, np.float64).take(coded.positions)


def _reads_moments(reading: Reading | None) -> bool:
    """Whether it can refuse a moment, or take one for missing."""
    return bool(reading and (reading.has_zone or any("-" in word[1:] for word in reading.missing)))


def _encode_moments(feature: Feature, moments: Array) -> Floats:
    """`Feature.encode` for a whole column."""
    if (invalid := moments[(moments < _FIRST_MOMENT) | (moments >= _END_OF_TIME)]).size:
        message = f"{feature.name!r} holds {invalid[0]}. Dates must be in the years 1 to 9999."
        raise DataError(message, "wrong_type", feature.name)
    ticks = moments.view(np.int64) // (1 if feature.has_time else MICROSECONDS_A_DAY)
    codes = ticks.astype(np.float64)
    np.nextafter(codes, np.inf, out=codes, where=codes.astype(np.int64) < ticks)
    codes[np.isnat(moments)] = np.nan
    return codes


def column_places(schema: Schema, source: Source, reader: str) -> dict[str, int]:
    """Where each feature's column is: by name if both sides have names, and else by position."""
    names = source.names
    if names is not None and (schema.named or set(schema.input_names) <= set(names)):
        schema.check_keys(dict.fromkeys(names))
        return {name: place for place, name in enumerate(names)}
    if names is not None and set(names) == set(map(str, range(len(schema.columns)))):
        return {schema.columns[int(name)]: place for place, name in enumerate(names)}
    if source.width != len(schema.columns):
        expected = len(schema.columns)
        message = f"X has {source.width} features, but {reader} is expecting {expected} features "
        raise DataError(message + "as input.", "wrong_shape")
    if schema.named or names is not None:
        nameless = "X has" if schema.named else "The training table had"
        message = f"{nameless} no column names, so columns are taken in the order of training."
        warnings.warn(message, WhytreeWarning, stacklevel=2)
    return {name: place for place, name in enumerate(schema.columns)}
