"""`whytree predict`: decide every row of a file."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Annotated

import typer

from whytree.service.cli import display
from whytree.service.cli.errors import ExitStatus
from whytree.service.cli.options import (
    Json,
    ModelName,
    Output,
    TableFile,
    VersionRef,
    with_client,
    with_reader,
)

if TYPE_CHECKING:
    from whytree.service.cli.predict_input import InputBatch, RowResult
    from whytree.service.client import Client
    from whytree.service.schemas.datasets import Kind, ReadOptions
    from whytree.service.schemas.registry import Version

MOST_REFUSALS_SHOWN = 10


@with_client
@with_reader
def predict(
    reading: "ReadOptions",
    client: "Client",
    model: ModelName,
    file: TableFile,
    output: Output = None,
    version: VersionRef = "live",
    reference: Annotated[
        str | None, typer.Option(help="The column that names each case, to find it by later.")
    ] = None,
    resume: Annotated[
        str | None, typer.Option(metavar="RUN", help="Finish a run, recording no row twice.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Decide every row of a file, on record, and write the rows out with their answers."""
    from whytree.service.cli.predict_input import InputFile
    from whytree.service.cli.predict_output import result_writer
    from whytree.service.client.discovery import locate

    _check_paths(file, output)
    _, key = locate(client.url, None)
    run, described, summary = Run(model, key, resume), client.version(model, version), _Summary()
    source = InputFile(file, reading, _monitored(client, described), reference)
    with result_writer(output, as_json, described) as writer, display.progress() as advance:

        def write(batch: "InputBatch", answers: list["RowResult"]) -> None:
            writer.add(batch.cells, answers)
            summary.add(batch, answers)
            advance("Deciding", summary.written / source.reader.rows)

        source.check(described, lambda: advance("Checking the file", 0))
        display.show_notices(source.reader.notices)
        writer.begin(source.reader)
        # Printed in advance, as a process that is killed cannot print it.
        display.print_err(f"If this run breaks off, repeat it with --resume {run.name}")
        advance("Deciding", 0)
        _decide(client, model, version, run, source, write)
    summary.show(as_json and output is not None)
    if summary.refused:
        raise typer.Exit(ExitStatus.BAD_NEWS)


def _check_paths(file: Path, output: Path | None) -> None:
    if file.exists() and not file.is_file():
        raise typer.BadParameter("it is read twice, so it cannot be a pipe", param_hint="FILE")
    if output and output.exists() and output.samefile(file):
        raise typer.BadParameter("it would replace the input", param_hint="--output")


def _monitored(client: "Client", version: "Version") -> dict[str, "Kind"]:
    """The types of the monitored columns. Without the training dataset, they go as text."""
    from whytree.service.client import ApiError

    inputs = {feature.name for feature in version.features}
    kinds: dict[str, Kind] = {n: "category" for n in version.recipe.monitor if n not in inputs}
    if kinds and version.dataset_id:
        with suppress(ApiError):
            columns = client.dataset(version.dataset_id).columns
            kinds |= {column.name: column.type for column in columns if column.name in kinds}
    return kinds


def _decide(
    client: "Client",
    model: str,
    ref: str,
    run: "Run",
    file: Iterable["InputBatch"],
    write: Callable[["InputBatch", list["RowResult"]], None],
) -> None:
    """An alias is sent as it is, so that a rollback takes effect in the middle of a file too."""
    import orjson

    from whytree.service.client.batching import Batch, BatchSender

    unanswered: deque[InputBatch] = deque()

    def batches() -> Iterator[Batch]:
        start = 0
        for batch in file:
            unanswered.append(batch)
            yield Batch(batch.to_send(batch.rows), batch.to_send(batch.references), run.key(start))
            start += len(batch.rows)

    def take(answers: list["RowResult"]) -> None:
        batch = unanswered.popleft()
        write(batch, batch.results(answers))

    sender = BatchSender(client, model, ref, lambda body: orjson.loads(body)["results"])
    sender.send(batches(), take)


class Run:
    """Names a run, and makes its idempotency keys.

    The server would take a mistyped name, or one from another caller, for a new run and record
    every row again. So a name has a random id, a fingerprint of the API key, and a checksum.
    """

    def __init__(self, model: str, key: str, resumed: str | None) -> None:
        self.id = token_hex(6) if resumed is None else resumed.partition("-")[0]
        self.name = _with_checksum(f"{self.id}-{_digest(self.id, key)}", model)
        if resumed is None or resumed == self.name:
            return
        message = "it is not the name of a run of this model. Copy it again."
        if resumed == _with_checksum(resumed.rpartition("-")[0], model):
            message = (
                "that run had another key, and a key of another name would record every row again. "
                f"If this key has the same name, give {self.name}"
            )
        raise typer.BadParameter(message, param_hint="--resume")

    def key(self, start: int) -> str:
        """The idempotency key of the batch that begins at this row."""
        return f"{self.id}:{start}:0"


def _with_checksum(text: str, model: str) -> str:
    return f"{text}-{_digest(text, model)}"


def _digest(*parts: str) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:5]


class _Summary:
    def __init__(self) -> None:
        self.written = self.rows = self.refused = self._fallbacks = 0
        self._decisions: Counter[str] = Counter()
        self._versions: Counter[int] = Counter()
        self._refusals: list[str] = []
        self._receipt: str | None = None

    def add(self, batch: "InputBatch", answers: list["RowResult"]) -> None:
        decided = [answer for answer in answers if "id" in answer]
        refusals = [
            f"{batch.place.title()} {line}: {answer['error']['detail']}"
            for line, answer in zip(batch.lines, answers, strict=True)
            if "error" in answer
        ]
        self.written += len(answers)
        self.rows += len(decided) + len(refusals)
        self.refused += len(refusals)
        self._refusals = (self._refusals + refusals)[:MOST_REFUSALS_SHOWN]
        self._decisions.update(each["decision"] for each in decided if each["decision"] is not None)
        self._versions.update(each["version"] for each in decided)
        self._fallbacks += sum(each["fallback"] for each in decided)
        if decided:
            self._receipt = "{seq}:{hash}".format(**decided[-1]["audit"])

    def show(self, as_json: bool) -> None:
        if as_json:
            counts = {"rows": self.rows, "refused": self.refused, "fallbacks": self._fallbacks}
            mixes = {"decisions": dict(self._decisions), "versions": list(self._versions)}
            return display.show_json(counts | mixes | {"receipt": self._receipt})
        for refusal in self._refusals:
            display.print_err(refusal)
        mix = ", ".join(f"{count:,} {name}" for name, count in self._decisions.most_common(10))
        lines = [f"Decided {self.rows - self.refused:,} of {self.rows:,} rows{mix and ': '}{mix}."]
        if self.refused:
            lines.append(f"Refused: {self.refused:,}. The output gives each row's error.")
        if self._fallbacks:
            lines.append(f"Fallbacks: {self._fallbacks:,}. They hold a value new to the model.")
        if len(self._versions) > 1:
            lines.append(f"The alias moved meanwhile. Versions {list(self._versions)} answered.")
        return display.print_err("\n".join(lines))
