"""`whytree decisions`: find past decisions, and record what followed them."""

from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whytree.service.cli import display
from whytree.service.cli.options import (
    Json,
    LastChange,
    Limit,
    Output,
    Since,
    Until,
    option_group,
    with_client,
)
from whytree.service.cli.output import write_atomically

if TYPE_CHECKING:
    from whytree.service.client import Client
    from whytree.service.schemas.decisions import Override, RecordedDecision

app = typer.Typer(help="Find, export and review past decisions.", no_args_is_help=True)

DecisionId = Annotated[str, typer.Argument(metavar="ID", help="The decision's id.")]


@option_group
def _with_filters(
    model: Annotated[str | None, typer.Option(help="Made by this model.")] = None,
    version: Annotated[int | None, typer.Option(help="Made by this version.")] = None,
    reference: Annotated[str | None, typer.Option(help="About this case or person.")] = None,
    decision: Annotated[str | None, typer.Option(help="As first given, such as decline.")] = None,
    standing: Annotated[str | None, typer.Option(help="The decision that stands now.")] = None,
    actor: Annotated[str | None, typer.Option(help="Asked for with a key of this name.")] = None,
    fallback: Annotated[bool | None, typer.Option(help="Whether it got the fallback.")] = None,
    since: Since = None,
    until: Until = None,
) -> dict[str, Any]:
    return dict(locals())


@app.command("list")
@with_client
@_with_filters
def list_decisions(
    filters: dict[str, Any], client: "Client", limit: Limit = 20, as_json: Json = False
) -> None:
    """List the decisions that match every filter, newest first."""
    columns = "id created_at model version reference prediction decision override"
    display.show_list(
        islice(client.decisions(**filters, limit=min(limit, 1000)), limit),
        as_json,
        columns,
        decision=lambda found: "(erased)" if found.erased else found.decision,
        override=lambda found: found.overrides[-1].decision if found.overrides else None,
    )


@app.command()
@with_client
@_with_filters
def export(
    filters: dict[str, Any],
    client: "Client",
    format: Annotated[
        str | None, typer.Option(help="jsonl or csv. By default, as the output's name ends.")
    ] = None,
    output: Output = None,
) -> None:
    """Write every decision that matches, oldest first."""
    format = format or ("csv" if output and output.suffix.lower() == ".csv" else "jsonl")
    write_atomically(output, client.export_decisions(format, **filters), private=True)


@app.command()
@with_client
def show(client: "Client", decision_id: DecisionId, as_json: Json = False) -> None:
    """Print a decision with its path, and what has happened to it since."""
    found = client.decision(decision_id)
    return display.show_json(found) if as_json else show_decision(found)


def show_decision(found: "RecordedDecision") -> None:
    from whytree.core.model.answer import describe

    about = f" about {found.reference}" if found.reference else ""
    asked = f"asked by {found.actor}{about}, {display.shown(found.created_at)}"
    display.say(f"Version {found.version} of {found.model}, {asked}", bold=True)
    if found.traffic != "live":
        display.say("A trial, not a case." if found.traffic == "trial" else "Part of a rollout.")
    display.say("It was erased." if found.erased else describe(found.model_dump()))
    for change in found.overrides:
        display.say(_override_text(change))
    if found.outcome:
        display.say(f"Outcome: {found.outcome.value}")
    display.say(f"Last change: {found.last_change}")
    display.say(f"Receipt: {found.audit.seq}:{found.audit.hash}")


@app.command()
@with_client
def explain(
    client: "Client",
    decision_id: DecisionId,
    applicant: Annotated[
        bool, typer.Option("--applicant", help="Only the short form, to send to the applicant.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Put a decision in plain language, with what would have made it better."""
    found = client.explain_decision(decision_id)
    lines = [found.account, *(change.text for change in found.counterfactuals or ())]
    display.show(found, as_json, found.applicant_account if applicant else "\n".join(lines))


def _override_text(change: "Override") -> str:
    return f"Overridden to {change.decision} by {change.actor}: {change.reason}"


@app.command()
@with_client
def override(
    client: "Client",
    decision_id: DecisionId,
    decision: Annotated[str, typer.Argument(help="What the person decided.")],
    reason: Annotated[str, typer.Option(help="Why.")],
    last_change: LastChange = None,
    expected: Annotated[str | None, typer.Option(help="Only if this decision stands now.")] = None,
    as_json: Json = False,
) -> None:
    """Record that a person decided otherwise."""
    recorded = client.override(
        decision_id, decision, reason, last_change=last_change, expected=expected
    )
    display.show(recorded, as_json, f"On record as entry {recorded.audit.seq}.")


@app.command()
@with_client
def outcome(
    client: "Client",
    decision_id: DecisionId,
    value: Annotated[str, typer.Argument(help="A class of the model, or a number.")],
    as_json: Json = False,
) -> None:
    """Record what really happened."""
    recorded = client.record_outcome(decision_id, value)
    display.show(recorded, as_json, f"On record as entry {recorded.audit.seq}.")
