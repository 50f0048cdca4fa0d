"""Appends many records in one commit, on a driver's own connection.

This is the path of every decision. SQLAlchemy's pool and statement layers would cost a lone request
more than the rest of its handling, so the few statements here are written out for each database.
"""

import itertools
import select
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import psycopg
from psycopg import sql

from whytree.service.infra.database import Database
from whytree.service.infra.postgres import NoAnswer, TimedConnection
from whytree.service.infra.sqlite_checkpoints import take_write_lock
from whytree.service.log import chain, sealing_statement
from whytree.service.log.chain import COLUMNS, Entry, Head, Sealed
from whytree.service.log.sealing_statement import Waiting
from whytree.service.log.tables import ADD_WAITING

_READ_HEAD = f"SELECT {', '.join(Head._fields)} FROM audit_head"
_TARGET = f"audit_log ({', '.join(COLUMNS)})"
_QUEUE = "review_queue (model, seq, priority)"
_ADD_WAITING = ADD_WAITING.format("?", "?")
_ROWS_PER_INSERT = 64
_POLL_SECONDS = 0.0003
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
TRUSTED_SECONDS = 1  # since a connection last answered. After that it is tried before it is used


class Attempt(NamedTuple):
    """What `append_if` found under the lock. `rows` is None if that was not as expected."""

    head: Head
    taken: set[str]
    rows: list[Sealed] | None


class Appender(ABC):
    """One thread's connection. After any error, `close` it: the next `begin` opens another."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._driver: Any = None

    @abstractmethod
    def begin(self) -> Head:
        """Start a transaction that holds the chain's lock."""

    @abstractmethod
    def taken(self, retry_keys: list[str]) -> set[str]:
        """Those of `retry_keys` that are on record."""

    @abstractmethod
    def commit(self, rows: Sequence[Sealed], waiting: Waiting) -> None:
        """Store `rows`, move the head to the last of them, and return once that is durable."""

    def release(self) -> None:
        """Store nothing. It commits all the same, so that a standby confirms what `taken` found."""
        self._driver.execute("COMMIT")

    def close(self) -> None:
        driver, self._driver = self._driver, None
        if driver is not None:
            with suppress(sqlite3.Error, psycopg.Error):
                driver.close()

    def _connect(self) -> None:
        pooled = self._db.writer.raw_connection()
        self._driver = pooled.driver_connection
        pooled.detach()


class SqliteAppender(Appender):
    _driver: sqlite3.Connection
    _timeout_ms: int

    def begin(self) -> Head:
        if self._driver is None:
            self._connect()
            self._driver.execute("PRAGMA cache_size = -4096")  # KiB: a batch's pages must fit
            ((self._timeout_ms,),) = self._driver.execute("PRAGMA busy_timeout").fetchall()
            self._driver.execute("PRAGMA busy_timeout = 0")
        self._lock()
        return Head(*self._driver.execute(_READ_HEAD + " WHERE id = 1").fetchone())

    def _lock(self) -> None:
        """SQLite's own wait sleeps for up to 100 ms, and misses the pauses that others leave us."""
        deadline = time.monotonic() + self._timeout_ms / 1000
        while not take_write_lock(self._driver):
            if time.monotonic() > deadline:
                raise sqlite3.OperationalError("database is locked")
            time.sleep(_POLL_SECONDS)

    def taken(self, retry_keys: list[str]) -> set[str]:
        query = "SELECT 1 FROM audit_log WHERE retry_key = ?"
        return {key for key in retry_keys if self._driver.execute(query, (key,)).fetchone()}

    def commit(self, rows: Sequence[Sealed], waiting: Waiting) -> None:
        self._insert(_TARGET, rows)
        for model, cases in waiting.items():
            self._insert(_QUEUE, [(model, rows[at][0], priority) for at, priority in cases])
            self._driver.execute(_ADD_WAITING, (model, len(cases)))
        self._driver.execute("UPDATE audit_head SET seq = ?, at = ?, hash = ?", rows[-1][:3])
        self._driver.execute("COMMIT")

    def _insert(self, target: str, rows: Sequence[tuple[Any, ...]]) -> None:
        """Not `executemany`, which gives up the GIL at every row and must queue to get it back."""
        for start in range(0, len(rows), _ROWS_PER_INSERT):
            some = rows[start : start + _ROWS_PER_INSERT]
            statement = _insertion(target, len(some), len(some[0]))
            self._driver.execute(statement, list(itertools.chain.from_iterable(some)))


@cache
def _insertion(target: str, count: int, width: int) -> str:
    """OR FAIL spares SQLite a statement journal; any failure ends the transaction anyway."""
    row = f"({', '.join('?' * width)})"
    return f"INSERT OR FAIL INTO {target} VALUES {', '.join([row] * count)}"


class PostgresAppender(Appender):
    _driver: TimedConnection

    # Those of COLUMNS, which binary COPY needs in advance.
    TYPES = (
        *("int8", "text", "text"),
        *("text", "text", "text", "int4", "int8", "text", "text"),
        *("text", "text", "bytea"),
        *("text", "text", "int4", "int2"),
    )

    _heard_at = 0.0

    def append_if(
        self, changes: int, free_keys: Collection[str], entries: Sequence[Entry], waiting: Waiting
    ) -> Attempt | None:
        """A whole commit in one round trip, if the head has that mark and no key is on record.

        None means that another replica took one of the keys meanwhile, and nothing was stored.
        """
        self._ensure_connection()
        at = chain.time_now()
        parameters = sealing_statement.parameters(entries, waiting, at, changes, free_keys)
        try:
            # With keys it is planned each time, for the reason that `taken` gives.
            *found, taken, last_hash = self._transact(parameters, False if free_keys else None)
        except psycopg.errors.UniqueViolation as error:
            if error.diag.constraint_name != "ix_audit_log_retry":
                raise
            self._driver.rollback()
            return None
        self._heard_at, head = time.monotonic(), Head(*found)
        if head.changes != changes or taken:
            return Attempt(head, set(taken), None)
        rows = chain.seal(head, entries, at)
        if rows and rows[-1][2] != last_hash:
            raise RuntimeError("PostgreSQL hashed the records differently.")
        return Attempt(head, set(), rows)

    def _transact(self, parameters: dict[str, Any], prepare: bool | None) -> Any:
        driver, statement = self._driver, sealing_statement.STATEMENT
        if not driver.transaction_settings:
            return driver.execute(statement, parameters, prepare=prepare).fetchone()
        with driver.pipeline():
            driver.execute(_BEGIN)
            driver.execute(driver.transaction_settings)
            cursor = driver.execute(statement, parameters)
            driver.execute("COMMIT")
        return cursor.fetchone()

    def _ensure_connection(self) -> None:
        """Replace one that was lost while idle. A commit cannot be repeated: it may be stored."""
        if self._driver is not None:
            news = select.poll()
            news.register(self._driver, select.POLLIN)
            if time.monotonic() - self._heard_at < TRUSTED_SECONDS and not news.poll(0):
                return
            try:
                self._driver.execute("SELECT", prepare=False)
                return
            except psycopg.Error as error:
                if isinstance(error, NoAnswer) or not self._driver.closed:
                    raise
        self._connect()
        self._driver.autocommit = True  # so that BEGIN and COMMIT take no round trip of their own

    def begin(self) -> Head:
        self._ensure_connection()
        begin = f"{_BEGIN}; {self._driver.transaction_settings}"
        cursor = self._driver.execute(f"{begin}; {_READ_HEAD} FOR UPDATE", prepare=False)
        return Head(*cursor.set_result(-1).fetchall()[0])

    def taken(self, retry_keys: list[str]) -> set[str]:
        # Planned each time: a plan kept from when the log was small would scan it.
        query = "SELECT retry_key FROM audit_log WHERE retry_key = ANY(%s)"
        return {key for (key,) in self._driver.execute(query, (retry_keys,), prepare=False)}

    def commit(self, rows: Sequence[Sealed], waiting: Waiting) -> None:
        cursor = self._driver.cursor()
        with cursor.copy(f"COPY {_TARGET} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(self.TYPES)
            for row in rows:
                copy.write_row(row)
        finish = sql.SQL("UPDATE audit_head SET seq = {}, at = {}, hash = {}; COMMIT")
        queued = "".join(_enqueuing(model, cases, rows) for model, cases in waiting.items())
        cursor.execute(sql.SQL(queued) + finish.format(*rows[-1][:3]), prepare=False)


def _enqueuing(model: str, cases: Sequence[tuple[int, float]], rows: Sequence[Sealed]) -> str:
    """Statements without parameters, so that they can share the commit's round trip."""
    name = sql.quote(model)
    values = ", ".join([f"({name}, {rows[at][0]:d}, {priority:.17g})" for at, priority in cases])
    return f"INSERT INTO {_QUEUE} VALUES {values}; {ADD_WAITING.format(name, len(cases))}; "


def appender_for(db: Database) -> Appender:
    return SqliteAppender(db) if db.is_sqlite else PostgresAppender(db)
