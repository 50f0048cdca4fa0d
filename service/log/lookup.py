"""Finds a record by its seq or a model's events by their kind, and opens a personal part."""

from datetime import datetime
from typing import Any

import orjson
from sqlalchemy import Connection, Row, Select, literal_column, select

from whytree.service.log import chain
from whytree.service.log.tables import IS_EVENT, is_only, records
from whytree.service.schemas.problem import Problem

Record = Row[*tuple[Any, ...]]

_NO_TIME = "1970-01-01T00:00:00.000000Z"


def id_of(record: Record) -> str:
    return chain.record_id(record.seq, time_of(record), str(record.hash))


def time_of(record: Record) -> str:
    """A time that was altered past reading counts as 1970, so that its record can be listed."""
    try:
        return record.at if datetime.fromisoformat(record.at).tzinfo else _NO_TIME
    except (ValueError, TypeError):
        return _NO_TIME


def receipt_of(record: Record) -> dict[str, Any]:
    return {"seq": record.seq, "hash": record.hash}


def at_seq(conn: Connection, seq: int) -> Record:
    return conn.execute(select(records).where(records.c.seq == seq)).one()


def events_of(model: str, kind: str, version: int | None = None) -> Select[*tuple[Any, ...]]:
    """Newest first. Written so that both databases' planners use the index on model and kind."""
    order = records.c["model", "kind", "seq"]
    query = select(records).where(is_only(records.c.model, model), is_only(records.c.kind, kind))
    if version is not None:
        query = query.where(records.c.version + 0 == version)
    return query.where(literal_column(IS_EVENT)).order_by(*(each.desc() for each in order))


def last_event(conn: Connection, model: str, *kinds: str) -> Record | None:
    found = [event for kind in kinds for event in conn.execute(events_of(model, kind).limit(1))]
    return max(found, key=lambda event: event.seq, default=None)


def content_of(record: Record) -> dict[str, Any]:
    """The personal part, for a use that cannot do without it."""
    if record.content is None:
        raise Problem(410, "erased", f"The decision {id_of(record)} has been erased.")
    content: dict[str, Any] = orjson.loads(record.content)
    return content
