"""The log's records, opened for reading."""

from dataclasses import replace

import orjson
from sqlalchemy import Connection

from whytree.service.auth.caller import Caller
from whytree.service.auth.visibility import criteria_for
from whytree.service.log import search
from whytree.service.log.lookup import Record, id_of
from whytree.service.schemas.audit import Event, EventQuery
from whytree.service.schemas.common import Page


def list_events(conn: Connection, caller: Caller, query: EventQuery) -> Page[Event]:
    criteria = criteria_for(caller, query, query.order == "newest", kind=query.kind)
    if query.reference is not None:  # a case's whole history, its decisions included
        equal = dict(criteria.equal)
        key = equal.pop("reference_key")
        criteria = replace(criteria, equal=equal, history_of=key, events_only=False)
    return search.listing(
        conn, criteria, query.cursor, query.limit, lambda _, found: list(map(_event, found))
    )


def _event(record: Record) -> Event:
    opened = {
        "id": id_of(record),
        "details": orjson.loads(record.details),
        "content": record.content and orjson.loads(record.content),
        "erased": record.erased_by is not None,
    }
    return Event.model_validate({**record._asdict(), **opened})
