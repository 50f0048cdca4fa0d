"""The commands that look at models and versions, and change which one answers."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whytree.service.cli import display
from whytree.service.cli.options import (
    AcceptNewInputs,
    Json,
    LastChange,
    ModelName,
    Output,
    VersionRef,
    json_file,
    option_group,
    with_client,
)
from whytree.service.cli.output import write_atomically
from whytree.service.cli.report import announce, show_quality, show_version, size_of

if TYPE_CHECKING:
    from whytree.service.client import Client
    from whytree.service.schemas.registry import AliasMove

VersionArgument = Annotated[str, typer.Argument(metavar="VERSION", help="A number or an alias.")]
Alpha = Annotated[float | None, typer.Option(help="The best subtree at this alpha.")]
Leaves = Annotated[int | None, typer.Option(help="The largest subtree with at most so many.")]
Splits = Annotated[int | None, typer.Option(help="The largest with at most so many splits.")]
Reason = Annotated[str | None, typer.Option(help="Kept on the log for good.")]
Expected = Annotated[int | None, typer.Option(help="Only if the alias is at this version now.")]


@with_client
def models(client: "Client", as_json: Json = False) -> None:
    """List the models."""
    display.show_list(
        client.models(),
        as_json,
        "model latest aliases rollout suspended approval_required last_change",
        model=lambda model: model.name,
        rollout=lambda m: m.rollout and f"{100 * m.rollout.share:g}% to {m.rollout.version}",
        latest=lambda model: model.latest_version,
        aliases=lambda model: [f"{alias}={at}" for alias, at in model.aliases.items()],
    )


@with_client
def versions(client: "Client", model: ModelName, as_json: Json = False) -> None:
    """List a model's versions."""
    columns = "version aliases algorithm size auc r2 origin author created_at warnings"
    display.show_list(
        client.versions(model),
        as_json,
        columns,
        size=size_of,
        auc=lambda version: getattr(version.metrics, "auc", None),
        r2=lambda version: getattr(version.metrics, "r2", None),
        warnings=lambda version: (
            [warning.code for warning in version.warnings]
            + ["optimistic"] * getattr(version.metrics, "optimistic", False)
        ),
    )


@with_client
def show(
    client: "Client", model: ModelName, version: VersionRef = "live", as_json: Json = False
) -> None:
    """Print a version's tree and its report."""
    found = client.version(model, version)
    if as_json:
        return display.show_json(found)
    source = f" from {found.source}" if found.source else ""
    made = f"made by {found.author} ({found.origin}{source}), {display.shown(found.created_at)}"
    display.say(f"Version {found.version} of {model}, {made}\n", bold=True)
    return show_version(client, found)


@with_client
def pruning_path(
    client: "Client", model: ModelName, version: VersionRef = "live", as_json: Json = False
) -> None:
    """List every subtree that pruning can give."""
    # Alpha is printed in full, as a rounded one given to --alpha might select another subtree.
    columns = "leaves splits alpha train_loss cv_loss cv_se selected"
    display.show_list(
        client.pruning_path(model, version),
        as_json,
        columns,
        alpha=lambda entry: repr(entry.alpha),
        selected=lambda entry: "*" if entry.selected else "",
    )


@with_client
def compare(
    client: "Client",
    model: ModelName,
    candidate: VersionArgument,
    base: Annotated[str, typer.Option(help="The version to compare with.")] = "live",
    as_json: Json = False,
) -> None:
    """Show how a version differs from the live one."""
    found = client.compare(model, candidate, base)
    if as_json:
        return display.show_json(found)
    newer = client.version(model, found.candidate)
    display.show_warnings(newer.warnings)
    display.show_notices(newer.notices)
    sides = {f"version {number}": number for number in (found.base, found.candidate)}
    rows = [[name, change.base, change.candidate] for name, change in found.settings.items()]
    if rows:
        display.show_table(["", *sides], [[str(cell) for cell in row] for row in rows])
    figures = {name: client.version(model, at).metrics for name, at in sides.items()}
    before = getattr(figures[f"version {found.candidate}"], "before_edit", None)
    show_quality(figures | ({"before its edit, measured alike": before} if before else {}))
    for name, report in figures.items():
        if positive := getattr(report, "positive_class", None):
            display.say(f"{name.capitalize()}: precision, recall and f1 are of {positive}.")
        if getattr(report, "optimistic", False):
            display.say(f"{name.capitalize()}: {report.description}")
    display.say()
    for change, edits in found.edits:
        for edit in edits:
            display.say(f"Edit {change}: {edit.text}")
    for change, names in found.inputs:
        if names:
            display.say(f"Inputs {change.replace('_', ' ')}: {', '.join(names)}")
    if rules := found.rules:
        display.say(f"{'Lines' if newer.can.points else 'Leaves'} unchanged: {rules.unchanged}")
        for sign, changed in (("-", rules.removed), ("+", rules.added)):
            for rule in changed:
                display.say(f"{sign} {rule}")
    return None


