"""`whytree webhooks`."""

from typing import TYPE_CHECKING, Annotated

import typer

from whytree.service.cli import display
from whytree.service.cli.options import Json, with_client

if TYPE_CHECKING:
    from whytree.service.client import Client

app = typer.Typer(help="Have events sent to a URL, and see what failed.", no_args_is_help=True)

WebhookId = Annotated[str, typer.Argument(metavar="ID")]


@app.command()
@with_client
def create(
    client: "Client",
    receiver: Annotated[str, typer.Argument(help="The URL to POST events to.")],
    event: Annotated[list[str], typer.Option(help="Such as model.suspended, 'job.*' or '*'.")],
    as_json: Json = False,
) -> None:
    """Make a webhook and print its secret, which is never shown again."""
    issued = client.create_webhook(receiver, event)
    if not as_json:
        display.print_err(f"Its id is {issued.id}. Keep the secret now: it is not shown again.")
    display.show(issued, as_json, issued.secret)


@app.command("list")
@with_client
def list_webhooks(client: "Client", as_json: Json = False) -> None:
    """List every webhook, with counts of its deliveries."""
    display.show_list(client.webhooks(), as_json, "id url events delivered waiting failed")


@app.command()
@with_client
def deliveries(client: "Client", webhook_id: WebhookId, as_json: Json = False) -> None:
    """List what its receiver has not accepted yet, and why."""
    columns = "seq type attempts error next_attempt_at"
    display.show_list(client.deliveries(webhook_id), as_json, columns)


@app.command()
@with_client
def retry(client: "Client", webhook_id: WebhookId, as_json: Json = False) -> None:
    """Try every failed delivery again now."""
    webhook = client.retry_deliveries(webhook_id)
    display.show(webhook, as_json, f"Failed deliveries that are due again: {webhook.failed:,}.")


@app.command()
@with_client
def delete(client: "Client", webhook_id: WebhookId) -> None:
    """Delete a webhook, with whatever it has not delivered."""
    client.delete_webhook(webhook_id)
    display.say("The webhook is deleted.")
