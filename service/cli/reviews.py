"""`whytree reviews`: work the review queue."""

from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from whytree.service.cli import display
from whytree.service.cli.decisions import DecisionId, show_decision
from whytree.service.cli.errors import ExitStatus
from whytree.service.cli.options import Json, Limit, with_client

if TYPE_CHECKING:
    from whytree.service.client import Client
    from whytree.service.schemas.reviews import ReviewCase

app = typer.Typer(help="Work the cases that wait for a person.", no_args_is_help=True)

Model = Annotated[str | None, typer.Option(help="Only this model's cases.")]
Order = Annotated[str, typer.Option(help="age or risk.")]
Seconds = Annotated[int | None, typer.Option(help="Until the claim expires.", show_default="900")]


@app.command("list")
@with_client
def list_reviews(
    client: "Client",
    model: Model = None,
    order: Order = "age",
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """List the cases that wait."""
    cases = list(islice(client.reviews(model, order, limit=min(limit, 1000)), limit))
    columns = "id waiting_since model version reference risk claimed_by"
    display.show_list(cases, as_json, columns, claimed_by=lambda c: c.claim and c.claim.actor)
    if cases and not as_json:
        display.print_err(f"Waiting in all: {client.review_count(model):,}.")


@app.command("next")
@with_client
def next_case(
    client: "Client",
    model: Model = None,
    order: Order = "age",
    seconds: Seconds = None,
    after: Annotated[str | None, typer.Option(metavar="ID", help="A case to pass over.")] = None,
    as_json: Json = False,
) -> None:
    """Claim the first case that nobody else holds, and print it."""
    case = client.next_case(model, order=order, seconds=seconds, after=after)
    if case is None:
        display.show(None, as_json, "No case is free.")
        raise typer.Exit(ExitStatus.BAD_NEWS)
    _show_claimed(case, as_json)


@app.command()
@with_client
def claim(
    client: "Client", decision_id: DecisionId, seconds: Seconds = None, as_json: Json = False
) -> None:
    """Keep other reviewers off a case, or renew your claim."""
    _show_claimed(client.claim(decision_id, seconds), as_json)


@app.command()
@with_client
def release(client: "Client", decision_id: DecisionId) -> None:
    """Give up a claim."""
    client.release_claim(decision_id)
    display.say("Nobody holds the case now.")


def _show_claimed(case: "ReviewCase", as_json: bool) -> None:
    if as_json:
        return display.show_json(case)
    show_decision(case)
    display.say()
    display.show_table(["input", "value"], [[k, str(v)] for k, v in (case.row or {}).items()])
    until = display.shown(case.claim and case.claim.expires_at)
    settle = f"whytree decisions override {case.id} DECISION --last-change {case.last_change}"
    return display.say(f"\nIt is yours until {until}. To settle it:\n{settle} --reason WHY")
