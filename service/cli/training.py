"""The commands that make a version from a table or from a model file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whytree.service.cli import display
from whytree.service.cli.jobs import watching
from whytree.service.cli.options import (
    TABLE_HELP,
    AcceptNewInputs,
    Json,
    ModelName,
    TableFile,
    VersionRef,
    json_file,
    option_group,
    parsed_json,
    with_client,
    with_reader,
)
from whytree.service.cli.report import announce, show_version

if TYPE_CHECKING:
    from whytree.service.client import Client
    from whytree.service.schemas.datasets import ReadOptions
    from whytree.service.schemas.jobs import Job

Algorithm = Annotated[
    str | None, typer.Option(help="cart, id3, c4.5, scorecard, forest or boosting.")
]
Params = Annotated[
    list[str] | None,
    typer.Option("--param", "-p", metavar="NAME=VALUE", help="Such as max_depth=4."),
]
Ignore = Annotated[list[str] | None, typer.Option(help="A column that is not to be a feature.")]
Monitor = Annotated[list[str] | None, typer.Option(help="A column to compare groups by.")]
MonitorGroups = Annotated[
    str | None, typer.Option(help='Groups by hand, as JSON: {"age": {"cuts": [62]}}.')
]
Weight = Annotated[str | None, typer.Option(help="A column of row weights.")]
Derive = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=FORMULA", help="A feature to compute, such as dti=debt/income."),
]
Raises = Annotated[list[str] | None, typer.Option(help="A feature that may only raise the score.")]
Lowers = Annotated[list[str] | None, typer.Option(help="A feature that may only lower the score.")]
OfClass = Annotated[list[str] | None, typer.Option(help="A class whose probability is that score.")]
Validation = Annotated[Path | None, typer.Option(dir_okay=False, help="A table to measure on.")]
PolicyFile = Annotated[Path | None, typer.Option(dir_okay=False, help="A policy, as JSON.")]
MODEL_FILE_HELP = "A file that `save` wrote, LightGBM's text, XGBoost's JSON or a PMML tree."


@dataclass
class JobOptions:
    """The options that `train` and `retrain` share."""

    algorithm: Algorithm = None
    params: Params = None
    policy: PolicyFile = None
    monitor_groups: MonitorGroups = None
    validation: Validation = None
    time: Annotated[str | None, typer.Option(help="A column of times: measure on later rows.")] = (
        None
    )
    group: Annotated[str | None, typer.Option(help="A column whose rows share a fold.")] = None
    derive: Derive = None
    raises: Raises = None
    lowers: Lowers = None
    of_class: OfClass = None
    promote: Annotated[str, typer.Option(help="never, always or if_better.")] = "never"
    accept_new_inputs: AcceptNewInputs = False
    dataset_name: Annotated[str | None, typer.Option(help="By default, the file's name.")] = None

    def request(self, **fields: Any) -> dict[str, Any]:
        """A job's request, with only what was asked for."""
        from whytree.core.data.formulas import named_formulas

        fields["derive"] = named_formulas(self.derive or ())
        fields |= {"promote": self.promote, "accept_new_inputs": self.accept_new_inputs}
        fields |= {"time": self.time, "group": self.group}
        fields["params"] = dict(map(_parameter, self.params or ()))
        if self.algorithm:
            fields["params"]["algorithm"] = self.algorithm
        of_class = self.of_class[0] if self.of_class and len(self.of_class) == 1 else self.of_class
        monotone = {"of_class": of_class, "raises": self.raises, "lowers": self.lowers}
        if monotone := {name: value for name, value in monotone.items() if value}:
            fields["params"]["monotone"] = monotone
        asked = {name: value for name, value in fields.items() if value or value == ""}
        asked |= {name: None for name in ("time", "group") if asked.get(name) == ""}
        if self.monitor_groups:
            asked["monitor_groups"] = parsed_json(self.monitor_groups, "--monitor-groups")
        return asked | ({"policy": json_file(self.policy, "--policy")} if self.policy else {})

    def upload(self, client: "Client", reading: "ReadOptions", file: Path | None) -> dict[str, str]:
        """Upload the tables, and return the request's fields that name them."""
        ids = {}
        if file:
            name = self.dataset_name or display.escaped(file.stem)
            ids["dataset_id"] = _upload(client, file, name, reading)
        if self.validation:  # unnamed, or a schedule might train on it; line numbers are FILE's
            reading = reading.model_copy(update={"skip_lines": [], "keep_lines": []})
            ids["validation_dataset_id"] = _upload(client, self.validation, None, reading)
        return ids


