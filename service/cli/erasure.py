"""`whytree erase` and `whytree holds`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from whytree.service.cli import display
from whytree.service.cli.options import Json, with_client

if TYPE_CHECKING:
    from whytree.service.client import Client

holds = typer.Typer(help="Keep records from erasure and retention.", no_args_is_help=True)

Reference = Annotated[str | None, typer.Option(help="Your name for a case or a person.")]
DecisionId = Annotated[str | None, typer.Option(metavar="ID", help="One decision.")]


@with_client
def erase(
    client: "Client",
    reference: Reference = None,
    decision_id: DecisionId = None,
    model: Annotated[str | None, typer.Option(help="The reference in this model only.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first at a terminal.")] = False,
    as_json: Json = False,
) -> None:
    """Destroy what is personal in the records of a reference or a decision, for good."""
    name = _one_of("--reference and --decision-id", reference, decision_id)
    if not yes and sys.stdin.isatty():
        typer.confirm(f"Erase {name!r}? It cannot be undone.", abort=True, err=True)
    done = client.erase(**_given(reference=reference, decision_id=decision_id, model=model))
    receipt = f"Receipt: {done.audit.seq}:{done.audit.hash}"
    display.show(done, as_json, f"Records erased: {done.erased:,}.\n{receipt}")
    display.show_notices(() if as_json else done.notices)


@holds.command()
@with_client
def place(
    client: "Client",
    reason: Annotated[str, typer.Option(help="Why.")],
    reference: Reference = None,
    decision_id: DecisionId = None,
    model: Annotated[str | None, typer.Option(help="All of a model's decisions.")] = None,
    as_json: Json = False,
) -> None:
    """Place a legal hold on a reference, a decision or a model."""
    _one_of("--reference, --decision-id and --model", reference, decision_id, model)
    target = _given(reference=reference, decision_id=decision_id, model=model)
    hold = client.place_hold(reason, **target)
    display.show(hold, as_json, f"The hold {hold.id} is in force.")


@holds.command("list")
@with_client
def list_holds(client: "Client", as_json: Json = False) -> None:
    """List the holds in force."""
    display.show_list(
        client.holds(),
        as_json,
        "id created_at covers name actor reason",
        name=lambda hold: hold.reference or hold.decision_id or hold.model,
    )


@holds.command()
@with_client
def release(client: "Client", hold_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Lift a hold. What it kept past the retention period is then erased."""
    client.release_hold(hold_id)
    display.say("The hold is released.")


def _one_of(flags: str, *values: str | None) -> str:
    given = [value for value in values if value is not None]
    if len(given) != 1:
        raise typer.BadParameter(f"give exactly one of {flags}")
    return given[0]


def _given(**fields: str | None) -> dict[str, str]:
    return {name: value for name, value in fields.items() if value is not None}
