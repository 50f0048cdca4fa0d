"""`whytree audit`: export, verify and search the log.

`export` and `verify` go through a server if one is named. Otherwise they open the database
themselves.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from whytree.service.cli import display, signing
from whytree.service.cli.errors import ExitStatus
from whytree.service.cli.jobs import watching
from whytree.service.cli.options import (
    Json,
    Limit,
    Output,
    Since,
    Until,
    Url,
    connect,
    names_a_server,
    with_client,
)
from whytree.service.cli.output import write_atomically
from whytree.service.cli.serving import DataDir, existing_database

if TYPE_CHECKING:
    from whytree.service.client import Client
    from whytree.service.schemas.audit import Receipt, Verification
    from whytree.service.signing.checkpoint import Checkpoint
    from whytree.service.signing.notes import PublicKey

app = typer.Typer(help="Export, verify and search the audit log.", no_args_is_help=True)
for command in (
    signing.checkpoint,
    signing.key,
    signing.evidence,
    signing.alarm,
    signing.acknowledge,
):
    app.command()(command)


@app.command()
def export(output: Output = None, url: Url = None, data_dir: DataDir = None) -> None:
    """Write the whole log as JSON Lines, and beside a file its checkpoint."""
    note = _latest_note(url, data_dir) if output else None  # first, so that the export reaches it
    write_atomically(output, _exported(url, data_dir), private=True)  # a truncated log would verify
    if output is not None:
        _beside(output).unlink(missing_ok=True)
        if note:
            write_atomically(_beside(output), [note.encode()])
        signed = f"its checkpoint in {_beside(output)}" if note else "has no checkpoint"
        display.print_err(f"The log is in {output}, and {signed}.")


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
    evidence: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Check and replay one decision, offline.")
    ] = None,
    receipt: Annotated[
        list[str] | None,
        typer.Option(metavar="SEQ:HASH", help="A record that must be there. It can be repeated."),
    ] = None,
    checkpoint: Annotated[
        list[Path] | None,
        typer.Option(dir_okay=False, help="A checkpoint that you kept. It can be repeated."),
    ] = None,
    public_key: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="A key to trust, or its file. It can be repeated."),
    ] = None,
    url: Url = None,
    data_dir: DataDir = None,
    as_json: Json = False,
) -> None:
    """Check the log. The exit status is 0 if it is intact, 1 if not, and more if it is unknown."""
    from whytree.service.compliance.verification import verify_export
    from whytree.service.schemas.audit import Receipt
    from whytree.service.signing.checkpoint import in_force

    keys = [signing.public_key_in(text) for text in public_key or ()]
    if evidence is not None:
        if file or receipt or checkpoint:
            raise typer.BadParameter("it goes with --public-key only", param_hint="--evidence")
        return signing.verify_evidence(evidence, signing.trusted_keys(data_dir, keys), as_json)
    receipts, paths = [_receipt(text) for text in receipt or ()], checkpoint or []
    # A file beside the export counts unasked, but only for one who has a key to check it by.
    if file and _beside(file).exists() and signing.is_signed_for(_beside(file), data_dir, keys):
        paths.append(_beside(file))
    kept = [signing.checkpoint_in(path, data_dir, keys, as_json) for path in paths]
    if file is not None:
        with file.open("rb") as lines:
            found = verify_export(lines, receipts, kept, keys)
    elif names_a_server(url, data_dir):
        with connect(url, data_dir) as client, watching() as watch:
            signed = list(kept)
            if keys or kept:
                trusted = signing.trusted_keys(data_dir, keys)
                signed += signing.checkpoints_of(client, trusted, as_json)
            heads = [Receipt(**each.head._asdict()) for each in in_force(signed)]
            found = client.verify([*receipts, *heads], watch)
    else:
        found = _verify_directly(data_dir, receipts, kept, keys)
    display.show(found, as_json, _verdict(found, len(receipts), kept))
    raise typer.Exit(0 if found.ok else ExitStatus.BAD_NEWS)


def _verify_directly(
    data_dir: Path | None,
    receipts: list["Receipt"],
    kept: list["Checkpoint"],
    keys: list["PublicKey"],
) -> "Verification":
    from sqlalchemy.exc import SQLAlchemyError

    from whytree.service.compliance.verification import report, verify_database

    with existing_database(data_dir) as db:
        found = verify_database(db, receipts, None, kept, keys)
        try:
            report(db, found, "system")
        except SQLAlchemyError:
            display.print_err("The database cannot be written, so the alarm was not raised.")
    return found


def _verdict(found: "Verification", receipts: int, kept: list["Checkpoint"]) -> str:
    if found.first_bad_seq is not None:
        return f"The log is NOT intact at seq {found.first_bad_seq}. {found.reason}"
    if found.head is None:
        return f"The log is NOT proved. {found.reason}"
    lines = [f"The log is intact. Records: {found.checked:,}. Receipts: {receipts:,}."]
    if found.signed and found.signed_at:
        lines += [f"It is signed up to record {found.signed.seq}, at {found.signed_at:%F %T} UTC."]
    else:
        lines += ["No checkpoint by a trusted key was found, so a rewrite or a cut would not show."]
    if found.acknowledgements:
        seqs = ", ".join(map(str, found.acknowledgements))
        lines += [f"An administrator accepted a gap or a failure, in these records: {seqs}."]
        lines += [
            f"That supersedes your checkpoint of {each.time}. To hold the log to it all the same, "
            f"add --receipt {each.head}"
            for each in kept
            if each.epoch.seq != found.acknowledgements[-1]
        ]
    if found.alarm:
        lines += ["An earlier failure has not been acknowledged. See `whytree audit alarm`."]
    return "\n".join([*lines, f"Keep its head as a receipt: {found.head.seq}:{found.head.hash}"])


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


def _beside(export: Path) -> Path:
    return export.with_name(export.name + ".checkpoint")


def _latest_note(url: str | None, data_dir: Path | None) -> str | None:
    """None if the log has none, or is damaged: it is then exported all the same."""
    from whytree.service.infra.columns import has_table
    from whytree.service.log.integrity import Fault
    from whytree.service.schemas.problem import Problem
    from whytree.service.signing import store
    from whytree.service.signing.checkpoint import in_force
    from whytree.service.signing.tables import checkpoints
    from whytree.service.signing.trust import Trust

    with suppress(Problem, Fault):
        if names_a_server(url, data_dir):
            with connect(url, data_dir) as client:
                return client.checkpoint().note
        with existing_database(data_dir) as db, db.read() as conn:
            trust = Trust(db.settings)
            known = has_table(conn, checkpoints) and store.newest(conn, trust.trusted_keys())
            if found := in_force([*trust.kept(None), known or None]):
                return found[-1].note
    return None


def _exported(url: str | None, data_dir: Path | None) -> Iterator[bytes]:
    from whytree.service.log.export import json_lines

    if names_a_server(url, data_dir):
        with connect(url, data_dir) as client:
            yield from client.export_log()
    else:
        with existing_database(data_dir) as db:
            yield from json_lines(db)
