"""The entry points: from a file or from rows, through a `RawTable`, to a typed table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import IO, Any, TypeVar

import polars as pl

from whytree.core.data.features import Feature, quoted
from whytree.core.data.reading import Reading
from whytree.core.data.schema import suggestion
from whytree.core.errors import DataError
from whytree.core.notices import Notice
from whytree.service.datasets.packing import kind_of
from whytree.service.datasets.reading import decoding, header, labels, non_data_rows, numbers
from whytree.service.datasets.reading.arff_file import read_arff
from whytree.service.datasets.reading.column_parser import parse_columns
from whytree.service.datasets.reading.delimited import read_delimited, read_delimited_chunks
from whytree.service.datasets.reading.dialect import find_layout
from whytree.service.datasets.reading.json_rows import read_json, read_json_chunks, read_objects
from whytree.service.datasets.reading.missing import meant
from whytree.service.datasets.reading.numbers import MARKS
from whytree.service.datasets.reading.parquet import from_frame, read_parquet, read_parquet_chunks
from whytree.service.datasets.reading.raw_table import RawTable, check_shape, is_blank, no_rows
from whytree.service.datasets.reading.stat_files import READERS, read_stat_file
from whytree.service.datasets.reading.workbook import read_workbook
from whytree.service.infra.limits import Limits
from whytree.service.schemas.datasets import Kind, ReadOptions

Setting = TypeVar("Setting")
Kinds = Mapping[str, Kind]
Rows = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class ParsedTable:
    """It unpacks as `frame, notices`."""

    frame: pl.DataFrame
    notices: list[Notice]
    readings: Mapping[str, Reading]
    """How each column was written, unless plainly."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.frame, self.notices))


def read_table(
    path: Path | str,
    options: ReadOptions | None = None,
    limits: Limits | None = None,
    known: Kinds | None = None,
) -> ParsedTable:
    """Read a file of any supported format, whatever its name.

    With `known`, such as a model's features, nothing is guessed again: those columns get these
    names and kinds, labels stay as they are written, and other columns stay text.
    """
    with open(path, "rb") as file:
        return read_file(file, options or ReadOptions(), limits or Limits(), known)


def read_file(
    file: IO[bytes], options: ReadOptions, limits: Limits, known: Kinds | None = None
) -> ParsedTable:
    for raw in list(read_raw(file, options, limits, known)):
        with decoding.with_encoding_hint(raw.notices):
            return _table(raw, options, limits, known)
    raise no_rows()


def frame_from_rows(rows: Rows, limits: Limits, known: Kinds | None = None) -> ParsedTable:
    raw = read_objects(enumerate(rows, 1), limits, "row")
    try:
        return _table(raw, ReadOptions(), limits, known)
    except DataError as error:
        message = f"{error.message} To give options, upload the rows as a dataset."
        raise DataError(message, error.code, error.feature) from None


def conform(frame: pl.DataFrame, known: Kinds) -> pl.DataFrame:
    """A stored frame with the names and kinds of `known`. Its other columns stay as they are."""
    frame = frame.rename(renaming(frame.columns, known))
    differing = [c for c in frame if c.name in known and kind_of(c.dtype) != known[c.name]]
    if not differing:
        return frame
    return frame.with_columns(
        _table(from_frame(pl.DataFrame(differing)), ReadOptions(), Limits(), known).frame
    )


def retyped(table: ParsedTable, name: str, kind: Kind, missing: Sequence[str]) -> ParsedTable:
    """A stored table with one column read again, from its values as text."""
    before = table.readings.get(name)
    if before and replace(before, missing=()) != Reading(before.kind):
        message = (
            f"{quoted(name)} is not stored as it was written, so its type cannot be changed here. "
            "Upload the file again, and give `types`."
        )
        raise DataError(message, "bad_option", name)
    text = table.frame[name].cast(pl.String).to_frame()
    if table.frame.schema[name].is_float():  # a whole number was written without ".0"
        text = text.select(pl.all().str.strip_suffix(".0"))
    options = ReadOptions(types={name: kind}, missing=list(missing))
    column = _table(from_frame(text), options, Limits(), None)
    readings = {n: each for n, each in table.readings.items() if n != name} | dict(column.readings)
    if before:
        after = readings.get(name, Reading(kind))
        readings[name] = replace(after, missing=tuple(sorted({*before.missing, *after.missing})))
    notices = [notice for notice in table.notices if notice.feature != name] + column.notices
    return ParsedTable(table.frame.with_columns(column.frame), notices, readings)


