"""`whytree predict`: decide every row of a file."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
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
from whytree.service.cli.runs import Run

if TYPE_CHECKING:
    from whytree.service.cli.predict_input import Cases, Result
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
    from whytree.service.cli.predict_input import CaseFile
    from whytree.service.cli.predict_output import results_file
    from whytree.service.client.discovery import locate

    _check_paths(file, output)
    _, key = locate(client.url, None)
    run, described, tally = Run(model, key, resume), client.version(model, version), _Tally()
    case_file = CaseFile(file, reading, described, _monitored(client, described), reference)
    with results_file(output, as_json, described) as results, display.progress() as advance:

        def write(cases: "Cases", answers: list["Result"]) -> None:
            results.add(cases.cells, answers)
            tally.add(cases, answers)
            advance("Deciding", tally.written / case_file.rows)

        case_file.check(lambda: advance("Checking the file", 0))
        display.show_notices(case_file.notices)
        results.begin(case_file)
        # Said first, because a process that is killed says nothing.
        display.aside(f"If this run breaks off, repeat it with --resume {run.name}")
        advance("Deciding", 0)
        _decide(client, model, version, run, case_file, write)
    tally.show(as_json and output is not None)
    if tally.refused:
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
    run: Run,
    file: Iterable["Cases"],
    write: Callable[["Cases", list["Result"]], None],
) -> None:
    """An alias is sent as it is, so that a rollback takes effect in the middle of a file too."""
    import orjson

    from whytree.service.client.batching import Batch, BatchSender

    unanswered: deque[Cases] = deque()

    def batches() -> Iterator[Batch]:
        start = 0
        for cases in file:
            unanswered.append(cases)
            yield Batch(cases.to_send(cases.rows), cases.to_send(cases.references), run.key(start))
            start += len(cases.rows)

    def take(answers: list["Result"]) -> None:
        cases = unanswered.popleft()
        write(cases, cases.results(answers))

    sender = BatchSender(client, model, ref, lambda body: orjson.loads(body)["results"])
    sender.send(batches(), take)


class _Tally:
    def __init__(self) -> None:
        self.written = self.rows = self.refused = self._fallbacks = 0
        self._decisions: Counter[str] = Counter()
        self._versions: Counter[int] = Counter()
        self._refusals: list[str] = []
        self._receipt: str | None = None

    def add(self, cases: "Cases", answers: list["Result"]) -> None:
        decided = [answer for answer in answers if "id" in answer]
        refusals = [
            f"{cases.place.title()} {line}: {answer['error']['detail']}"
            for line, answer in zip(cases.lines, answers, strict=True)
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
