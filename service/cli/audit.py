"""`whytree audit`: export and verify the log.

With WHYTREE_URL set, both go through that server. Otherwise they open the database themselves.
"""

import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from whytree.service.cli.serving import DataDir, load_settings
from whytree.service.errors import Problem

if TYPE_CHECKING:
    from whytree.service.db import Database
    from whytree.service.schemas.audit import Receipt, Verification
    from whytree.service.settings import Settings

app = typer.Typer(help="Export and verify the audit log.", no_args_is_help=True)


@app.command()
def export(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", dir_okay=False, show_default="standard output")
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Write the whole log as JSON Lines."""
    chunks = _exported(load_settings(data_dir))
    if output is None:
        sys.stdout.buffer.writelines(chunks)
    else:
        _write_whole(output, chunks)
        typer.echo(f"The log is in {output}.", err=True)


@app.command()
def verify(
    file: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Check this export, offline.")
    ] = None,
    receipt: Annotated[
        list[str] | None,
        typer.Option(metavar="SEQ:HASH", help="A record that must be there. It can be repeated."),
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Check the log. The exit status is 0 if it is intact, 1 if not, and 2 if it was not read."""
    from whytree.service.audit.verify import verify_database, verify_export

    receipts = [_receipt(text) for text in receipt or ()]
    if file is not None:
        with file.open("rb") as lines:
            found = verify_export(lines, receipts)
    elif os.environ.get("WHYTREE_URL"):
        found = _verify_on_server(load_settings(data_dir), receipts)
    else:
        with _database(load_settings(data_dir)) as db:
            found = verify_database(db, receipts)
    if found.head is None:
        typer.echo(f"The log is NOT intact at seq {found.first_bad_seq}. {found.reason}")
        raise typer.Exit(1)
    typer.echo(f"The log is intact. Records: {found.checked:,}. Receipts: {len(receipts):,}.")
    typer.echo(f"Keep its head as a receipt: {found.head.seq}:{found.head.hash}")


def _receipt(text: str) -> "Receipt":
    from whytree.service.schemas.audit import Receipt

    if not (parts := re.fullmatch(r"([0-9]{1,14}):([0-9a-f]{64})", text.strip().lower())):
        message = "it must be a seq, a colon and all 64 digits of the hash"
        raise typer.BadParameter(message, param_hint="--receipt")
    return Receipt(seq=int(parts[1]), hash=parts[2])


def _verify_on_server(settings: "Settings", receipts: list["Receipt"]) -> "Verification":
    from whytree.service.cli.connection import connect
    from whytree.service.schemas.audit import Verification, VerifyRequest

    with connect(settings) as client:
        request = VerifyRequest(receipts=receipts).model_dump()
        job = client.post("/v1/audit/verify", json=request).json()
        while job["status"] in ("queued", "running"):
            job = client.get(f"/v1/jobs/{job['id']}", params={"wait": 10}).json()
            if job["status"] == "queued":
                typer.echo("Waiting for a worker to take the job.", err=True)
    if job["status"] != "succeeded":
        raise Problem(503, "not_verified", f"The job {job['id']} ended as {job['status']}.")
    return Verification.model_validate(job["result"])


def _exported(settings: "Settings") -> Iterator[bytes]:
    from whytree.service.audit.export import json_lines
    from whytree.service.cli.connection import connect

    if os.environ.get("WHYTREE_URL"):
        with connect(settings) as client, client.stream("GET", "/v1/audit/export") as response:
            yield from response.iter_bytes()
    else:
        with _database(settings) as db:
            yield from json_lines(db)


@contextmanager
def _database(settings: "Settings") -> Iterator["Database"]:
    """The existing database. Opening a wrong path must not make an empty one, and pass it."""
    from sqlalchemy import inspect

    from whytree.service.audit.tables import records
    from whytree.service.db import Database

    remedy = "Give --data-dir, or set WHYTREE_DATABASE_URL or WHYTREE_URL."
    missing = Problem(404, "no_log", f"There is no audit log in {settings.url.database}. {remedy}")
    if (
        settings.url.get_backend_name() == "sqlite"
        and not Path(settings.url.database or "").exists()
    ):
        raise missing
    with closing(Database(settings)) as db:
        if not inspect(db.reader).has_table(records.name):
            raise missing
        yield db


def _write_whole(output: Path, chunks: Iterable[bytes]) -> None:
    """All or nothing, for half a log would verify. The file is readable by its owner alone."""
    output = output.resolve()
    if output.exists() and not output.is_file():
        raise typer.BadParameter("it must be an ordinary file", param_hint="--output")
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".whytree-") as folder:
        partial = Path(folder) / output.name
        partial.touch(0o600)
        with partial.open("wb") as file:
            file.writelines(chunks)
        partial.replace(output)
