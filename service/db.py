"""Connections to SQLite or PostgreSQL, with the same guarantees on both."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import Connection, Engine, create_engine, event

from whytree.service.settings import Settings

SQLITE_PRAGMAS = (
    "page_size = 8192",  # holds several log records; it only affects a new file
    "journal_mode = WAL",
    "synchronous = FULL",  # NORMAL can lose an answered commit when the power fails
    "foreign_keys = ON",
    "secure_delete = ON",  # erased bytes leave the file
    "wal_autocheckpoint = 250",  # a checkpoint holds up decisions, so keep each one short
    "cache_size = -256",  # KiB. Each pooled connection has its own, and the system caches too
    "journal_size_limit = 67108864",
)
# A frozen process must not keep the log's lock from the others, nor may they wait for ever.
# And whatever the server's default, a commit that we report has reached its disk.
POSTGRES_WRITER_SETTINGS = """
SET idle_in_transaction_session_timeout = '{seconds}s';
SET lock_timeout = '{seconds}s';
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off'
"""


class Database:
    """A pool for reading and a pool for writing, so that slow readers never starve a commit."""

    def __init__(self, settings: Settings) -> None:
        self.url = settings.url
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        make_engine = _sqlite_engine if self.is_sqlite else _postgres_engine
        self.reader = make_engine(settings, writes=False)
        self.writer = make_engine(settings, writes=True)
        # SQLite makes a waiting writer sleep and poll. Threads wake sooner from a real lock.
        self._lock = threading.Lock()
        self.turn: AbstractContextManager[Any] = self._lock if self.is_sqlite else nullcontext()
        self._timeout = settings.database_timeout_seconds

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction that sees one snapshot of the database and cannot write."""
        with self.reader.connect() as conn:
            yield conn

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is durable once the block ends. Never nest two of them."""
        with self._turn_in_time() if self.is_sqlite else nullcontext(), self.writer.begin() as conn:
            yield conn

    @contextmanager
    def _turn_in_time(self) -> Iterator[None]:
        """While another program has the file locked, each thread in line would wait in full."""
        if not self._lock.acquire(timeout=self._timeout):
            raise sqlite3.OperationalError("database is locked")
        try:
            yield
        finally:
            self._lock.release()

    def close(self) -> None:
        self.reader.dispose()
        self.writer.dispose()


def _engine(settings: Settings, **options: Any) -> Engine:
    return create_engine(
        settings.url,
        pool_size=settings.database_connections,
        pool_timeout=settings.database_timeout_seconds,
        hide_parameters=True,  # rows and keys must not reach the process log
        **options,
    )


def _sqlite_engine(settings: Settings, writes: bool) -> Engine:
    file = Path(settings.url.database or "")
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    engine = _engine(
        settings, max_overflow=-1, connect_args={"timeout": settings.database_timeout_seconds}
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


def _postgres_engine(settings: Settings, writes: bool) -> Engine:
    seconds = settings.database_timeout_seconds
    engine = _engine(
        settings,
        max_overflow=settings.database_connections,
        pool_pre_ping=True,
        isolation_level="READ COMMITTED" if writes else "REPEATABLE READ",
        execution_options={"postgresql_readonly": not writes},
        connect_args={
            "connect_timeout": seconds,
            "tcp_user_timeout": seconds * 1000,
            "keepalives_idle": seconds,
            "application_name": "whytree",
        },
    )

    def configure(connection: psycopg.Connection[Any], _record: object) -> None:
        connection.execute(POSTGRES_WRITER_SETTINGS.format(seconds=seconds))
        connection.commit()

    if writes:
        event.listen(engine, "connect", configure)
    return engine
