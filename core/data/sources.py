"""polars, pandas, Arrow and numpy tables, all seen as columns of numbers, moments or values."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from whytree.core.arrays import Array, Flags, Ints
from whytree.core.data.features import checked_text, is_missing, plain
from whytree.core.data.floats import widen_all
from whytree.core.errors import DataError

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class Coded(NamedTuple):
    """A column as its distinct values, and each row's position among them."""

    positions: Ints
    values: list[Any]
    declared: bool = False
    """Whether its type says that it holds categories."""
    untyped: bool = False
    """Whether it is from a numpy matrix of text, where numbers too have become text."""
    levels: Sequence[Any] | None = None
    """If its type puts its categories in order: all of them, lowest first."""


Column = Array | Coded
"""An array holds numbers (NaN if missing) or numpy moments (NaT). All else is `Coded`."""


class Source(NamedTuple):
    names: tuple[str, ...] | None
    rows: int
    width: int
    column: Callable[[int], Column]
    """Converts on demand, so that columns which are not needed cost nothing."""

    @property
    def column_names(self) -> tuple[str, ...]:
        """Without names of its own: x0, x1 and so on."""
        return self.names or tuple(f"x{place}" for place in range(self.width))


def open_table(table: Any) -> Source:
    if _is_pandas(table, "DataFrame"):
        names, series = _names(table.columns.tolist()), [each for _, each in table.items()]
        return Source(names, len(table), len(series), lambda at: _from_pandas(series[at]))
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        frame = table.collect() if isinstance(table, pl.LazyFrame) else table
        return Source(tuple(frame.columns), *frame.shape, lambda at: open_column(frame[:, at]))
    if hasattr(table, "column_names"):
        # pandas hands its row labels to Arrow as a column. They are no more a feature there.
        inputs = [name for name in table.column_names if not _PANDAS_INDEX.fullmatch(name)]
        return Source(
            _names(inputs), len(table), len(inputs), lambda at: open_column(table[inputs[at]])
        )
    if hasattr(table, "tocsr"):
        raise DataError("Sparse input is not supported: pass X.toarray().", "wrong_type")
    matrix = as_array(table)
    if matrix.ndim != 2:
        message = (
            f"Expected a table of rows and columns, got {matrix.ndim} dimensions. Reshape your "
            "data with X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row. "
            "Lists must be of one length, and dicts go in a DataFrame."
        )
        raise DataError(message, "wrong_shape")
    if matrix.dtype.kind == "f":
        matrix = widen_all(matrix)
    rows, width = matrix.shape
    return Source(None, rows, width, lambda at: _from_matrix(matrix[:, at]))


def open_column(column: Any) -> Column:
    if _is_pandas(column, "Series"):
        return _from_pandas(column)
    if hasattr(column, "__arrow_c_array__") or hasattr(column, "__arrow_c_stream__"):
        found = _from_polars(column if isinstance(column, pl.Series) else pl.Series(column))
        is_dictionary = hasattr(getattr(column, "type", None), "index_type")
        if not is_dictionary:
            return found
        return as_coded(found)._replace(declared=True, levels=_arrow_levels(column))
    return _from_numpy(as_array(column))


def as_array(values: Any) -> Array:
    """Like `np.asarray`, except that numbers stay numbers beside text, and masks mean missing."""
    if isinstance(values, np.ma.MaskedArray):
        cells = widen_all(values.data) if values.dtype.kind == "f" else values.data
        return np.where(np.ma.getmaskarray(values), None, cells.astype(object))  # type: ignore[call-overload,no-any-return]
    if not isinstance(values, list | tuple):
        return np.asarray(values)
    if values and isinstance(
        values[0], np.ndarray
    ):  # as objects, their cells would lose their type
        values = [widen_all(row) if _is_float_array(row) else row for row in values]
    return np.asarray(values, dtype=object)


