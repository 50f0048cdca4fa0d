"""`whytree predict`: decide every row of a file."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from whytree.service.cli import display
from whytree.service.cli.failures import Status
from whytree.service.cli.options import (
    Json,
    ModelName,
    Output,
    TableFile,
    VersionRef,
    with_client,
    with_reader,
)
from whytree.service.cli.runs import Run

if TYPE_CHECKING:
    from whytree.service.cli.batches import Batch
    from whytree.service.client import Client
    from whytree.service.client.decisions import Result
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
    from whytree.service.cli.batches import Batches
    from whytree.service.cli.results import results_file
    from whytree.service.client.discovery import locate

    _check_paths(file, output)
    _, key = locate(client.url, None)
    run, described, tally = Run(model, key, resume), client.version(model, version), _Tally()
    batches = Batches(file, reading, described, _monitored(client, described), reference)
    with results_file(output, as_json, described) as results, display.progress() as advance:
        batches.check(lambda: advance("Checking the file", 0))
        display.show_notices(batches.notices)
        results.begin(batches)
        # Said first, because a process that is killed says nothing.
        display.aside(f"If this run breaks off, repeat it with --resume {run.name}")
        for batch in batches:
            advance("Deciding", tally.rows / batches.rows)
            answers = _decide(client, model, version, batch, f"{run.id}:{tally.rows}")
            results.add(batch.cells, answers)
            tally.add(batch, answers)
    tally.show(as_json and output is not None)
    if tally.refused:
        raise typer.Exit(Status.BAD_NEWS)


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


def _decide(client: "Client", model: str, ref: str, batch: "Batch", key: str) -> list["Result"]:
    """An alias is sent as it is, so that a rollback takes effect in the middle of a file too."""
    sent = [at for at in range(len(batch.rows)) if at not in batch.refused]
    rows, references = ([items[at] for at in sent] for items in (batch.rows, batch.references))
    answers = iter(client.predict_batch(model, rows, references, ref, key))
    return [batch.refused.get(at) or next(answers) for at in range(len(batch.rows))]


class _Tally:
    def __init__(self) -> None:
        self.rows = self.refused = self._fallbacks = 0
        self._decisions: Counter[str] = Counter()
        self._versions: Counter[int] = Counter()
        self._refusals: list[str] = []
        self._receipt: str | None = None

    def add(self, batch: "Batch", answers: list["Result"]) -> None:
        from whytree.service.schemas.decisions import RefusedRow

        self.rows += len(answers)
        for line, answer in zip(batch.lines, answers, strict=True):
            if isinstance(answer, RefusedRow):
                self.refused += 1
                if self.refused <= MOST_REFUSALS_SHOWN:
                    self._refusals.append(f"{batch.place.title()} {line}: {answer.error.detail}")
                continue
            if answer.decision is not None:
                self._decisions[answer.decision] += 1
            self._versions[answer.version] += 1
            self._fallbacks += answer.fallback
            self._receipt = f"{answer.audit.seq}:{answer.audit.hash}"

    def show(self, as_json: bool) -> None:
        if as_json:
            counts = {"rows": self.rows, "refused": self.refused, "fallbacks": self._fallbacks}
            mixes = {"decisions": dict(self._decisions), "versions": list(self._versions)}
            return display.show_json(counts | mixes | {"receipt": self._receipt})
        for refusal in self._refusals:
            display.aside(refusal)
        mix = ", ".join(f"{count:,} {name}" for name, count in self._decisions.most_common(10))
        lines = [f"Decided {self.rows - self.refused:,} of {self.rows:,} rows{mix and ': '}{mix}."]
        if self.refused:
            lines.append(f"Refused: {self.refused:,}. The output gives each row's error.")
        if self._fallbacks:
            lines.append(f"Fallbacks: {self._fallbacks:,}. They hold a value new to the model.")
        if len(self._versions) > 1:
            lines.append(f"The alias moved meanwhile. Versions {list(self._versions)} answered.")
        return display.aside("\n".join(lines))
