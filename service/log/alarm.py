"""The alarm, which stands from a failed check of the log until an operator acknowledges it.

Both are events, so every replica sees them, and neither can be removed without a trace.
"""

import logging
from typing import Any

import orjson
from sqlalchemy import Connection, Select, literal_column, select

from whytree.service.infra.database import Database
from whytree.service.log import audit_log
from whytree.service.log.integrity import Fault
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.log.tables import IS_EVENT, is_only, records
from whytree.service.schemas.audit import Alarm

logger = logging.getLogger("whytree.audit")


def _latest(kind: EventKind) -> Select[*tuple[Any, ...]]:
    query = select(records).where(literal_column(IS_EVENT), is_only(records.c.kind, kind))
    return query.order_by(records.c.kind.desc(), records.c.seq.desc()).limit(1)


_FAILURE = _latest(EventKind.VERIFICATION_FAILED)
_ACKNOWLEDGEMENT = _latest(EventKind.ALARM_ACKNOWLEDGED)


def last_acknowledgement(conn: Connection) -> int:
    """Its seq, or 0."""
    found = conn.execute(_ACKNOWLEDGEMENT).first()
    return found.seq if found else 0


def is_raised(conn: Connection) -> bool:
    failure = conn.execute(_FAILURE).first()
    return failure is not None and failure.seq > last_acknowledgement(conn)


def standing(conn: Connection, most: int = 100) -> list[Alarm]:
    """The failures since the last acknowledgement, newest first."""
    since = _FAILURE.where(records.c.seq > last_acknowledgement(conn)).limit(most)
    return list(map(_describe, conn.execute(since)))


def sound(db: Database, fault: Fault, actor: str, acknowledged: int | None = None) -> None:
    """Record a failure, unless the same one stands.

    `acknowledged` is the last acknowledgement that the check saw. A later one has settled it.
    """

    def is_news(conn: Connection) -> bool:
        is_known = any(each.reason == fault.reason for each in standing(conn))
        return not is_known and acknowledged in (None, last_acknowledgement(conn))

    with db.read() as conn:
        if not is_news(conn):
            return
    logger.error("The audit log is NOT intact. %s", fault.reason)
    with audit_log.change(db) as conn:
        # Records that lie beyond the head leave no room for another.
        if is_news(conn) and audit_log.hash_at(conn, audit_log.head(conn).seq + 1) is None:
            details = {"first_bad_seq": fault.seq, "reason": fault.reason}
            audit_log.append_event(conn, EventKind.VERIFICATION_FAILED, actor, details)


def _describe(record: Record) -> Alarm:
    found = {"seq": record.seq, "actor": str(record.actor)}
    try:
        return Alarm.model_validate(found | {"at": record.at} | orjson.loads(record.details))
    except (ValueError, TypeError):
        reason = f"Record {record.seq}, which reported a failure, was altered."
        return Alarm(**found, at=None, first_bad_seq=record.seq, reason=reason)
