"""The commands for rollouts and approvals."""

from typing import TYPE_CHECKING, Annotated

import typer

from whytree.service.cli import display
from whytree.service.cli.options import AcceptNewInputs, Json, LastChange, ModelName, with_client
from whytree.service.cli.registry import Reason, VersionArgument

if TYPE_CHECKING:
    from whytree.service.client import Client


@with_client
def rollout(
    client: "Client",
    model: ModelName,
    version: VersionArgument,
    share: Annotated[float, typer.Option(help="Of live traffic: 0.1 is a tenth.")],
    reason: Reason = None,
    last_change: LastChange = None,
    accept_new_inputs: AcceptNewInputs = False,
    as_json: Json = False,
) -> None:
    """Give a version a share of live traffic."""
    options = {"reason": reason, "last_change": last_change, "accept_new_inputs": accept_new_inputs}
    found = client.roll_out(model, version, share, **options)
    sentence = f"Version {found.version} of {model} has {100 * found.share:g}% of live traffic."
    display.show(found, as_json, sentence)


@with_client
def end_rollout(
    client: "Client", model: ModelName, reason: Reason = None, last_change: LastChange = None
) -> None:
    """Give all live traffic back to the live version."""
    client.end_rollout(model, reason=reason, last_change=last_change)
    display.say(f"The live version of {model} has all live traffic.")


@with_client
def require_approval(
    client: "Client",
    model: ModelName,
    lift: Annotated[bool, typer.Option("--lift", help="Stop requiring it. Needs admin.")] = False,
    reason: Reason = None,
    last_change: LastChange = None,
    as_json: Json = False,
) -> None:
    """Require a second person's approval before a version takes live traffic."""
    found = client.require_approval(model, not lift, reason=reason, last_change=last_change)
    needs = "no approval" if lift else "a second person's approval"
    display.show(found, as_json, f"A version of {model} needs {needs} to take live traffic.")


@with_client
def approve(
    client: "Client",
    model: ModelName,
    version: Annotated[int, typer.Argument(help="Its number, since an alias can move.")],
    reason: Annotated[str, typer.Option(help="What you checked. Kept on the log for good.")],
    as_json: Json = False,
) -> None:
    """Approve a version that someone else made. It is not promoted."""
    found = client.approve(model, version, reason)
    sentence = f"Version {found.version} of {model} is approved. Its hash is {found.hash}."
    display.show(found, as_json, sentence)


@with_client
def approvals(
    client: "Client", model: ModelName, version: VersionArgument, as_json: Json = False
) -> None:
    """List a version's approvals."""
    display.show_list(client.approvals(model, version), as_json, "seq at actor reason")
