"""`whytree audit`: export, verify and search the log.

`export` and `verify` go through a server if one is named. Otherwise they open the database
themselves.
"""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from whytree.service.cli import display
from whytree.service.cli.errors import ExitStatus
from whytree.service.cli.jobs import watching
from whytree.service.cli.options import Json, Limit, Output, Since, Until, Url, connect, with_client
from whytree.service.cli.output import write_atomically
from whytree.service.cli.serving import DataDir, existing_database

if TYPE_CHECKING:
    from whytree.service.client import Client
    from whytree.service.schemas.audit import Receipt

app = typer.Typer(help="Export, verify and search the audit log.", no_args_is_help=True)


@app.command()
def export(output: Output = None, url: Url = None, data_dir: DataDir = None) -> None:
    """Write the whole log as JSON Lines."""
    write_atomically(output, _exported(url, data_dir), private=True)  # a truncated log would verify
    if output is not None:
        display.print_err(f"The log is in {output}.")


@app.command()
@with_client
def events(
    client: "Client",
    model: Annotated[str | None, typer.Option(help="About this model.")] = None,
    kind: Annotated[str | None, typer.Option(help="Such as alias.moved.")] = None,
    reference: Annotated[str | None, typer.Option(help="The history of this case.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """List who changed what, newest first."""
    found = client.events(
        model=model, kind=kind, reference=reference, since=since, until=until, order="newest"
    )
    display.show_list(islice(found, limit), as_json, "seq at kind actor model version")


@app.command()
def verify(
    file: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Check this export, offline.")
    ] = None,
    receipt: Annotated[
        list[str] | None,
        typer.Option(metavar="SEQ:HASH", help="A record that must be there. It can be repeated."),
    ] = None,
    url: Url = None,
    data_dir: DataDir = None,
    as_json: Json = False,
) -> None:
    """Check the log. The exit status is 0 if it is intact, 1 if not, and more if it is unknown."""
    from whytree.service.compliance.verification import verify_database, verify_export

    receipts = [_receipt(text) for text in receipt or ()]
    if file is not None:
        with file.open("rb") as lines:
            found = verify_export(lines, receipts)
    elif _names_a_server(url, data_dir):
        with connect(url, data_dir) as client, watching() as watch:
            found = client.verify(receipts, watch)
    else:
        with existing_database(data_dir) as db:
            found = verify_database(db, receipts)
    if found.head is None:
        verdict = f"The log is NOT intact at seq {found.first_bad_seq}. {found.reason}"
        display.show(found, as_json, verdict)
        raise typer.Exit(ExitStatus.BAD_NEWS)
    verdict = (
        f"The log is intact. Records: {found.checked:,}. Receipts: {len(receipts):,}.\n"
        f"Keep its head as a receipt: {found.head.seq}:{found.head.hash}"
    )
    display.show(found, as_json, verdict)


@app.command()
@with_client
def clock(
    client: "Client",
    correct: Annotated[
        str | None, typer.Option(metavar="TIME", help="Take the log back from this wrong time.")
    ] = None,
    reason: Annotated[str | None, typer.Option(help="Why, for the log.")] = None,
    as_json: Json = False,
) -> None:
    """Compare the log's time with the clock. The exit status is 1 if it is ahead."""
    if (correct is None) != (reason is None):
        raise typer.BadParameter("give both or neither", param_hint="--correct and --reason")
    if correct is not None and reason is not None:
        found = client.correct_clock(correct, reason)
    else:
        found = client.audit_clock()
    log_time = found.log_time.isoformat()
    sentence = f"The log's time is {log_time}. The server's is {found.server_time.isoformat()}."
    if found.is_ahead:
        sentence += (
            "\nThe log is ahead. If the server's time is right, run:\n"
            f"whytree audit clock --correct {log_time} --reason TEXT"
        )
    display.show(found, as_json, sentence)
    raise typer.Exit(ExitStatus.BAD_NEWS if found.is_ahead else 0)


def _receipt(text: str) -> "Receipt":
    from whytree.service.schemas.audit import Receipt

    if not (parts := re.fullmatch(r"([0-9]{1,14}):([0-9a-f]{64})", text.strip().lower())):
        message = "it must be a seq, a colon and all 64 digits of the hash"
        raise typer.BadParameter(message, param_hint="--receipt")
    return Receipt(seq=int(parts[1]), hash=parts[2])


def _names_a_server(url: str | None, data_dir: Path | None) -> bool:
    return bool(url or (data_dir is None and os.environ.get("WHYTREE_URL")))


def _exported(url: str | None, data_dir: Path | None) -> Iterator[bytes]:
    from whytree.service.log.export import json_lines

    if _names_a_server(url, data_dir):
        with connect(url, data_dir) as client:
            yield from client.export_log()
    else:
        with existing_database(data_dir) as db:
            yield from json_lines(db)
