"""From a file or from rows to a table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import polars as pl

from whytree.core.data.features import quoted
from whytree.core.data.schema import suggestion
from whytree.core.errors import DataError
from whytree.service.datasets.packing import kind_of
from whytree.service.datasets.reading import decoding, header, labels, non_data_rows
from whytree.service.datasets.reading.blocks import is_blank
from whytree.service.datasets.reading.column_parser import parse_columns
from whytree.service.datasets.reading.delimited import read_delimited
from whytree.service.datasets.reading.dialect import find_layout
from whytree.service.datasets.reading.json_rows import read_json, read_objects
from whytree.service.datasets.reading.numbers import MARKS
from whytree.service.datasets.reading.parquet import from_frame, read_parquet
from whytree.service.datasets.reading.raw_table import RawTable, check_shape, no_rows
from whytree.service.datasets.reading.workbook import read_workbook
from whytree.service.infra.limits import Limits
from whytree.service.schemas.common import Notice
from whytree.service.schemas.datasets import Kind, ReadOptions

Setting = TypeVar("Setting")
Kinds = Mapping[str, Kind]
Rows = Sequence[Mapping[str, Any]]


class ParsedTable(NamedTuple):
    frame: pl.DataFrame
    notices: list[Notice]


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
    with decoding.decompressed(file, limits) as plain:
        raw, is_report = _grid(plain, options, limits, known)
    with decoding.with_encoding_hint(raw.notices):
        return _table(raw, options, limits, known, is_report)


def frame_from_rows(rows: Rows, limits: Limits, known: Kinds | None = None) -> ParsedTable:
    raw = read_objects(enumerate(rows, 1), limits, "row")
    try:
        return _table(raw, ReadOptions(), limits, known)
    except DataError as error:
        message = f"{error.message} To give options, upload the rows as a dataset."
        raise DataError(message, error.code, error.feature) from None


def conform(frame: pl.DataFrame, known: Kinds) -> pl.DataFrame:
    """A stored frame with the names and kinds of `known`. Its other columns stay as they are."""
    frame = frame.rename(_renaming(frame.columns, known))
    differing = [c for c in frame if c.name in known and kind_of(c.dtype) != known[c.name]]
    if not differing:
        return frame
    return frame.with_columns(
        _table(from_frame(pl.DataFrame(differing)), ReadOptions(), Limits(), known).frame
    )


def append_rows(base: pl.DataFrame, rows: Rows, limits: Limits) -> ParsedTable:
    """`base`, followed by `rows` read by its columns and spelled like its labels."""
    check_shape(base.height + len(rows), base.width, limits)
    added, notices = frame_from_rows(rows, limits, {c.name: kind_of(c.dtype) for c in base})
    for name in added.columns:
        if name not in base.columns:
            message = f"The dataset has no column {quoted(name)}.{suggestion(name, base.columns)}"
            raise DataError(message, "unknown_column", name)
    for cells in base:
        if cells.name not in added.columns and not cells.has_nulls():
            message = f"The new rows lack {quoted(cells.name)}. Send it, as null if it is unknown."
            raise DataError(message, "missing_column", cells.name)
    texts = added.select(pl.col(pl.String))
    added = added.with_columns(labels.respelled(c, base[c.name]).alias(c.name) for c in texts)
    return ParsedTable(pl.concat([base, added], how="diagonal_relaxed"), notices)


def _grid(
    file: IO[bytes], options: ReadOptions, limits: Limits, known: Kinds | None
) -> tuple[RawTable, bool]:
    """The raw, and whether its format is one in which people lay out reports."""
    file_format = options.format or decoding.binary_format(file)
    if file_format == "parquet":
        return read_parquet(file, limits), False
    if file_format == "xlsx":
        return read_workbook(file, options, limits), True
    notices: list[Notice] = []
    with decoding.decoded(file, options.encoding, notices) as text:
        is_delimited = (file_format or decoding.text_format(text)) == "csv"
        if is_delimited:
            layout = find_layout(text, options, limits)
            declared = _declared(options, list(map(header.shown_name, layout.names)), known)
            as_text = {name for name, kind in declared.types.items() if kind != "number"}
            raw = read_delimited(text, layout, options, limits, as_text | set(declared.formats))
        else:
            raw = read_json(text, limits)
    raw.notices += notices
    return raw, is_delimited


def _table(
    raw: RawTable,
    options: ReadOptions,
    limits: Limits,
    known: Kinds | None,
    is_report: bool = False,
) -> ParsedTable:
    if options.skip_lines and not is_report:  # a report's reader has left them out already
        raw = raw.where(~raw.lines.is_in(options.skip_lines))
        if raw.lines.is_empty():
            raise no_rows()
    _name_unnamed_columns(raw)
    options = _declared(options, raw.frame.columns, known)
    if is_report:
        non_data_rows.check_text(raw, options)
    frame = parse_columns(raw, options, limits)
    if is_report:
        non_data_rows.check_sums(raw, frame, options)
    if frame.width == 1 and raw.separator and not (options.separator or known):
        message = "The table has a single column. If it should have more, give its `separator`."
        raw.notice("one_column", None, message)
    return ParsedTable(frame.rename(_renaming(frame.columns, known or {})), raw.notices)


def _name_unnamed_columns(raw: RawTable) -> None:
    """An empty one is what a trailing separator leaves."""
    for stand_in in filter(header.is_unnamed, raw.frame.columns):
        if is_blank(raw.frame[[stand_in]]).all():
            raw.frame = raw.frame.drop(stand_in)
            continue
        name = header.shown_name(stand_in)
        while name in raw.frame.columns:
            name += "_"
        raw.frame = raw.frame.rename({stand_in: name})
        message = "This column has no name. If it only numbers the rows, `ignore` it in training."
        raw.notice("unnamed_column", name, message)


def _renaming(names: Sequence[str], known: Kinds) -> dict[str, str]:
    spare = [name for name in names if name not in known]
    present = set(names)
    absent = (wanted for wanted in known if wanted not in present)
    return {name: wanted for wanted, name in header.match_names(absent, spare).items()}


def _declared(options: ReadOptions, names: Sequence[str], known: Kinds | None) -> ReadOptions:
    """The options, with each column named as in the table and with all that is known of it."""
    formats = _by_column(options.formats, names)
    types: dict[str, Kind] = {
        name: "number" if pattern in MARKS else "date" for name, pattern in formats.items()
    }
    types |= _by_column(options.types, names)
    for name, pattern in formats.items():
        if types[name] != ("number" if pattern in MARKS else "date"):
            message = f"The format {pattern!r} does not suit {quoted(name)}, a {types[name]}."
            raise DataError(message, "bad_option", name)
    if known is None:
        return options.model_copy(update={"types": types, "formats": formats})
    renamed = _renaming(names, known)
    types = {name: known.get(renamed.get(name, name), "category") for name in names} | types
    return options.model_copy(update={"types": types, "formats": formats, "labels": "exact"})


def _by_column(settings: Mapping[str, Setting], names: Sequence[str]) -> dict[str, Setting]:
    found, matches = {}, header.match_names(settings, names)
    for wanted, setting in settings.items():
        if (name := matches.get(wanted)) is None:
            message = f"The table has no column {quoted(wanted)}.{suggestion(wanted, names)}"
            raise DataError(message, "unknown_column", wanted)
        found[name] = setting
    return found
