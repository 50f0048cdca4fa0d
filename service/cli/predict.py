"""`whytree predict`: decide every row of a file."""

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
    from whytree.service.schemas.datasets import ReadOptions
    from whytree.service.schemas.registry import Version

TRIAL = "These rows are a trial: they enter no review queue, and take no outcome by reference."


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
    from whytree.service.cli.predict_input import InputFile, monitored_types
    from whytree.service.cli.predict_output import Summary, result_writer
    from whytree.service.client.discovery import locate

    _check_paths(file, output)
    _, key = locate(client.url, None)
    run, described, summary = Run(model, key, resume), _answering(client, model, version), Summary()
    source = InputFile(file, reading, monitored_types(client, described), reference)
    with result_writer(output, as_json, described) as writer, display.progress() as advance:
        source.check(described, lambda: advance("Checking the file", 0))
        display.show_notices(source.reader.notices)
        if version != "live":
            display.print_err(TRIAL)
        writer.begin(source.reader)
        # Printed in advance, as a process that is killed cannot print it.
        display.print_err(f"If this run breaks off, repeat it with --resume {run.name}")
        advance("Deciding", 0)

        def write(batch: "InputBatch", answers: list["RowResult"]) -> None:
            writer.add(batch.cells, answers)
            summary.add(batch, answers)
            advance("Deciding", summary.written / source.reader.rows)

        # An alias is sent as it is, so that a rollback takes effect in the middle of a file.
        source.decide(client, model, version, run.key, write)
    summary.show(as_json and output is not None)
    if summary.refused:
        raise typer.Exit(ExitStatus.BAD_NEWS)


def _answering(client: "Client", model: str, ref: str) -> list["Version"]:
    """The version that is asked for, and then any other that a rollout gives rows to."""
    asked = client.version(model, ref)
    rollout = client.model(model).rollout if ref == "live" else None
    return [asked, client.version(model, rollout.version)] if rollout else [asked]


def _check_paths(file: Path, output: Path | None) -> None:
    if file.exists() and not file.is_file():
        raise typer.BadParameter("it is read twice, so it cannot be a pipe", param_hint="FILE")
    if output and output.exists() and output.samefile(file):
        raise typer.BadParameter("it would replace the input", param_hint="--output")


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
