"""The input of `whytree predict`: a file's rows, as batches of requests to a model."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import polars as pl
from pydantic import TypeAdapter, ValidationError

from whytree.core.data.features import Feature, quoted
from whytree.core.data.reading import Reading
from whytree.core.data.schema import Schema, suggestion
from whytree.core.errors import DataError
from whytree.core.notices import Notice
from whytree.service.client import ApiError, Client
from whytree.service.client.batching import BATCH_ROWS, Batch, BatchSender
from whytree.service.datasets.reading import decoding, header, numbers
from whytree.service.datasets.reading.chunked import ChunkedReader, ParsedColumn
from whytree.service.datasets.reading.raw_table import RawTable
from whytree.service.datasets.reading.reader import by_column, renaming
from whytree.service.schemas.audit import Reference
from whytree.service.schemas.datasets import Kind, ReadOptions
from whytree.service.schemas.registry import Version

_REFERENCE: TypeAdapter[str | None] = TypeAdapter(Reference | None)


RowResult = dict[str, Any]
"""A decision or an `error`, as the server writes them. An empty line gets neither."""


class InputBatch(NamedTuple):
    """As many rows of the file as go in one request."""

    cells: pl.DataFrame
    """Every column of the file, as it was written."""
    lines: list[int]
    place: str
    rows: list[dict[str, Any]]
    """Only what the model knows: other columns stay off the log."""
    references: list[str | None]
    unsent: dict[int, RowResult]
    """By position, the results of the rows that the server is not to see."""


class InputFile:
    """Call `check` first. It reads the whole file, so that a bad one has nothing recorded."""

    def __init__(
        self, path: Path, options: ReadOptions, monitored: dict[str, Kind], reference: str | None
    ) -> None:
        self.reader = ChunkedReader(path, options)
        self._monitored, self._reference = monitored, reference
        self._readings: dict[str, Reading] = {}
        self._sent: dict[str, str] = {}  # from the file's names to the model's

    def check(self, versions: list[Version], on_progress: Callable[[], object]) -> None:
        """Any of `versions` may get a row. A column that they share is read as the first would."""
        features = {f.name: f for version in reversed(versions) for f in version.features}
        self.reader.scan(on_progress)
        with decoding.with_encoding_hint(self.reader.notices):
            types = self._match_columns(versions, {n: f.type for n, f in features.items()})
            self.reader.check(types, self._sent, filter(None, [self._reference]))
        trained = {n: f.range for n, f in features.items() if not (f.reading and f.reading.unit)}
        for name, largest in self.reader.largest_percentages.items():
            if ends := trained.get(self._sent[name]):
                numbers.check_percentages(name, [largest], ends)

    def decide(
        self,
        client: Client,
        model: str,
        version: str,
        key_at: Callable[[int], str],
        write: Callable[[InputBatch, list[RowResult]], None],
    ) -> None:
        """Send every row, and `write` each batch with one result for each of its rows."""
        unanswered: deque[InputBatch] = deque()

        def requests() -> Iterator[Batch]:
            done = 0
            for chunk, columns in self.reader:
                for start in range(0, chunk.frame.height, BATCH_ROWS):
                    unanswered.append(batch := self._batch(chunk, columns, start))
                    sent = [at for at in range(len(batch.rows)) if at not in batch.unsent]
                    rows = [batch.rows[at] for at in sent]
                    yield Batch(rows, [batch.references[at] for at in sent], key_at(done))
                    done += len(batch.rows)

        def take(results: list[RowResult]) -> None:
            batch = unanswered.popleft()
            for at in sorted(batch.unsent):
                results.insert(at, batch.unsent[at])
            write(batch, results)

        sender = BatchSender(client, model, version, lambda body: orjson.loads(body)["results"])
        sender.send(requests(), take)

    def _match_columns(self, versions: list[Version], kinds: dict[str, Kind]) -> dict[str, Kind]:
        """Find the columns to send, and return the type of every column."""
        columns = self.reader.columns
        for version in reversed(versions):
            own = {feature.name for feature in version.features}
            self._readings = {n: r for n, r in self._readings.items() if n not in own}
            self._readings |= version.readings
        wanted = self._monitored | kinds
        wanted |= {name: each.kind for name, each in self._readings.items() if name in wanted}
        self._sent = renaming(columns, wanted)
        expected = {
            n: self._readings[sent] for n, sent in self._sent.items() if sent in self._readings
        }
        self.reader.options = self.reader.options.model_copy(update={"expected": expected})
        if self._reference is not None:
            (self._reference,) = by_column({self._reference: None}, columns)

        others = [n for v in versions for n in (v.target, *v.recipe.ignore, v.recipe.weight) if n]
        spare = [name for name in columns if name not in wanted]
        aside = {*header.match_names(dict.fromkeys(others), spare).values(), self._reference}
        keys = [self._sent.get(n, n) for n in columns if n in self._sent or n not in aside]
        for version in versions:
            inputs = [Feature(f.name, f.type, has_missing=not f.required) for f in version.features]
            names = tuple(feature.name for feature in inputs)
            self._check_names(Schema(tuple(inputs), names, tuple(self._monitored)), keys)

        types = {name: wanted.get(self._sent.get(name, ""), "category") for name in columns}
        declared = by_column(self.reader.options.types, columns).items()
        return types | {name: kind for name, kind in declared if self._sent.get(name) not in kinds}

    def _check_names(self, schema: Schema, keys: list[str]) -> None:
        """The server's own rule: a column may be absent only if that does not look like a typo."""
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
        self.reader.note(
            Notice(code="absent_column", feature=name, message=message) for name in absent
        )

    def _batch(self, chunk: RawTable, columns: dict[str, ParsedColumn], start: int) -> InputBatch:
        span = slice(start, start + BATCH_ROWS)
        lines = chunk.lines[span].to_list()
        values = {sent: columns[name].values[span] for name, sent in self._sent.items()}
        rows = pl.DataFrame(values).to_dicts() or [{} for _ in lines]
        for name, sent in self._sent.items():
            if values[sent].dtype.is_temporal():
                feature = Feature(sent, "date", reading=self._readings.get(sent))
                for row, cell in zip(rows, chunk.frame[name][span], strict=True):
                    row[sent] = row[sent] and _moment_to_send(feature, row[sent], cell)
        empty: dict[int, RowResult] = {
            at: {} for at, n in enumerate(lines) if n in chunk.empty_lines
        }
        batch = InputBatch(chunk.frame[span], lines, chunk.place, rows, [None] * len(rows), empty)
        positions = set(range(start, start + len(rows)))
        for name, column in columns.items():
            for at in column.invalid & positions:
                self._refuse(batch, at - start, name)
        if self._reference:
            _add_references(batch, columns[self._reference].values[span])
        return batch

    def _refuse(self, batch: InputBatch, at: int, name: str) -> None:
        """An invalid cell goes to the server as it is, so that its refusal is on record.

        One that the server would accept, such as a bare 5 among percentages, is refused here
        instead. An invalid cell in a column that is only monitored stops no decision.
        """
        text, sent = str(batch.cells[name][at]), self._sent.get(name)
        kind, reading = self.reader.options.types[name], self._readings.get(sent or "")
        if sent and (sent in self._monitored or _is_refused(text, kind, reading)):
            batch.rows[at][sent] = text
        else:
            detail = f"{name!r} holds {quoted(text)}, unlike the rest of its column."
            batch.unsent[at] = {"error": {"detail": detail}}


