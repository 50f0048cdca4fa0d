"""The commands that list a tree's nodes, and edit them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whytree.service.cli import display
from whytree.service.cli.options import Json, ModelName, VersionRef, json_file, with_client
from whytree.service.cli.training import Validation, wait_and_show

if TYPE_CHECKING:
    from whytree.service.client import Client


@with_client
def nodes(
    client: "Client",
    model: ModelName,
    node: Annotated[int | None, typer.Argument(help="Show this node's candidate splits.")] = None,
    version: VersionRef = "live",
    as_json: Json = False,
) -> None:
    """List a tree's nodes with their numbers, or the splits that one could make."""
    if node is None:
        return display.show_list(
            client.tree(model, version).nodes,
            as_json,
            "node parent condition samples prediction decision",
            condition=lambda each: each.condition.text if each.condition else "all rows",
            decision=lambda each: "" if each.children else each.decision,
        )
    found = client.node(model, node, version)
    if as_json:
        return display.show_json(found)
    display.say(f"Node {node}: {found.rule['text']}\n", bold=True)
    return display.show_list(
        sorted(found.candidates or (), key=lambda each: each.standing, reverse=True),
        False,
        "feature score gain branches chosen",
        branches=lambda each: " | ".join(each.branches),
        chosen=lambda each: "*" if each.chosen and found.children else "",
    )


@with_client
def edit(
    client: "Client",
    model: ModelName,
    version: Annotated[int, typer.Argument(help="The version whose node numbers you saw.")],
    node: Annotated[int | None, typer.Option(help="As `whytree nodes` numbers it.")] = None,
    feature: Annotated[str | None, typer.Option(help="Alone, chooses its candidate.")] = None,
    threshold: Annotated[str | None, typer.Option(help="The first branch's limit.")] = None,
    category: Annotated[list[str] | None, typer.Option(help="For the first branch.")] = None,
    missing: Annotated[str | None, typer.Option(help="Its branch: first or second.")] = None,
    below: Annotated[str | None, typer.Option(help="keep, regrow or collapse.")] = None,
    collapse: Annotated[bool, typer.Option("--collapse", help="Make it a leaf.")] = False,
    grow: Annotated[int | None, typer.Option(help="Grow so many levels below it.")] = None,
    edits: Annotated[Path | None, typer.Option(dir_okay=False, help="Several, as JSON.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why, for the log.")] = None,
    validation: Validation = None,
    as_json: Json = False,
) -> None:
    """Make a version in which a node asks another question, is a leaf, or has grown."""
    from whytree.core.model.edits import read_edits

    split = {"feature": feature, "threshold": threshold, "categories": category or None}
    options: dict[str, Any] = {**split, "missing": missing, "below": below, "levels": grow}
    options = {name: value for name, value in options.items() if value is not None}
    if (node is None) == (edits is None) or (edits and (options or collapse)):
        raise typer.BadParameter("give either --node with its change, or --edits")
    action = "collapse" if collapse else "split" if grow is None else "grow"
    wanted = json_file(edits, "--edits") if edits else [{"node": node, "action": action, **options}]
    job = client.start_editing(model, version, read_edits(wanted), validation, reason=reason)
    wait_and_show(client, model, job, as_json)
