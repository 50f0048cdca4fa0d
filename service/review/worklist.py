"""Reads the review queue. Each model's cases are read along an index, and the lists are merged."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, select, tuple_

from whytree.service.auth.caller import Caller
from whytree.service.auth.visibility import find_decision
from whytree.service.decisions import history, queue
from whytree.service.decisions.history import Document
from whytree.service.jobs.leases import database_time
from whytree.service.log import lookup, search
from whytree.service.log.cases import Case, cases_of
from whytree.service.log.tables import records, review_counts, review_queue
from whytree.service.registry.store import find_model
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.reviews import ReviewQuery

Entry = Row[*tuple[Any, ...]]
"""A row of the queue."""

_SORTED_BY = {"age": ("seq",), "risk": ("priority", "seq")}


class Place(NamedTuple):
    priority: float
    seq: int


def page(conn: Connection, caller: Caller, query: ReviewQuery) -> Document:
    waiting, after = counts(conn, caller, query.model), None
    if query.cursor is not None:
        priority, seq = query.cursor.split("_")
        after = Place(float(priority), int(seq))
    entries = first_entries(conn, waiting, query.order, after, query.limit + 1)
    items = documents(conn, entries[: query.limit])
    last = entries[len(items) - 1] if len(entries) > len(items) else None
    cursor = f"{last.priority!r}_{last.seq}" if last else None
    return {"items": items, "next": cursor, "count": sum(waiting.values())}


def counts(conn: Connection, caller: Caller | None, model: str | None = None) -> dict[str, int]:
    """How many cases wait, for `model` or else for each of the caller's that has had any."""
    query = select(review_counts).order_by(review_counts.c.model)
    if model is not None:
        if caller:
            caller.require_model(model)
        find_model(conn, model)
        query = query.filter_by(model=model)
    return {name: n for name, n in conn.execute(query) if caller is None or caller.may_use(name)}


def first_entries(
    conn: Connection,
    waiting: dict[str, int],
    order: str,
    after: Place | Entry | None,
    limit: int,
    *conditions: ColumnElement[bool],
) -> list[Entry]:
    names = _SORTED_BY[order]
    columns = [review_queue.c[name] for name in names]

    def key(entry: Place | Entry) -> tuple[Any, ...]:
        return tuple(getattr(entry, name) for name in names)

    query = select(review_queue).where(*conditions).order_by(*columns).limit(limit)
    if after is not None:
        query = query.where(tuple_(*columns) > key(after))
    models = [model for model, count in waiting.items() if count]
    found = [entry for model in models for entry in conn.execute(query.filter_by(model=model))]
    return sorted(found, key=key)[:limit]


def oldest_time(conn: Connection, model: str) -> datetime | None:
    first = select(review_queue.c.seq).filter_by(model=model).order_by(review_queue.c.seq).limit(1)
    at = conn.scalar(select(records.c.at).where(records.c.seq == first.scalar_subquery()))
    return datetime.fromisoformat(at) if at else None


def documents(conn: Connection, entries: Sequence[Entry]) -> list[Document]:
    """As many of the first cases as fit a page."""
    named = select(*records.c["seq", "subject", "at"]).where(
        records.c.seq.in_([entry.seq for entry in entries])
    )
    openers = {record.seq: record for record in conn.execute(named)}
    decisions = search.records_at(conn, [openers[e.seq].subject or e.seq for e in entries])
    documents, moment = history.documents(conn, decisions), database_time(conn)
    return [
        document
        | {
            "waiting_since": lookup.time_of(openers[entry.seq]),
            "risk": 0.0 - entry.priority,
            "claim": claim_on(entry, moment),
        }
        for entry, document in zip(entries, documents, strict=False)
    ]


def claim_on(entry: Entry, moment: datetime) -> Document | None:
    if entry.claimed_by is None or entry.claimed_until <= moment:
        return None
    return {"actor": entry.claimed_by, "expires_at": entry.claimed_until.isoformat()}


def find_case(conn: Connection, caller: Caller, identifier: str) -> Case:
    return cases_of(conn, [find_decision(conn, caller, identifier)])[0]


def is_visible(caller: Caller, case: Case) -> bool:
    """The scope `review` shows the cases that are in the queue or have been, and no others."""
    return caller.has("read") or bool(queue.openers(case))


def require_visible(conn: Connection, caller: Caller, identifier: str) -> None:
    if not (caller.has("read") or is_visible(caller, find_case(conn, caller, identifier))):
        detail = "This decision has not been in the review queue, so seeing it needs 'read'."
        raise Problem(403, "missing_scope", detail)