def monitored_types(client: Client, versions: list[Version]) -> dict[str, Kind]:
    own = (_monitored_by(client, version) for version in reversed(versions))
    return {name: kind for kinds in own for name, kind in kinds.items()}


def _monitored_by(client: Client, version: Version) -> dict[str, Kind]:
    """The types of the monitored columns. Without the training dataset, they go as text."""
    inputs = {feature.name for feature in version.features}
    kinds: dict[str, Kind] = {n: "category" for n in version.recipe.monitor if n not in inputs}
    if kinds and version.dataset_id:
        with suppress(ApiError):
            columns = client.dataset(version.dataset_id).columns
            kinds |= {column.name: column.type for column in columns if column.name in kinds}
    return kinds


def _moment_to_send(feature: Feature, parsed: date, cell: Any) -> Any:
    """The reader moves times to UTC, but their own zone counts for a model that had no zones."""
    reading = feature.reading or Reading("date")
    was_moved = isinstance(parsed, datetime) and parsed.tzinfo and not reading.has_zone
    if was_moved and (reading.lacks_zone or not _is_refused(str(cell), "date", feature.reading)):
        return cell
    return feature.write(parsed) if reading.pattern else parsed


def _is_refused(text: str, kind: Kind, reading: Reading | None) -> bool:
    try:
        Feature("", kind, reading=reading).clean(text)
    except DataError:
        return True
    return False


def _add_references(batch: InputBatch, values: pl.Series) -> None:
    for at, value in enumerate(values.cast(pl.String)):
        try:
            batch.references[at] = _REFERENCE.validate_python(value)
        except ValidationError:
            detail = f"The reference {quoted(value)} is not one line of up to 200 characters."
            batch.unsent[at] = {"error": {"detail": detail}}
