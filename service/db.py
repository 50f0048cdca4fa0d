"""Connections to SQLite or PostgreSQL, with the same guarantees on both."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from sqlalchemy import Connection

from whytree.service import postgres, sqlite
from whytree.service.settings import Settings


class Database:
    """A pool for reading and a pool for writing, so that slow readers never starve a commit."""

    def __init__(self, settings: Settings) -> None:
        self.url = settings.url
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        make_engine = sqlite.make_engine if self.is_sqlite else postgres.make_engine
        pool = {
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
