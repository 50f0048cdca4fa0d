"""`whytree keys`."""

from typing import TYPE_CHECKING, Annotated

import typer

from whytree.service.cli import display
from whytree.service.cli.options import Json, with_client

if TYPE_CHECKING:
    from whytree.service.client import Client

app = typer.Typer(help="Make, list and revoke keys.", no_args_is_help=True)


@app.command()
@with_client
def create(
    client: "Client",
    name: Annotated[str, typer.Argument(help="The actor on the log.")],
    scope: Annotated[
        list[str],
        typer.Option(help="predict, read, train, promote, review, audit, metrics or admin."),
    ],
    model: Annotated[list[str] | None, typer.Option(help="Limit it to this model.")] = None,
    expires: Annotated[str | None, typer.Option(help="Such as 2030-01-01T00:00:00Z.")] = None,
    as_json: Json = False,
) -> None:
    """Make a key and print its secret, which is never shown again."""
    issued = client.create_key(name, scope, model or None, expires)
    if not as_json:
        display.print_err(f"Its id is {issued.id}. Keep the secret now: it is not shown again.")
    display.show(issued, as_json, issued.key)


@app.command("list")
@with_client
def list_keys(client: "Client", as_json: Json = False) -> None:
    """List every key, without its secret."""
    columns = "id name scopes models expires_at revoked_at"
    display.show_list(client.keys(), as_json, columns, models=lambda key: key.models or "all")


@app.command()
@with_client
def revoke(
    client: "Client", key_id: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False
) -> None:
    """Revoke a key, at once and everywhere."""
    key = client.revoke_key(key_id)
    display.show(key, as_json, f"The key {key.name} is revoked.")