def _is_float_array(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind == "f"


def as_coded(column: Column) -> Coded:
    if isinstance(column, Coded):
        return column
    if column.dtype.kind in "bi" and len(column) and 0 <= column.min() <= column.max() < 2**16:
        small = column.astype(np.int64, copy=False)
        values = np.flatnonzero(np.bincount(small))
        positions = np.zeros(values[-1] + 1, np.int32)
        positions[values] = np.arange(len(values))
        return Coded(positions.take(small), values.astype(column.dtype).tolist())
    values, positions = np.unique(column, return_inverse=True)
    return Coded(positions, values.tolist())


def missing_rows(column: Column) -> Flags:
    if isinstance(column, Coded):
        return np.array([is_missing(value) for value in column.values], bool)[column.positions]
    return np.asarray(column != column)


def take(column: Column, rows: Ints | None) -> Column:
    """Some rows of a column, or all for None, with no trace of values that only the others held."""
    if rows is None:
        return column
    if not isinstance(column, Coded):
        return column[rows]
    used = as_coded(column.positions[rows])
    values = [column.values[at] for at in used.values]
    return column._replace(positions=used.positions, values=values)


def nan_as_missing(column: Coded) -> Coded:
    """An untyped column that is taken for numbers, among which "nan" was a missing one."""
    return column._replace(values=[None if text == "nan" else text for text in column.values])


def _names(labels: Sequence[Any]) -> tuple[str, ...] | None:
    """None for pandas' default labels, which only number the columns."""
    if list(labels) == list(range(len(labels))):
        return None
    names = tuple(checked_text(str(label)) for label in labels)
    for name, uses in Counter(names).items():
        if uses > 1:
            raise DataError(f"{uses} columns are named {name!r}.", "duplicate_column", name)
    return names


def _is_pandas(thing: Any, kind: str) -> bool:
    return "pandas" in sys.modules and isinstance(thing, getattr(sys.modules["pandas"], kind))


def _from_pandas(series: Any) -> Column:
    """A Series or an Index."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _from_numpy(series.to_numpy())
    if dtype.kind == "f":
        return widen_all(series.to_numpy(_numpy_type(dtype), na_value=np.nan))
    if hasattr(getattr(dtype, "pyarrow_dtype", None), "index_type"):
        return open_column(series.array.__arrow_array__())
    if dtype.name != "category":
        positions, values = series.array.factorize(use_na_sentinel=False)
        return Coded(positions, values.to_numpy(object).tolist())
    index, used = dtype.categories, as_coded(series.array.codes + np.int32(1))
    levels = index.to_numpy().tolist()
    if set(map(type, levels)) != {str}:
        levels = _values_of(_from_pandas(index))
    cells = [levels[code - 1] if code else None for code in used.values]
    return Coded(used.positions, cells, declared=True, levels=levels if dtype.ordered else None)


def _arrow_levels(column: Any) -> list[Any] | None:
    if not column.type.ordered:
        return None
    whole = column.combine_chunks() if hasattr(column, "chunks") else column
    return _values_of(open_column(whole.dictionary))


def _numpy_type(dtype: Any) -> Any:
    """Of a nullable, Arrow-backed or sparse pandas type."""
    return dtype.subtype if hasattr(dtype, "subtype") else dtype.numpy_dtype


def _values_of(column: Column) -> list[Any]:
    if isinstance(column, Coded):
        return [column.values[at] for at in column.positions.tolist()]
    return list(column.tolist())


def _from_polars(series: pl.Series) -> Column:
    kind = series.dtype
    if kind.is_integer() and not series.has_nulls() and kind not in (pl.Int128, pl.UInt128):
        return series.to_numpy()
    if kind.is_float():
        return widen_all(series.to_numpy())
    if kind == pl.Date or (isinstance(kind, pl.Datetime) and kind.time_zone is None):
        return series.to_numpy().astype("M8[us]")
    if kind.is_nested() or kind in (pl.Object, pl.Null):
        return _code_each(series.to_list())
    declared = kind in (pl.Categorical, pl.Enum)
    if declared or kind == pl.String:
        text = series.cast(pl.String)
        values = text.unique().drop_nulls()
        positions = text.cast(pl.Enum(values)).to_physical().cast(pl.Int32)
    else:
        values = series.unique().drop_nulls().sort()
        positions = series.rank("dense").cast(pl.Int32) - 1
    missing = [None] if series.has_nulls() else []
    coded = Coded(positions.fill_null(len(values)).to_numpy(), values.to_list() + missing, declared)
    return coded._replace(levels=kind.categories.to_list()) if isinstance(kind, pl.Enum) else coded


def _from_numpy(array: Array) -> Column:
    if array.dtype.kind == "f":
        return widen_all(array)
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind == "M":
        return array.astype("M8[us]")
    if array.dtype.kind == "m":  # as timedeltas, which are refused, and not as bare nanoseconds
        return _code_each(array.astype("m8[us]").tolist())
    if array.dtype.kind == "c":
        raise DataError("Complex data not supported.", "wrong_type")
    return as_coded(array) if array.dtype.kind in "bU" else _code_each(array.tolist())


def _from_matrix(array: Array) -> Column:
    return as_coded(array)._replace(untyped=True) if array.dtype.kind == "U" else _from_numpy(array)


def _code_each(cells: list[Any]) -> Coded:
    """Code Python objects. The type is part of the key, since True equals 1."""
    seen: dict[tuple[type, Any], int] = {}
    try:
        positions = [seen.setdefault((type(cell), cell), len(seen)) for cell in cells]
    except TypeError:  # a nested value, which is refused later, when its column is known
        return Coded(np.arange(len(cells)), cells)
    values = [plain(value) if isinstance(value, np.generic) else value for _, value in seen]
    return Coded(np.array(positions, np.int64), values)
