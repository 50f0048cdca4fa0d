"""How connections to SQLite are set up."""

import sqlite3
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, event

from whytree.service.infra.settings import Settings
from whytree.service.infra.sqlite_checkpoints import CheckpointingConnection

SQLITE_PRAGMAS = (
    "page_size = 8192",  # holds several log records; it only affects a new file
    "journal_mode = WAL",
    "synchronous = FULL",  # NORMAL can lose an answered commit when the power fails
    "foreign_keys = ON",
    "secure_delete = ON",  # erased bytes leave the file
    "cache_size = -256",  # KiB. Each pooled connection has its own, and the system caches too
    "journal_size_limit = 67108864",
)


def make_engine(settings: Settings, writes: bool, **pool: Any) -> Engine:
    file = Path(settings.url.database or "")
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    engine = create_engine(
        settings.url,
        max_overflow=-1,
        connect_args={
            "timeout": settings.database_timeout_seconds,
            "factory": CheckpointingConnection,
        },
        **pool,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        connection.isolation_level = None  # the driver begins nothing for SELECT or DDL; we do
        for pragma in (*SQLITE_PRAGMAS, f"query_only = {int(not writes)}"):
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(conn: Connection) -> None:
        # A read that turns into a write fails at once if another writer came between.
        conn.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine
