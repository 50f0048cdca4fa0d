"""The one way to make a change: in a transaction that holds the log's lock and adds its event."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, NamedTuple, NewType

import orjson
from sqlalchemy import Connection, insert, select, update

from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.log import chain
from whytree.service.log.chain import Entry, Head, Header
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record, id_of
from whytree.service.log.tables import chain_head, is_only, records

Locked = NewType("Locked", Connection)
"""A transaction that holds the log's lock. Only such a one may append."""

QUIET_AFTER = timedelta(seconds=1)

_HEAD = select(*(chain_head.c[name] for name in Head._fields))


class Appended(NamedTuple):
    seq: int
    hash: str
    at: datetime


@contextmanager
def change(db: Database) -> Iterator[Locked]:
    """A change and its events commit as one. The lock comes first, so nothing can deadlock."""
    with db.write() as conn:
        yield lock(conn)


def lock(conn: Connection) -> Locked:
    """For a transaction that has begun elsewhere, as a migration's has."""
    conn.execute(_HEAD.with_for_update())
    return Locked(conn)


@contextmanager
def paced(db: Database) -> Iterator[None]:
    """For each write of a long task. Locks are not fair, so a busy log gets an equal pause."""
    with db.read() as conn:
        is_busy = head(conn).at > chain.timestamp(now() - QUIET_AFTER)
    started = time.monotonic()
    yield
    if is_busy:
        time.sleep(time.monotonic() - started)


def append_event(
    conn: Locked,
    kind: EventKind,
    actor: str,
    details: Mapping[str, Any],
    model: str | None = None,
    version: int | None = None,
    *,
    subject: int | None = None,
    content: Mapping[str, Any] | None = None,
) -> Appended:
    """Record a change.

    `details` can never be erased, so whatever is about a person goes in `content`. `subject` is
    the seq of a record that this one is about, and is erased with.
    """
    header = Header(kind.value, actor, model, version, subject, details=_json(details))
    return append(conn, [_entry(header, content)], kind.outdates_caches)


def follow_up(
    decision: Record,
    kind: EventKind,
    actor: str,
    content: Mapping[str, Any],
    retry_key: str | None = None,
) -> Entry:
    """An entry for something that followed a decision, and is erased with it."""
    details = _json({"decision_id": id_of(decision)})
    about = decision.model, decision.version, decision.seq
    return _entry(Header(kind.value, actor, *about, retry_key, details), content)


def append(conn: Locked, entries: Sequence[Entry], outdates_caches: bool = False) -> Appended:
    """Returns the receipt of the last of `entries`."""
    before = head(conn)
    rows = chain.seal(before, entries)
    conn.execute(insert(records), [dict(zip(chain.COLUMNS, row, strict=True)) for row in rows])
    seq, at, record_hash = rows[-1][:3]
    changes = int(record_hash[:15], 16) if outdates_caches else before.changes
    conn.execute(update(chain_head), Head(seq, record_hash, at, changes)._asdict())
    return Appended(seq, record_hash, datetime.fromisoformat(at))


def check_writable(db: Database, with_record: bool = False) -> None:
    """Commit a write that changes nothing. Every earlier commit is then as durable as this one."""
    with change(db) as conn:
        if with_record:
            with conn.begin_nested() as trial:
                append(conn, [_entry(Header("trial", "system"), {"filler": "x" * 2000})])
                trial.rollback()
        for step in (1, -1):  # SQLite would not write a row that is set to what it holds
            conn.execute(update(chain_head).values(changes=chain_head.c.changes + step))


def head(conn: Connection) -> Head:
    return Head(*conn.execute(_HEAD).one())


def hash_at(conn: Connection, seq: int) -> str | None:
    """Unlike a seq, a hash tells this log from another that grew out of the same backup."""
    found: str | None = conn.scalar(select(records.c.hash).where(records.c.seq == seq))
    return found


def has_decisions(conn: Connection, model: str, version: int) -> bool:
    """Erased decisions count too."""
    of_version = is_only(records.c.model, model) & (records.c.version == version)
    query = select(records.c.seq).where(of_version, records.c.kind == chain.DECISION)
    return conn.scalar(query.order_by(records.c.model, records.c.seq).limit(1)) is not None


def _entry(header: Header, content: Mapping[str, Any] | None) -> Entry:
    if content is None:
        return header, chain.NOTHING_PERSONAL
    return header, chain.personal_part(orjson.dumps(content), chain.search_columns_of(content))


def _json(details: Mapping[str, Any]) -> str:
    return orjson.dumps(details).decode()
