"""Refuses an act on a stale view of a model.

A value such as the live version can leave and come back. The seq of the last change cannot.
"""

import orjson
from sqlalchemy import Connection

from whytree.service.log import lookup
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.log.tables import records
from whytree.service.registry import store
from whytree.service.schemas.common import Page, page_of
from whytree.service.schemas.release import ChangeSince, stale_view

MOST_LISTED = 20

# The events that change what an act on a model would do, each in words.
_WORDS = {
    EventKind.ALIAS_MOVED: "moved {alias!r} to version {version}",
    EventKind.APPROVAL_LIFTED: "lifted the requirement of approval",
    EventKind.APPROVAL_REQUIRED: "required approval",
    EventKind.MODEL_RESUMED: "resumed the model",
    EventKind.MODEL_SUSPENDED: "suspended the model",
    EventKind.ROLLOUT_ENDED: "ended the rollout of version {version}",
    EventKind.ROLLOUT_SET: "gave version {version} {percent:g}% of live traffic",
    EventKind.VERSION_DELETED: "deleted version {version}",
}


def last(conn: Connection, model: str) -> int:
    event = lookup.last_event(conn, model, *_WORDS)
    return event.seq if event else 0


def require_none_since(conn: Connection, model: str, seen: int | None) -> None:
    """Only that the model exists, if the caller named no change."""
    store.find_model(conn, model)
    if seen is not None and seen != (latest := last(conn, model)):
        raise stale_view(f"Model {model!r}", latest, since(conn, model, seen))


def since(conn: Connection, model: str, seq: int) -> list[ChangeSince]:
    """The latest of the changes after that seq, oldest first."""
    queries = (lookup.events_of(model, kind).limit(MOST_LISTED) for kind in _WORDS)
    events = [event for query in queries for event in conn.execute(query) if event.seq > seq]
    return [_described(event) for event in sorted(events, key=lambda e: e.seq)[-MOST_LISTED:]]


def history(conn: Connection, model: str, before: int | None, limit: int) -> Page[ChangeSince]:
    """Newest first."""
    queries = [lookup.events_of(model, kind).limit(limit + 1) for kind in _WORDS]
    if before is not None:
        queries = [query.where(records.c.seq < before) for query in queries]
    events = sorted((e for query in queries for e in conn.execute(query)), key=lambda e: -e.seq)
    return page_of(list(map(_described, events[: limit + 1])), limit, lambda change: change.seq)


def _described(event: Record) -> ChangeSince:
    details, words = orjson.loads(event.details), _WORDS[event.kind]
    if event.kind == EventKind.ALIAS_MOVED and event.version is None:
        words = "removed the alias {alias!r}"
    elif event.kind == EventKind.ALIAS_MOVED and details["cause"] == "rollback":
        words = "rolled back to version {version}"
    elif event.kind == EventKind.ALIAS_MOVED and details["cause"] == "first_version":
        words = "started with version {version}"
    text = words.format(version=event.version, percent=100 * details.get("share", 0), **details)
    return ChangeSince(**event._asdict(), text=text, reason=details.get("reason"))