@with_client
@with_reader
@option_group(JobOptions)
def train(
    job: JobOptions,
    reading: "ReadOptions",
    client: "Client",
    model: ModelName,
    file: TableFile,
    target: Annotated[str, typer.Option(help="The column to predict.")],
    task: Annotated[str | None, typer.Option(help="classification or regression.")] = None,
    ignore: Ignore = None,
    monitor: Monitor = None,
    weight: Weight = None,
    compare_ensembles: Annotated[
        bool, typer.Option("--compare-ensembles", help="Also measure the other kinds of model.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Upload a table, train a version on it, and print the tree and its report."""
    columns = {"target": target, "ignore": ignore, "monitor": monitor, "weight": weight}
    fields = job.request(**columns, task=task, compare_ensembles=compare_ensembles)
    _check_request(fields)
    fields |= job.upload(client, reading, file)
    wait_and_show(client, model, client.start_training(model, **fields), as_json)


@with_client
@with_reader
@option_group(JobOptions)
def retrain(
    job: JobOptions,
    reading: "ReadOptions",
    client: "Client",
    model: ModelName,
    file: Annotated[Path | None, typer.Argument(dir_okay=False, help=TABLE_HELP)] = None,
    include_outcomes: Annotated[
        bool | None, typer.Option(help="Add the decided rows that have an outcome.")
    ] = None,
    keep_edits: Annotated[bool, typer.Option(help="Keep the splits that were edited.")] = True,
    as_json: Json = False,
) -> None:
    """Train by the live version's recipe, on a new table or else on its own."""
    fields = job.request()
    if not keep_edits:
        fields["keep_edits"] = False
    if include_outcomes is not None:
        fields["include_outcomes"] = include_outcomes
    fields |= job.upload(client, reading, file)
    wait_and_show(client, model, client.start_retraining(model, **fields), as_json)


@with_client
def publish(
    client: "Client",
    model: ModelName,
    file: Annotated[Path, typer.Argument(dir_okay=False, help=MODEL_FILE_HELP)],
    source: Annotated[str | None, typer.Option(help="Where it came from, for the log.")] = None,
    target: Annotated[str | None, typer.Option(help="The column that it predicts.")] = None,
    classes: Annotated[
        list[str] | None, typer.Option("--class", help="A name for each class, in its order.")
    ] = None,
    policy: PolicyFile = None,
    as_json: Json = False,
) -> None:
    """Make a version of a model that was fitted elsewhere."""
    options: dict[str, Any] = {"target": target, "classes": classes or None}
    options["policy"] = json_file(policy, "--policy") if policy else None
    announce(client.publish(model, file, source, **options), as_json)


@with_client
@with_reader
def measure(
    reading: "ReadOptions",
    client: "Client",
    model: ModelName,
    file: TableFile,
    version: VersionRef = "live",
    target: Annotated[str | None, typer.Option(help="The column with the outcomes.")] = None,
    held_out: Annotated[
        bool, typer.Option("--held-out", help="These rows neither trained nor tuned it.")
    ] = False,
    monitor: Monitor = None,
    monitor_groups: MonitorGroups = None,
    weight: Weight = None,
    as_json: Json = False,
) -> None:
    """Give a published version a table, for a report, cut-offs, drift and groups."""
    fields: dict[str, Any] = {"target": target, "held_out": held_out, "weight": weight}
    fields["monitor"] = monitor or []
    fields["monitor_groups"] = parsed_json(monitor_groups or "{}", "--monitor-groups")
    fields["dataset_id"] = _upload(client, file, None, reading)  # unnamed, so no schedule takes it
    wait_and_show(client, model, client.start_measuring(model, None, version, **fields), as_json)


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise typer.BadParameter("give NAME=VALUE, as in max_depth=4", param_hint="--param")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def _check_request(fields: dict[str, Any]) -> None:
    """Find a misspelt parameter before the upload, which may be long."""
    from whytree.core.learn.parameters import Parameters
    from whytree.core.model.policy import Policy

    Parameters.of({"derive": fields.get("derive")} | fields.get("params", {}))
    Policy.of(fields.get("policy"))


def _upload(client: "Client", file: Path, name: str | None, reading: "ReadOptions") -> str:
    size = file.stat().st_size or 1
    with display.progress() as advance:
        dataset = client.upload(
            file,
            name,
            on_progress=lambda sent: advance("Uploading", sent / size),
            **reading.model_dump(exclude_defaults=True),
        )
    display.print_err(f"Read {dataset.rows:,} rows and {len(dataset.columns):,} columns.")
    display.show_notices(dataset.notices)
    return dataset.id


def wait_and_show(client: "Client", model: str, job: "Job", as_json: bool) -> None:
    from whytree.service.client import ApiError
    from whytree.service.schemas.training import TrainingResult

    with watching(cancelling=client) as watch:
        result = TrainingResult.model_validate(client.wait(job, on_progress=watch).result)
    try:
        version = client.version(model, result.version)
    except ApiError as error:
        if error.code != "missing_scope":
            raise
        display.show_warnings(() if as_json else result.warnings)
        made = f"Made version {result.version} of {model}. To see it, use a key that may read."
        return display.show(result, as_json, f"{made} {result.promotion.message}")
    if as_json:
        return display.show_json(version.model_dump(mode="json") | {"promotion": result.promotion})
    show_version(client, version)
    display.say()
    if result.promotion.code not in ("first_version", "not_requested", "requested"):
        display.say(result.promotion.message)
    return announce(version, as_json)
