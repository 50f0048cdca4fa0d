"""Filtered pages of the log.

Records become visible in order of seq, and a cursor is a seq, so pages lose and repeat nothing
while writes go on.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Select, column, literal_column, select, text

from whytree.service.audit import chain, log
from whytree.service.audit.lookup import Record
from whytree.service.audit.tables import IS_EVENT, IS_FALLBACK, records
from whytree.service.db import Database

Read = TypeVar("Read")
Query = Select[*tuple[Any, ...]]

STREAMED_PAGE = 500
_PROBE_DEPTH = 1000

_SEQ: ColumnElement[int] = column("seq", records.c.seq.type)


@dataclass(frozen=True)
class Criteria:
    """`equal` maps columns to their wanted values. `since` is inclusive and `until` is not."""

    equal: Mapping[str, Any]
    events_only: bool = False
    models: frozenset[str] | None = None
    since: datetime | None = None
    until: datetime | None = None
    newest_first: bool = False


def page(conn: Connection, criteria: Criteria, cursor: int | None, limit: int) -> Sequence[Record]:
    """The first `limit` matches that lie beyond the seq `cursor`."""
    return _fetch(conn, criteria, _beyond(_span(conn, criteria), cursor, criteria), limit)


def stream(
    db: Database, criteria: Criteria, read: Callable[[Connection, Sequence[Record]], Read]
) -> Iterator[Read]:
    """`read` of each page of the matches that are on record now, a transaction to a page."""
    with db.read() as conn:
        span = _span(conn, criteria)
    while True:
        with db.read() as conn:
            found = _fetch(conn, criteria, span, STREAMED_PAGE)
            opened = read(conn, found)
        yield opened
        if len(found) < STREAMED_PAGE:
            return
        span = _beyond(span, found[-1].seq, criteria)


def first_since(conn: Connection, moment: datetime, last_seq: int) -> int:
    """The seq of the first record at or after `moment`, by bisection: time rises with seq."""

    def time_at(seq: int) -> str:
        query = select(records.c.at).where(records.c.seq >= seq).order_by(records.c.seq)
        return conn.scalar(query.limit(1)) or ""

    return 1 + bisect_left(range(1, last_seq + 1), chain.timestamp(moment), key=time_at)


def _span(conn: Connection, criteria: Criteria) -> range:
    last = log.head(conn).seq
    start = first_since(conn, criteria.since, last) if criteria.since else 1
    return range(start, first_since(conn, criteria.until, last) if criteria.until else last + 1)


def _beyond(span: range, cursor: int | None, criteria: Criteria) -> range:
    if cursor is None:
        return span
    if criteria.newest_first:
        return range(span.start, min(span.stop, cursor))
    return range(max(span.start, cursor + 1), span.stop)


def _fetch(conn: Connection, criteria: Criteria, span: range, limit: int) -> Sequence[Record]:
    conditions = _conditions(criteria)
    query: Query = select(*(column(stored.name) for stored in records.c))
    query = _within(query.where(*conditions.values()), span, criteria)
    # PostgreSQL keeps statistics to choose an index by. SQLite would only guess.
    index = _sparsest(conn, criteria, conditions, span) if conn.dialect.name == "sqlite" else None
    return conn.execute(_through(index, query).limit(limit)).all()


def _conditions(criteria: Criteria) -> dict[str, ColumnElement[bool]]:
    conditions: dict[str, ColumnElement[bool]] = {
        name: column(name, records.c[name].type) == value for name, value in criteria.equal.items()
    }
    if criteria.equal.get("fallback"):
        conditions["is_fallback"] = literal_column(IS_FALLBACK)
    if criteria.events_only:
        conditions["is_event"] = literal_column(IS_EVENT)
    if criteria.models is not None and "model" not in conditions:
        conditions["model"] = column("model").in_(sorted(criteria.models))
    return conditions


# The conditions that each index can serve. Among equals, the earlier is the better.
_INDEXES = {
    "reference": ("reference_key",),
    "kind": ("kind", "is_event"),
    "event": ("is_event",),
    "fallback": ("is_fallback",),
    "version": ("model", "version"),
    "decision": ("decision",),
    "actor": ("actor",),
    "model": ("model",),
}


def _sparsest(
    conn: Connection, criteria: Criteria, conditions: dict[str, ColumnElement[bool]], span: range
) -> str | None:
    """Of the indexes that apply, the one whose first entries reach farthest into the span."""
    usable = [name for name, needs in _INDEXES.items() if set(needs) <= conditions.keys()]
    if len(usable) < 2:
        return next(iter(usable), None)

    def reach(index: str) -> int:
        query = select(_SEQ).where(*(conditions[name] for name in _INDEXES[index]))
        probe = _through(index, _within(query, span, criteria)).offset(_PROBE_DEPTH).limit(1)
        seq: int | None = conn.scalar(probe)
        if seq is None:
            return len(span) + 1
        return span.stop - seq if criteria.newest_first else seq - span.start

    return max(usable, key=reach)


def _within(query: Query, span: range, criteria: Criteria) -> Query:
    query = query.where(_SEQ.between(span.start, span.stop - 1))
    return query.order_by(_SEQ.desc() if criteria.newest_first else _SEQ)


def _through(index: str | None, query: Query) -> Query:
    hint = f" INDEXED BY ix_audit_log_{index}" if index else ""
    return query.select_from(text(records.name + hint))
