"""The rows of a file, as a version of a model is to be asked about them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from pydantic import TypeAdapter, ValidationError

from whytree.core.errors import DataError
from whytree.core.features import Feature, quoted
from whytree.core.schema import Schema, suggestion
from whytree.service.cli.meanings import Meaning, Meanings
from whytree.service.cli.pieces import pieces
from whytree.service.client.decisions import BATCH_ROWS
from whytree.service.datasets.reading import header, odd_rows
from whytree.service.datasets.reading.blocks import is_blank
from whytree.service.datasets.reading.grid import Grid, no_rows
from whytree.service.schemas.audit import Reference
from whytree.service.schemas.common import Notice, ProblemDocument
from whytree.service.schemas.datasets import Kind, ReadOptions
from whytree.service.schemas.decisions import RefusedRow
from whytree.service.schemas.registry import Version

_REFERENCE: TypeAdapter[str | None] = TypeAdapter(Reference | None)


class Batch(NamedTuple):
    cells: pl.DataFrame
    """Every column of the file, as it was written."""
    lines: list[int]
    place: str
    rows: list[dict[str, Any]]
    """Only what the model knows: other columns stay off the log."""
    references: list[str | None]
    refused: dict[int, RefusedRow]
    """By position, the rows that are not to be sent."""


class Batches:
    """Call `check` first. It reads the whole file, so that a bad one has nothing recorded."""

    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        version: Version,
        monitored: dict[str, Kind],
        reference: str | None,
    ) -> None:
        self._path, self._options, self._version = path, options, version
        self._monitored, self._reference = monitored, reference
        self._sent: dict[str, str] = {}  # from the file's names to the model's
        self._meanings = Meanings(options)
        self._columns: dict[str, None] = {}
        self._notices: dict[tuple[str, str | None], Notice] = {}
        self.rows = 0
        self.separator: str | None = None

    @property
    def columns(self) -> list[str]:
        return list(map(header.shown_name, self._columns))

    @property
    def notices(self) -> list[Notice]:
        return list(self._notices.values())

    @property
    def has_decimal_comma(self) -> bool:
        return self._meanings.has_decimal_comma

    def check(self, on_progress: Callable[[], object]) -> None:
        for piece, _ in pieces(self._path, self._options):
            on_progress()
            self._take_stock(piece)
        if not self.rows:
            raise no_rows()
        self._match_columns()
        for piece, is_report in self._pieces():
            if is_report:
                odd_rows.check_written_rows(piece, self._options)
            for name in self._sent:
                self._meanings.survey(piece, name)
        for piece, is_report in self._pieces():
            meanings = self._read(piece)
            if is_report:
                values = (meaning.values for meaning in meanings.values())
                odd_rows.check_sums(piece, piece.frame.with_columns(values), self._options)

    def __iter__(self) -> Iterator[Batch]:
        for piece, _ in self._pieces():
            meanings = self._read(piece)
            for start in range(0, piece.frame.height, BATCH_ROWS):
                yield self._batch(piece, meanings, start)

    def _take_stock(self, piece: Grid) -> None:
        """A column with neither a name nor values is what a trailing separator leaves."""
        self.rows += piece.frame.height
        self.separator = piece.separator
        self._note(piece.notices)
        for name in piece.frame.columns:
            if not (header.is_unnamed(name) and is_blank(piece.frame[[name]]).all()):
                self._columns[name] = None

    def _pieces(self) -> Iterator[tuple[Grid, bool]]:
        """Each with all the file's columns, though a piece of JSON Lines may lack some."""
        for piece, is_report in pieces(self._path, self._options):
            frame, nothing = piece.frame, pl.repeat(None, piece.frame.height, eager=True)
            piece.frame = pl.DataFrame(
                {
                    header.shown_name(name): frame.get_column(name, default=nothing.cast(pl.String))
                    for name in self._columns
                }
            )
            yield piece, is_report

    def _match_columns(self) -> None:
        features, recipe = self._version.features, self._version.recipe
        kinds = {feature.name: feature.type for feature in features}
        wanted = self._monitored | kinds
        others = [self._version.target, *recipe.ignore, *filter(None, [recipe.weight])]
        spare = [name for name in self.columns if name not in wanted]
        for name in wanted:
            if found := name if name in self.columns else header.match_name(name, spare):
                self._sent[found] = name
        if self._reference is not None:
            self._reference = self._find(self._reference)

        aside = {header.match_name(name, spare) for name in others} | {self._reference}
        keys = [self._sent.get(n, n) for n in self.columns if n in self._sent or n not in aside]
        inputs = tuple(Feature(f.name, f.type, has_missing=not f.required) for f in features)
        self._check_names(Schema(inputs, tuple(kinds), tuple(self._monitored)), keys)

        types = {name: wanted.get(self._sent.get(name, ""), "category") for name in self.columns}
        for name, kind in self._options.types.items():
            if self._sent.get(self._find(name)) not in kinds:  # a feature's type is the model's
                types[self._find(name)] = kind
        formats = {self._find(name): text for name, text in self._options.formats.items()}
        known = {"types": types, "formats": formats, "labels": "exact"}
        self._options = self._options.model_copy(update=known)
        self._meanings = Meanings(self._options)

    def _check_names(self, schema: Schema, keys: list[str]) -> None:
        """The server's own rule: a column may be absent only where nothing suggests a slip."""
        absent = [name for name in schema.positions if name not in keys]
        try:
            schema.check_keys(keys)
        except DataError as error:
            name = str(error.feature)
            hint = suggestion(name, set(keys) - set(schema.positions))
            more = f" {len(absent) - 1:,} more are absent too." if len(absent) > 1 else ""
            message = (
                f"The file has no column {quoted(name)}, which the model needs.{hint}{more} "
                "If its values are unknown, add it with empty cells."
            )
            raise DataError(message, error.code, name) from None
        message = "The file has no such column, so it counts as missing in every row."
        self._note([Notice(code="absent_column", feature=name, message=message) for name in absent])

    def _find(self, wanted: str) -> str:
        if (name := header.match_name(wanted, self.columns)) is None:
            message = f"The file has no column {quoted(wanted)}.{suggestion(wanted, self.columns)}"
            raise DataError(message, "unknown_column", wanted)
        return name

    def _read(self, piece: Grid) -> dict[str, Meaning]:
        names = dict.fromkeys([*self._sent, *filter(None, [self._reference])])
        meanings = {name: self._meanings.read(piece, name) for name in names}
        for meaning in meanings.values():
            self._note([notice for notice in meaning.notices if notice.code != "empty_column"])
        return meanings

    def _note(self, notices: list[Notice]) -> None:
        for notice in notices:
            self._notices.setdefault((notice.code, notice.feature), notice)

    def _batch(self, piece: Grid, meanings: dict[str, Meaning], start: int) -> Batch:
        span = slice(start, start + BATCH_ROWS)
        cells = piece.frame[span]
        values = {sent: meanings[name].values[span].to_list() for name, sent in self._sent.items()}
        rows = [{name: values[name][at] for name in values} for at in range(cells.height)]
        batch = Batch(cells, piece.lines[span].to_list(), piece.place, rows, [None] * len(rows), {})
        for name, meaning in meanings.items():
            for at in range(len(rows)) if meaning.strays else ():
                if start + at in meaning.strays:
                    self._refuse(batch, at, name)
        if self._reference:
            _add_references(batch, meanings[self._reference].values[span])
        return batch

    def _refuse(self, batch: Batch, at: int, name: str) -> None:
        """A stray goes to the server as it is, so that its refusal is on record.

        But not one that the server would accept: a bare 5 among percentages is not 5. A column
        that is only monitored stops no decision.
        """
        text, sent = str(batch.cells[name][at]), self._sent.get(name)
        if sent and (sent in self._monitored or _is_refused(text, self._options.types[name])):
            batch.rows[at][sent] = text
        else:
            detail = f"{name!r} holds {quoted(text)}, unlike the rest of its column."
            batch.refused[at] = _refusal("stray_value", detail)


def _is_refused(text: str, kind: Kind) -> bool:
    try:
        Feature("", kind).clean(text)
    except DataError:
        return True
    return False


def _add_references(batch: Batch, values: pl.Series) -> None:
    for at, value in enumerate(values.cast(pl.String)):
        try:
            batch.references[at] = _REFERENCE.validate_python(value)
        except ValidationError:
            detail = f"The reference {quoted(value)} is not one line of up to 200 characters."
            batch.refused[at] = _refusal("invalid_reference", detail)


def _refusal(code: str, detail: str) -> RefusedRow:
    title = "Unprocessable Entity"
    return RefusedRow(error=ProblemDocument(title=title, status=422, code=code, detail=detail))
