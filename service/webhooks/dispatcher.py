"""The workers' part: claiming the deliveries that are due, and recording how each attempt went.

A claim puts the next attempt off for longer than an attempt can take. If the worker dies, the
delivery falls due again, so each event arrives at least once.
"""

import logging
import threading
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import orjson
from sqlalchemy import Connection, Row, Select, delete, select, update

from whytree.service.infra.database import Database
from whytree.service.infra.errors import DATABASE_FAILURES
from whytree.service.jobs.leases import database_time
from whytree.service.log.tables import records
from whytree.service.signing.signer import Signer
from whytree.service.webhooks import sender
from whytree.service.webhooks.feed import announce, feed
from whytree.service.webhooks.store import digest_of
from whytree.service.webhooks.tables import deliveries, webhooks

logger = logging.getLogger(__name__)

AT_ONCE = 16
CLAIM = timedelta(seconds=sender.TIMEOUT_SECONDS + 2)
LONGEST_PAUSE = timedelta(hours=6)
MOST_ATTEMPTS = 27  # with pauses that double from a second, they span about three days


class Dispatcher:
    """Each webhook has a thread of its own, so a slow receiver holds up no other."""

    def __init__(self, db: Database, signer: Signer) -> None:
        self._db = db
        self._signer = signer
        self._threads: dict[str, threading.Thread] = {}

    def poll(self) -> None:
        self._threads = {key: each for key, each in self._threads.items() if each.is_alive()}
        with self._db.read() as conn:
            idle = set(conn.scalars(select(webhooks.c.id))) - self._threads.keys()
        for each in idle:
            self._threads[each] = threading.Thread(target=self._serve, args=(each,), daemon=True)
            self._threads[each].start()

    def _serve(self, webhook_id: str) -> None:
        try:
            if checkpoint := self._signer.latest:
                announce(self._db, webhook_id, checkpoint)
            catch_up(self._db, webhook_id)
        except DATABASE_FAILURES:
            logger.debug("Webhook %s will wait for the database.", webhook_id)
        except Exception:
            logger.exception("Webhook %s failed, and will be tried again.", webhook_id)


def catch_up(db: Database, webhook_id: str) -> None:
    """Deliver until nothing is due, or the receiver accepts nothing."""
    while feed(db, webhook_id) | _deliver(db, webhook_id):
        pass


def _deliver(db: Database, webhook_id: str) -> bool:
    with db.read() as conn:
        if not conn.scalar(_due(conn, webhook_id).limit(1)):
            return False
        hook = conn.execute(select(webhooks).filter_by(id=webhook_id)).one()
        details = conn.scalar(select(records.c.details).filter_by(seq=hook.seq))
        recorded = orjson.loads(details or "{}").get("digest")
    claimed = _claim(db, webhook_id)
    errors: Mapping[str, str | None]
    if recorded == digest_of(hook.url, hook.events, hook.secret):
        errors = sender.send(hook.url, hook.secret, {row.id: row.message for row in claimed})
    else:
        refusal = "Nothing was sent: this webhook is not as the audit log recorded it."
        errors = {row.id: refusal for row in claimed}
    accepted = [key for key, error in errors.items() if error is None]
    with db.write() as conn:
        moment = database_time(conn)
        if accepted:  # first, since deleting a webhook locks its row before its deliveries
            counts = {"delivered": webhooks.c.delivered + len(accepted)}
            conn.execute(
                update(webhooks).filter_by(id=webhook_id).values(last_delivered_at=moment, **counts)
            )
            own = delete(deliveries).filter_by(webhook_id=webhook_id)
            conn.execute(own.where(deliveries.c.id.in_(accepted)))
        for row in claimed:
            if error := errors[row.id]:
                pause = min(timedelta(seconds=2**row.attempts), LONGEST_PAUSE)
                later = moment + pause if row.attempts + 1 < MOST_ATTEMPTS else None
                failed = update(deliveries).filter_by(webhook_id=webhook_id, id=row.id)
                conn.execute(
                    failed.values(attempts=row.attempts + 1, error=error, next_attempt_at=later)
                )
    return bool(accepted)


def _due(conn: Connection, webhook_id: str) -> Select[*tuple[Any, ...]]:
    due = select(*deliveries.c["id", "message", "attempts"]).filter_by(webhook_id=webhook_id)
    due = due.where(deliveries.c.next_attempt_at <= database_time(conn))
    return due.order_by(deliveries.c.next_attempt_at, deliveries.c.id)


def _claim(db: Database, webhook_id: str) -> list[Row[*tuple[Any, ...]]]:
    with db.write() as conn:
        due = _due(conn, webhook_id).limit(AT_ONCE).with_for_update(skip_locked=True)
        claimed = list(conn.execute(due))
        own = update(deliveries).filter_by(webhook_id=webhook_id)
        own = own.where(deliveries.c.id.in_([row.id for row in claimed]))
        conn.execute(own.values(next_attempt_at=database_time(conn) + CLAIM))
    return claimed
