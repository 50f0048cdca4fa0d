"""Copies one snapshot of the whole database into a file, while the service runs on."""

import os
import shutil
import subprocess
from contextlib import closing
from typing import IO, Any

from psycopg.conninfo import make_conninfo
from sqlalchemy import func, select

from whytree.service.infra.database import Database
from whytree.service.schemas.problem import Problem


def back_up(db: Database, file: IO[bytes]) -> None:
    """`file` is empty, and has a name."""
    if db.is_sqlite:
        with closing(db.writer.raw_connection()) as connection:  # it takes no write lock
            connection.cursor().execute("VACUUM INTO ?", (file.name,))
    else:
        _dump(db, file)


def _dump(db: Database, file: IO[bytes]) -> None:
    if (program := shutil.which("pg_dump")) is None:
        detail = (
            "A backup of PostgreSQL needs pg_dump, which is not on the PATH. Install a client at "
            "least as new as the server, such as Debian's postgresql-client."
        )
        raise Problem(501, "no_pg_dump", detail)
    with db.read() as conn:
        driver: Any = conn.connection.driver_connection
        found, schema = driver.info, conn.execute(select(func.current_schema())).scalar_one()
        # The server that we reached, with the URL's options. An older pg_dump lacks our defaults.
        options = {k: v for k, v in found.get_parameters().items() if k in db.url.query}
        options |= {name: getattr(found, name) for name in ("host", "port", "user", "dbname")}
        # Other users can read a command's arguments, but not its environment.
        environment = os.environ | ({"PGPASSWORD": found.password} if found.password else {})
    target = make_conninfo(**options)
    # Other schemas are other people's. `public` exists in every database, so only its tables go.
    name = db.reader.dialect.identifier_preparer.quote_identifier(schema)
    ours = f"--table={name}.*" if schema == "public" else f"--schema={name}"
    command = [program, "--format=custom", "--no-password", ours, f"--dbname={target}"]
    ended = subprocess.run(command, env=environment, stdout=file, stderr=subprocess.PIPE, text=True)
    if ended.returncode:
        raise Problem(502, "backup_failed", f"pg_dump failed: {' '.join(ended.stderr.split())}")