def append_rows(
    base: pl.DataFrame, rows: Rows, limits: Limits, readings: Mapping[str, Reading] | None = None
) -> ParsedTable:
    """`base`, followed by `rows` read by its columns and `readings`, with its labels."""
    readings = readings or {}
    rows = _as_meant(rows, readings)
    check_shape(base.height + len(rows), base.width, limits)
    table = frame_from_rows(rows, limits, {c.name: kind_of(c.dtype) for c in base})
    added, notices = table
    for name in added.columns:
        if name not in base.columns:
            message = f"The dataset has no column {quoted(name)}.{suggestion(name, base.columns)}"
            raise DataError(message, "unknown_column", name)
    for cells in base:
        if cells.name not in added.columns and not cells.has_nulls():
            message = f"The new rows lack {quoted(cells.name)}. Send it, as null if it is unknown."
            raise DataError(message, "missing_column", cells.name)
    for name in [name for name, own in table.readings.items() if own.unit == "%"]:
        numbers.check_percentages(name, *((f[name].min(), f[name].max()) for f in (added, base)))
    texts = added.select(pl.col(pl.String))
    added = added.with_columns(labels.respelled(c, base[c.name]).alias(c.name) for c in texts)
    return ParsedTable(pl.concat([base, added], how="diagonal_relaxed"), notices, readings)


def _as_meant(rows: Rows, readings: Mapping[str, Reading]) -> Rows:
    """The rows, with each value read as it would be in a request for a decision."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    names = renaming(keys, {name: reading.kind for name, reading in readings.items()})
    features = {
        key: Feature(key, readings[n].kind, reading=readings[n]) for key, n in names.items()
    }

    def cell(key: str, value: Any) -> Any:
        value = meant(features[key], value) if key in features else value
        return value.isoformat() if isinstance(value, date) else value

    return [{key: cell(key, value) for key, value in row.items()} for row in rows]


def read_raw(
    file: IO[bytes],
    options: ReadOptions,
    limits: Limits,
    known: Kinds | None = None,
    chunk_rows: int | None = None,
) -> Iterator[RawTable]:
    """The file as one raw table, or as none if all its rows are skipped.

    With `chunk_rows`, it comes in chunks, with its blank rows and its cells as they were written.
    """
    with decoding.decompressed(file, limits) as plain:
        for raw in _read_format(plain, options, limits, known, chunk_rows):
            if options.skip_lines and not raw.is_report:  # those readers skip lines themselves
                raw = raw.where(~raw.lines.is_in(options.skip_lines))
            if raw.lines.len():
                yield raw


def _read_format(
    file: IO[bytes], options: ReadOptions, limits: Limits, known: Kinds | None, rows: int | None
) -> Iterator[RawTable]:
    file_format = options.format or decoding.binary_format(file)
    types = {**(known or {}), **options.types}
    if file_format == "parquet":  # its rows take far less memory than rows of JSON
        yield from (
            read_parquet_chunks(file, 5 * rows) if rows else [read_parquet(file, limits, types)]
        )
        return
    if file_format == "xlsx":
        yield read_workbook(file, options, limits, verbatim=bool(rows))
        return
    if file_format and file_format in READERS:
        yield read_stat_file(file, file_format, options.encoding, types, limits)
        return
    notices: list[Notice] = []
    with decoding.decoded(file, options.encoding, notices) as text:
        file_format = file_format or decoding.text_format(text)
        if file_format == "arff":
            tables: Iterable[RawTable] = read_arff(text, limits, rows)
        elif file_format != "csv":
            tables = read_json_chunks(text, limits, rows) if rows else [read_json(text, limits)]
        elif rows:
            tables = read_delimited_chunks(text, find_layout(text, options, limits), options)
        else:
            layout = find_layout(text, options, limits)
            declared = _declared(options, list(map(header.shown_name, layout.names)), known)
            as_text = {name for name, kind in declared.types.items() if kind != "number"}
            tables = [
                read_delimited(
                    text, layout, options, limits, {*as_text, *declared.formats, *declared.expected}
                )
            ]
        for raw in tables:
            raw.notices += notices
            yield raw


def _table(raw: RawTable, options: ReadOptions, limits: Limits, known: Kinds | None) -> ParsedTable:
    _name_unnamed_columns(raw)
    options = _declared(options, raw.frame.columns, known)
    options = options.model_copy(update={"types": raw.types | options.types})
    non_data_rows.check_text(raw, options)
    frame, readings = parse_columns(raw, options, limits)
    non_data_rows.check_sums(raw, frame, options)
    if frame.width == 1 and raw.separator and not (options.separator or known):
        message = "The table has a single column. If it should have more, give its `separator`."
        raw.notice("one_column", None, message)
    names = renaming(frame.columns, known or {})
    readings = {names.get(name, name): reading for name, reading in readings.items()}
    return ParsedTable(frame.rename(names), raw.notices, readings)


def _name_unnamed_columns(raw: RawTable) -> None:
    names = header.shown_names(real_columns(raw))
    for stand_in in filter(header.is_unnamed, names):
        message = "This column has no name. If it only numbers the rows, `ignore` it in training."
        raw.notice("unnamed_column", names[stand_in], message)
    raw.frame = raw.frame.drop(set(raw.frame.columns) - set(names)).rename(names)
    raw.written = {names[name]: fields for name, fields in raw.written.items() if name in names}


def real_columns(raw: RawTable) -> list[str]:
    """All but those with neither a name nor values, which come from trailing separators."""
    names = raw.frame.columns
    return [n for n in names if not (header.is_unnamed(n) and is_blank(raw.frame[[n]]).all())]


def renaming(names: Sequence[str], known: Kinds) -> dict[str, str]:
    """From a table's names to the `known` ones that they match, in the order of `known`."""
    matches = header.match_names(known, [name for name in names if name not in known])
    matches |= {name: name for name in names if name in known}
    return {matches[wanted]: wanted for wanted in known if wanted in matches}


