"""Making, listing and deleting webhooks. Each change is on the log."""

import secrets
from base64 import b64encode
from fnmatch import filter as matching
from hashlib import sha256
from typing import Any

import orjson
from sqlalchemy import Connection, Row, delete, func, insert, select, update

from whytree.core.data.features import quoted
from whytree.core.data.schema import suggestion
from whytree.service.infra.database import Database
from whytree.service.infra.ids import new_id
from whytree.service.jobs.leases import database_time
from whytree.service.log import audit_log, lookup
from whytree.service.log.kinds import EventKind
from whytree.service.schemas.common import Page, page_of
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.webhooks import (
    Delivery,
    DeliveryStatus,
    IssuedWebhook,
    NewWebhook,
    Webhook,
)
from whytree.service.webhooks.addresses import RefusedError, checked_url
from whytree.service.webhooks.tables import deliveries, webhooks

MOST_WEBHOOKS = 20
SECRET_PREFIX = "whsec_"
CASE_OPENED = "review.opened"
CHECKPOINT = "audit.checkpoint"
TYPES = (*(kind.value for kind in EventKind), CASE_OPENED, CHECKPOINT)

_HAS_STATUS = {"waiting": deliveries.c.error.is_(None), "failed": deliveries.c.error.is_not(None)}


def types_in(patterns: list[str]) -> set[str]:
    return {each for pattern in patterns for each in matching(TYPES, pattern)}


def digest_of(url: str, events: list[str], secret: str) -> str:
    """What the log keeps of a webhook. The secret in it keeps a token in the URL from a guess."""
    return sha256(orjson.dumps([url, events, secret])).hexdigest()


def create(db: Database, wanted: NewWebhook, actor: str) -> IssuedWebhook:
    host, events = _checked_host(wanted), wanted.events
    secret = SECRET_PREFIX + b64encode(secrets.token_bytes(32)).decode()
    with audit_log.change(db) as conn:
        if conn.execute(select(func.count()).select_from(webhooks)).scalar_one() >= MOST_WEBHOOKS:
            detail = f"There are {MOST_WEBHOOKS} webhooks already. Delete one first."
            raise Problem(409, "too_many_webhooks", detail)
        details = {"webhook_id": (webhook_id := new_id()), "host": host, "events": events}
        details["digest"] = digest_of(wanted.url, events, secret)
        seq, _, at = audit_log.append_event(conn, EventKind.WEBHOOK_CREATED, actor, details)
        values = {"id": webhook_id, "seq": seq, "secret": secret, "fed_to": seq, "fed_at": at}
        conn.execute(insert(webhooks).values(**values, **dict(wanted), delivered=0))
        return IssuedWebhook(**dict(describe(conn, webhook_id)), secret=secret)


def _checked_host(wanted: NewWebhook) -> str:
    for pattern in wanted.events:
        if not types_in([pattern]):
            hint = suggestion(pattern, TYPES) or f" The types are {', '.join(TYPES)}."
            detail = f"No event has the type {quoted(pattern)}.{hint}"
            raise Problem(422, "unknown_event", detail, feature="events")
    try:
        return checked_url(wanted.url).netloc.decode()
    except RefusedError as error:
        detail = f"Nothing can be sent to that `url`: {error}."
        raise Problem(422, "url_not_allowed", detail, feature="url") from None


def remove(db: Database, webhook_id: str, actor: str) -> None:
    with audit_log.change(db) as conn:
        _find(conn, webhook_id)
        conn.execute(delete(webhooks).filter_by(id=webhook_id))
        audit_log.append_event(conn, EventKind.WEBHOOK_DELETED, actor, {"webhook_id": webhook_id})


def describe(conn: Connection, webhook_id: str) -> Webhook:
    row = _find(conn, webhook_id)
    created, own = lookup.at_seq(conn, row.seq), deliveries.c.webhook_id == webhook_id
    counts = {
        status: conn.scalar(select(func.count()).where(own, holds))
        for status, holds in _HAS_STATUS.items()
    }
    return Webhook(**row._asdict(), **counts, created_at=created.at, created_by=created.actor)


def every(conn: Connection) -> Page[Webhook]:
    ids = conn.scalars(select(webhooks.c.id).order_by(webhooks.c.id)).all()
    return Page(items=[describe(conn, each) for each in ids], next=None)


def undelivered(
    conn: Connection, webhook_id: str, status: DeliveryStatus | None, cursor: str | None, limit: int
) -> Page[Delivery]:
    """In the order of the log."""
    _find(conn, webhook_id)
    query = select(deliveries).filter_by(webhook_id=webhook_id).order_by(deliveries.c.id)
    if status:
        query = query.where(_HAS_STATUS[status])
    if cursor:
        query = query.where(deliveries.c.id > cursor)
    found = [
        Delivery(
            **row._asdict(),
            type=row.message["type"],
            seq=row.message["data"]["seq"],
            status="waiting" if row.error is None else "failed",
        )
        for row in conn.execute(query.limit(limit + 1))
    ]
    return page_of(found, limit, lambda delivery: delivery.id)


def retry(db: Database, webhook_id: str) -> Webhook:
    """Make every failed delivery due now, with all of its attempts ahead of it."""
    with db.write() as conn:
        failed = update(deliveries).filter_by(webhook_id=webhook_id).where(_HAS_STATUS["failed"])
        conn.execute(failed.values(attempts=0, next_attempt_at=database_time(conn)))
        return describe(conn, webhook_id)


def _find(conn: Connection, webhook_id: str) -> Row[Any]:
    if found := conn.execute(select(webhooks).filter_by(id=webhook_id)).first():
        return found
    raise Problem(404, "webhook_not_found", f"There is no webhook with the id {webhook_id!r}.")
