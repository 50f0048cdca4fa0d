"""The rows of a file, as a version of a model is to be asked about them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from pydantic import TypeAdapter, ValidationError

from whytree.core.data.features import Feature, quoted
from whytree.core.data.schema import Schema, suggestion
from whytree.core.errors import DataError
from whytree.service.cli.meanings import Meaning, Meanings
from whytree.service.cli.pieces import Piece, pieces
from whytree.service.client.batching import BATCH_ROWS
from whytree.service.datasets.reading import decoding, header, non_data_rows
from whytree.service.datasets.reading.blocks import is_blank
from whytree.service.datasets.reading.raw_table import RawTable, no_rows
from whytree.service.schemas.audit import Reference
from whytree.service.schemas.common import Notice
from whytree.service.schemas.datasets import Kind, ReadOptions
from whytree.service.schemas.registry import Version

_REFERENCE: TypeAdapter[str | None] = TypeAdapter(Reference | None)


Result = dict[str, Any]
"""A decision or an `error`, as the server writes them. A spacer gets neither."""


class Cases(NamedTuple):
    """As many rows of the file as go in one request."""

    cells: pl.DataFrame
    """Every column of the file, as it was written."""
    lines: list[int]
    place: str
    rows: list[dict[str, Any]]
    """Only what the model knows: other columns stay off the log."""
    references: list[str | None]
    unsent: dict[int, Result]
    """By position, the results of the rows that the server is not to see."""

    def to_send(self, items: list[Any]) -> list[Any]:
        """Of the rows or of the references."""
        return [item for at, item in enumerate(items) if at not in self.unsent]

    def results(self, answers: list[Result]) -> list[Result]:
        """One for each row, given the server's for those that were sent."""
        sent = iter(answers)
        return [
            self.unsent[at] if at in self.unsent else next(sent) for at in range(len(self.rows))
        ]


class CaseFile:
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
        for piece in pieces(self._path, self._options):
            on_progress()
            self._take_stock(piece)
        if not self.rows:
            raise no_rows()
        with decoding.with_encoding_hint(self.notices):
            self._match_columns()
            self._check_cells()

    def __iter__(self) -> Iterator[Cases]:
        for piece in self._pieces():
            meanings = self._read(piece.raw)
            for start in range(0, piece.raw.frame.height, BATCH_ROWS):
                yield self._cases(piece, meanings, start)

    def _take_stock(self, piece: Piece) -> None:
        """A column with neither a name nor values is what a trailing separator leaves."""
        raw = piece.raw
        self.rows += raw.lines.len()
        self.separator = raw.separator
        self._note(raw.notices)
        for name in raw.frame.columns:
            if not (header.is_unnamed(name) and is_blank(raw.frame[[name]]).all()):
                self._columns[name] = None
        self._note_blank_rows(piece)

    def _note_blank_rows(self, piece: Piece) -> None:
        raw, _, spacers = piece
        blank = raw.lines.filter(is_blank(raw.frame)) if raw.frame.width else raw.lines
        is_spacer = blank.is_in(list(spacers))
        for code, lines, fate in (
            ("empty_rows", blank.filter(~is_spacer), "has only empty cells, and gets a decision"),
            ("empty_lines", blank.filter(is_spacer), "is empty, and only keeps its place"),
        ):
            if lines.len():
                message = f"{raw.place.title()} {lines[0]} {fate}. So does any other like it."
                self._note([Notice(code=code, message=message)])

    def _check_cells(self) -> None:
        """Twice through the file, as how a cell is to be read may be settled by a later one."""
        for raw, is_report in self._filled_rows():
            if is_report:
                non_data_rows.check_text(raw, self._options)
            for name in self._sent:
                self._meanings.survey(raw, name)
        for raw, is_report in self._filled_rows():
            meanings = self._read(raw)
            if is_report:
                values = (meaning.values for meaning in meanings.values())
                non_data_rows.check_sums(raw, raw.frame.with_columns(values), self._options)

    def _filled_rows(self) -> Iterator[tuple[RawTable, bool]]:
        for raw, is_report, _ in self._pieces():
            yield raw.where(~is_blank(raw.frame)) if is_report else raw, is_report

    def _pieces(self) -> Iterator[Piece]:
        """Each with all the file's columns, though a piece of JSON Lines may lack some."""
        for piece in pieces(self._path, self._options):
            frame = piece.raw.frame
            nothing = pl.repeat(None, piece.raw.lines.len(), dtype=pl.String, eager=True)
            piece.raw.frame = pl.DataFrame(
                {
                    header.shown_name(name): frame.get_column(name, default=nothing)
                    for name in self._columns
                }
            )
            yield piece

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

    def _read(self, piece: RawTable) -> dict[str, Meaning]:
        names = dict.fromkeys([*self._sent, *filter(None, [self._reference])])
        meanings = {name: self._meanings.read(piece, name) for name in names}
        for meaning in meanings.values():
            self._note([notice for notice in meaning.notices if notice.code != "empty_column"])
        return meanings

    def _note(self, notices: list[Notice]) -> None:
        for notice in notices:
            self._notices.setdefault((notice.code, notice.feature), notice)

    def _cases(self, piece: Piece, meanings: dict[str, Meaning], start: int) -> Cases:
        raw, span = piece.raw, slice(start, start + BATCH_ROWS)
        lines = raw.lines[span].to_list()
        values = {sent: meanings[name].values[span] for name, sent in self._sent.items()}
        rows = pl.DataFrame(values).to_dicts() or [{} for _ in lines]
        spacers: dict[int, Result] = {at: {} for at, n in enumerate(lines) if n in piece.spacers}
        cases = Cases(raw.frame[span], lines, raw.place, rows, [None] * len(rows), spacers)
        for name, meaning in meanings.items():
            for at in range(len(rows)) if meaning.strays else ():
                if start + at in meaning.strays:
                    self._refuse(cases, at, name)
        if self._reference:
            _add_references(cases, meanings[self._reference].values[span])
        return cases

    def _refuse(self, cases: Cases, at: int, name: str) -> None:
        """A stray goes to the server as it is, so that its refusal is on record.

        But not one that the server would accept: a bare 5 among percentages is not 5. A column
        that is only monitored stops no decision.
        """
        text, sent = str(cases.cells[name][at]), self._sent.get(name)
        if sent and (sent in self._monitored or _is_refused(text, self._options.types[name])):
            cases.rows[at][sent] = text
        else:
            detail = f"{name!r} holds {quoted(text)}, unlike the rest of its column."
            cases.unsent[at] = {"error": {"detail": detail}}


def _is_refused(text: str, kind: Kind) -> bool:
    try:
        Feature("", kind).clean(text)
    except DataError:
        return True
    return False


def _add_references(cases: Cases, values: pl.Series) -> None:
    for at, value in enumerate(values.cast(pl.String)):
        try:
            cases.references[at] = _REFERENCE.validate_python(value)
        except ValidationError:
            detail = f"The reference {quoted(value)} is not one line of up to 200 characters."
            cases.unsent[at] = {"error": {"detail": detail}}
