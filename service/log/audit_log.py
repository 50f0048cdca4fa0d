"""Appends to the log inside the caller's transaction, so a change and its record commit as one."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, insert, select, update

from whytree.service.infra.database import Database
from whytree.service.log import chain
from whytree.service.log.chain import Entry, Head, Header
from whytree.service.log.lookup import Record, id_of
from whytree.service.log.tables import chain_head, is_only, records

_HEAD = select(*(chain_head.c[name] for name in Head._fields))
# A cached grant rests on these events, also those that only add: a failover can lose them.
_GRANTS_REST_ON = ("key.", "version.", "alias.", "model.")


class Receipt(NamedTuple):
    seq: int
    hash: str
    at: datetime


def head(conn: Connection) -> Head:
    return Head(*conn.execute(_HEAD).one())


def lock(conn: Connection) -> Head:
    """Take the chain's lock. Whatever will append takes it first, so nothing deadlocks."""
    return Head(*conn.execute(_HEAD.with_for_update()).one())


def hash_at(conn: Connection, seq: int) -> str | None:
    """Unlike a seq, a hash tells this log from another that grew out of the same backup."""
    found: str | None = conn.scalar(select(records.c.hash).where(records.c.seq == seq))
    return found


def check_writable(db: Database, with_record: bool = False) -> None:
    """Commit a write that changes nothing. Every earlier commit is then as durable as this one."""
    with db.write() as conn:
        lock(conn)
        if with_record:
            with conn.begin_nested() as trial:
                append_event(conn, "trial", "system", {}, content={"filler": "x" * 2000})
                trial.rollback()
        for change in (1, -1):  # SQLite would not write a row that is set to what it holds
            conn.execute(update(chain_head).values(changes=chain_head.c.changes + change))


@contextmanager
def step(db: Database) -> Iterator[Connection]:
    """One transaction of a long task. A pause as long follows, in which decisions get the lock."""
    with db.write() as conn:
        lock(conn)
        started = time.monotonic()
        yield conn
    time.sleep(time.monotonic() - started)


def append_event(
    conn: Connection,
    kind: str,
    actor: str,
    details: Mapping[str, Any],
    model: str | None = None,
    version: int | None = None,
    invalidates: bool = False,
    *,
    subject: int | None = None,
    content: Mapping[str, Any] | None = None,
) -> Receipt:
    """Record a change.

    `details` can never be erased, so whatever is about a person goes in `content`. `subject` is
    the seq of a record that this one is about, and is erased with. `invalidates` says that no
    replica may decide again by the keys and aliases that it has cached.
    """
    entry = _entry(Header(kind, actor, model, version, subject, details=_json(details)), content)
    return append(conn, [entry], invalidates or kind.startswith(_GRANTS_REST_ON))


def entry_about(
    decision: Record,
    kind: str,
    actor: str,
    content: Mapping[str, Any],
    retry_key: str | None = None,
) -> Entry:
    """Something that followed a decision, and is erased with it."""
    details = _json({"decision_id": id_of(decision)})
    header = Header(kind, actor, decision.model, decision.version, decision.seq, retry_key, details)
    return _entry(header, content)


def append(conn: Connection, entries: Sequence[Entry], invalidates: bool = False) -> Receipt:
    """Returns the receipt of the last of `entries`."""
    before = lock(conn)
    rows = chain.seal(before, entries)
    conn.execute(insert(records), [dict(zip(chain.COLUMNS, row, strict=True)) for row in rows])
    seq, at, record_hash = rows[-1][:3]
    changes = int(record_hash[:15], 16) if invalidates else before.changes
    after = Head(seq, record_hash, at, changes)
    conn.execute(update(chain_head), after._asdict())
    return Receipt(seq, record_hash, datetime.fromisoformat(at))


def _entry(header: Header, content: Mapping[str, Any] | None) -> Entry:
    if content is None:
        return header, chain.NOTHING_PERSONAL
    search = chain.search_columns(content.get("reference"), None)
    return header, chain.personal_part(orjson.dumps(content), search)


def _json(details: Mapping[str, Any]) -> str:
    return orjson.dumps(details).decode()


def has_decisions(conn: Connection, model: str, version: int) -> bool:
    """Erased decisions count too."""
    of_version = is_only(records.c.model, model) & (records.c.version == version)
    query = select(records.c.seq).where(of_version, records.c.kind == chain.DECISION)
    return conn.scalar(query.order_by(records.c.model, records.c.seq).limit(1)) is not None