@with_client
def export(
    client: "Client",
    model: ModelName,
    format: Annotated[
        str, typer.Option(help="text, html, rules, json, dot, svg, sql, python or pmml.")
    ] = "text",
    version: VersionRef = "live",
    alpha: Alpha = None,
    leaves: Leaves = None,
    splits: Splits = None,
    dialect: Annotated[
        str | None,
        typer.Option(
            help="For SQL: postgresql, sqlite, duckdb, mysql, sqlserver, bigquery or snowflake."
        ),
    ] = None,
    sql_output: Annotated[str | None, typer.Option(help="What the expression gives.")] = None,
    of_class: Annotated[str | None, typer.Option(help="For SQL: a probability's class.")] = None,
    table: Annotated[str | None, typer.Option(help="For SQL: qualifies each column.")] = None,
    output: Output = None,
) -> None:
    """Write a version's tree, or a preview of a subtree, in another form."""
    sql = {"dialect": dialect, "output": sql_output, "of_class": of_class, "table": table}
    text = client.export(model, format, version, alpha=alpha, leaves=leaves, splits=splits, **sql)
    write_atomically(output, [text.encode()])


@with_client
def download(
    client: "Client", model: ModelName, version: VersionRef = "live", output: Output = None
) -> None:
    """Write a version's model file, which whytree.load opens."""
    write_atomically(output, [client.model_file(model, version)])


@with_client
def prune(
    client: "Client",
    model: ModelName,
    version: VersionRef = "live",
    alpha: Alpha = None,
    leaves: Leaves = None,
    splits: Splits = None,
    as_json: Json = False,
) -> None:
    """Make a new version with a subtree, without training."""
    if [alpha, leaves, splits].count(None) != 2:
        raise typer.BadParameter("give one of --alpha, --leaves and --splits")
    announce(client.prune(model, version, alpha=alpha, leaves=leaves, splits=splits), as_json)


@with_client
def policy(
    client: "Client",
    model: ModelName,
    file: Annotated[Path, typer.Argument(dir_okay=False, help="A policy as JSON, or null.")],
    version: VersionRef = "live",
    as_json: Json = False,
) -> None:
    """Make a new version with another policy, without training."""
    announce(client.with_policy(model, json_file(file, "FILE"), version), as_json)


@option_group
def _with_move_options(
    last_change: LastChange = None,
    expected: Expected = None,
    reason: Reason = None,
    accept_new_inputs: AcceptNewInputs = False,
) -> dict[str, Any]:
    options = {"reason": reason, "last_change": last_change, "accept_new_inputs": accept_new_inputs}
    return options if expected is None else options | {"expected": expected}


@with_client
@_with_move_options
def promote(
    options: dict[str, Any],
    client: "Client",
    model: ModelName,
    version: VersionArgument,
    alias: Annotated[str, typer.Option(help="Such as challenger.")] = "live",
    as_json: Json = False,
) -> None:
    """Make a version live, or point another alias at it."""
    move = client.promote(model, version, alias, **options)
    if not as_json:
        display.show_warnings(move.warnings)
    _show_move(move, as_json)


@with_client
@_with_move_options
def rollback(
    options: dict[str, Any], client: "Client", model: ModelName, as_json: Json = False
) -> None:
    """Undo the last promotion, and end any rollout."""
    _show_move(client.rollback(model, **options), as_json)


@with_client
def suspend(
    client: "Client",
    model: ModelName,
    reason: Reason = None,
    last_change: LastChange = None,
    as_json: Json = False,
) -> None:
    """Make a model refuse to decide."""
    display.show(client.suspend(model, reason, last_change), as_json, f"{model} is suspended.")


@with_client
def resume(
    client: "Client",
    model: ModelName,
    reason: Reason = None,
    last_change: LastChange = None,
    as_json: Json = False,
) -> None:
    """Let a suspended model decide again."""
    display.show(client.resume(model, reason, last_change), as_json, f"{model} is deciding.")


def _show_move(move: "AliasMove", as_json: bool) -> None:
    before = f", in place of {move.previous}" if move.previous else ""
    sentence = f"Version {move.version} of {move.model} is {move.alias}{before}."
    display.show(move, as_json, sentence)
