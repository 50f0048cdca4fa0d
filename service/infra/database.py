"""Connections to SQLite or PostgreSQL, with the same guarantees on both."""

import math
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from time import monotonic, sleep
from typing import Any, cast

from sqlalchemy import Connection, exc

from whytree.service.infra import postgres, sqlite
from whytree.service.infra.errors import DATABASE_FAILURES
from whytree.service.infra.settings import Settings
from whytree.service.infra.sqlite_checkpoints import CheckpointingConnection

PURGE_ATTEMPTS = 50


class CircuitBreaker:
    """Once a caller has waited in vain, those in line behind it fail at once for a moment.

    Otherwise each would wait in full when its turn came for a thread or a connection.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._open_until = 0.0

    @contextmanager
    def guard(self) -> Iterator[None]:
        if (started := monotonic()) < self._open_until:
            raise exc.TimeoutError("the database has just failed to answer in time")
        try:
            yield
        except DATABASE_FAILURES:
            if monotonic() - started >= self._timeout:
                self._open_until = monotonic() + self._timeout / 10
            raise


class Database:
    """A pool for reading and a pool for writing, so that slow readers never starve a commit."""

    def __init__(self, settings: Settings, migrating: bool = False) -> None:
        """While `migrating`, a statement has as long as PostgreSQL is at work on it."""
        self.settings = settings
        self.url = settings.url
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        make_postgres = partial(postgres.make_engine, extensions=math.inf if migrating else None)
        make_engine = sqlite.make_engine if self.is_sqlite else make_postgres
        pool: dict[str, Any] = {
            "pool_size": settings.database_connections,
            "pool_timeout": settings.database_timeout_seconds,
            "hide_parameters": True,  # rows and keys must not reach the process log
        }
        self.reader = make_engine(settings, writes=False, **pool)
        self.writer = make_engine(settings, writes=True, **pool)
        # SQLite makes a waiting writer sleep and poll. Threads wake sooner from a real lock.
        self._lock = threading.Lock()
        self.turn: AbstractContextManager[Any] = self._lock if self.is_sqlite else nullcontext()
        self._timeout = settings.database_timeout_seconds
        self._reads, self._writes = CircuitBreaker(self._timeout), CircuitBreaker(self._timeout)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction that sees one snapshot of the database and cannot write."""
        with self._reads.guard(), self.reader.connect() as conn:
            yield conn

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is durable once the block ends. Never nest two of them."""
        with self.writing(), self.writer.begin() as conn:
            yield conn

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The turn to write, for one who has a connection of its own."""
        with self._writes.guard(), self._turn_in_time() if self.is_sqlite else nullcontext():
            yield

    @contextmanager
    def _turn_in_time(self) -> Iterator[None]:
        """While another program has the file locked, each thread in line would wait in full."""
        if not self._lock.acquire(timeout=self._timeout):
            raise sqlite3.OperationalError("database is locked")
        try:
            yield
        finally:
            self._lock.release()

    def purge_files(self) -> bool:
        """Overwrite SQLite's old pages and empty its WAL. False if readers prevent it."""
        if not self.is_sqlite:
            return True
        with closing(self.writer.raw_connection()) as connection:
            driver = cast(CheckpointingConnection, connection.driver_connection)
            for _ in range(PURGE_ATTEMPTS):
                with self.turn:
                    if driver.truncate_wal():
                        return True
                sleep(0.25)
        return False

    def close(self) -> None:
        self.reader.dispose()
        self.writer.dispose()
