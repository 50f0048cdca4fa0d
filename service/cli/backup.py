"""`whytree backup`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from whytree.service.cli import display
from whytree.service.cli.audit import existing_database
from whytree.service.cli.output import destination
from whytree.service.cli.serving import DataDir, load_settings


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The new file.")],
    data_dir: DataDir = None,
) -> None:
    """Copy the whole database into a file that only you can read. Servers may keep running."""
    from whytree.service.infra.backup import back_up
    from whytree.service.log import audit_log

    with existing_database(load_settings(data_dir)) as db:
        with db.read() as conn:
            head = audit_log.head(conn)
        if file.exists():  # it could be the database, or the last good backup
            raise typer.BadParameter("it exists already. Give a new name", param_hint="FILE")
        if not os.access(file.resolve().parent, os.W_OK):
            raise typer.BadParameter("its folder is missing or read-only", param_hint="FILE")
        with destination(file, private=True) as partial:
            os.fchmod(partial.fileno(), 0o600)
            back_up(db, partial)
    _flush_folder(file.resolve().parent)
    display.say(
        f"The backup is in {file}.\nVerify a restore with: --receipt {head.seq}:{head.hash}"
    )


def _flush_folder(folder: Path) -> None:
    """Or a power failure could take the new name with it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
