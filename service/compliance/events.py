"""The log's records, opened for reading."""

from typing import Any

import orjson
from sqlalchemy import Connection

from whytree.service.auth.caller import Caller
from whytree.service.log import chain, search
from whytree.service.log.lookup import Record, id_of
from whytree.service.schemas.audit import Event, EventQuery, LogFilter
from whytree.service.schemas.common import Page


def list_events(conn: Connection, caller: Caller, query: EventQuery) -> Page[Event]:
    criteria = criteria_for(caller, query, query.order == "newest", kind=query.kind)
    return search.listing(
        conn, criteria, query.cursor, query.limit, lambda _, found: list(map(_event, found))
    )


def criteria_for(
    caller: Caller, wanted: LogFilter, newest_first: bool, **columns: Any
) -> search.Criteria:
    """`wanted`, and `columns` that are not None, among the models that `caller` may see."""
    if wanted.model is not None:
        caller.require_model(wanted.model)
    columns |= {"model": wanted.model, "version": wanted.version, "actor": wanted.actor}
    columns["reference_key"] = wanted.reference and chain.reference_key(wanted.reference)
    return search.Criteria(
        equal={name: value for name, value in columns.items() if value is not None},
        events_only=columns["kind"] != chain.DECISION,
        models=caller.models,
        since=wanted.since,
        until=wanted.until,
        newest_first=newest_first,
    )


def _event(record: Record) -> Event:
    opened = {
        "id": id_of(record),
        "details": orjson.loads(record.details),
        "content": record.content and orjson.loads(record.content),
        "erased": record.erased_by is not None,
    }
    return Event.model_validate({**record._asdict(), **opened})