def _declared(options: ReadOptions, names: Sequence[str], known: Kinds | None) -> ReadOptions:
    """The options, with the table's own column names and the types that are known or implied."""
    options = per_column(options, names)
    formats = options.formats
    types: dict[str, Kind] = {
        name: "number" if pattern in MARKS else "date" for name, pattern in formats.items()
    }
    types |= by_column(options.types, names)
    for name, pattern in formats.items():
        if types[name] != ("number" if pattern in MARKS else "date"):
            message = f"The format {pattern!r} does not suit {quoted(name)}, a {types[name]}."
            raise DataError(message, "bad_option", name)
    if known is None:
        return options.model_copy(update={"types": types})
    renamed = renaming(names, known)
    types = {name: known.get(renamed.get(name, name), "category") for name in names} | types
    return options.model_copy(update={"types": types, "labels": "exact"})


def per_column(options: ReadOptions, names: Sequence[str]) -> ReadOptions:
    """The options on how columns are written, keyed by the names that the table uses."""
    given = ("formats", "missing_codes", "first_years")
    update = {option: by_column(getattr(options, option), names) for option in given}
    matches = renaming(names, {name: reading.kind for name, reading in options.expected.items()})
    update["expected"] = {name: options.expected[known] for name, known in matches.items()}
    return options.model_copy(update=update)


def by_column(settings: Mapping[str, Setting], names: Sequence[str]) -> dict[str, Setting]:
    """Per-column settings, keyed by the names that the table uses."""
    found, matches = {}, header.match_names(settings, names)
    for wanted, setting in settings.items():
        if (name := matches.get(wanted)) is None:
            message = f"The table has no column {quoted(wanted)}.{suggestion(wanted, names)}"
            raise DataError(message, "unknown_column", wanted)
        found[name] = setting
    return found
