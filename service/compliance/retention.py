"""Erases a model's decisions once they are older than its retention period."""

import logging
from collections.abc import Sequence
from datetime import timedelta
from itertools import takewhile

from sqlalchemy import Connection, delete, insert, select, update

from whytree.service.auth.keys import SYSTEM
from whytree.service.compliance import erasure
from whytree.service.compliance.holds import Holds
from whytree.service.compliance.tables import retention_periods
from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.log import audit_log, chain, search
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.registry.store import find_model

logger = logging.getLogger("whytree.audit")


def period(conn: Connection, model: str) -> int | None:
    find_model(conn, model)
    query = select(retention_periods.c.days).where(retention_periods.c.model == model)
    days: int | None = conn.scalar(query)
    return days


def set_period(db: Database, model: str, days: int | None, actor: str) -> None:
    with audit_log.change(db) as conn:
        details = {"days": days, "previous": period(conn, model)}
        conn.execute(delete(retention_periods).where(retention_periods.c.model == model))
        if days is not None:
            conn.execute(insert(retention_periods).values(model=model, days=days, swept_to=0))
        audit_log.append_event(conn, EventKind.RETENTION_SET, actor, details, model)


def sweep(db: Database) -> int:
    """Erase whatever is due and not held. Returns the number of records erased."""
    with db.read() as conn:
        models = conn.scalars(select(retention_periods.c.model)).all()
    count = sum(_sweep_model(db, model) for model in models)
    if models and not db.purge_files():
        logger.warning("A long read keeps expired bytes on disk until the next sweep.")
    return count


def _sweep_model(db: Database, model: str) -> int:
    count = 0
    while True:
        with audit_log.paced(db), audit_log.change(db) as conn:
            days, due = _due(conn, model)
            if not due:
                return count
            holds = Holds(conn)
            expired = [record for record in due if _is_erasable(record, holds)]
            if expired:
                details = {"by": "retention", "days": days}
                count += len(erasure.blank(conn, expired, SYSTEM, model, details)[0])
            mine = update(retention_periods).where(retention_periods.c.model == model)
            conn.execute(mine.values(swept_to=due[-1].seq))


def _due(conn: Connection, model: str) -> tuple[int, Sequence[Record]]:
    """The period, and the next records that are past it."""
    query = select(retention_periods).where(retention_periods.c.model == model)
    setting = conn.execute(query).first()
    if setting is None:
        return 0, []
    moment = now() - timedelta(days=setting.days)
    cutoff, corrected = chain.timestamp(moment), search.last_correction_before(conn, moment)
    of_model = search.Criteria({"model": model})
    oldest = search.page(conn, of_model, setting.swept_to, erasure.RECORDS_PER_STEP)
    due = takewhile(lambda record: record.at < cutoff or record.seq < corrected, oldest)
    return setting.days, list(due)


def _is_erasable(record: Record, holds: Holds) -> bool:
    is_a_row = record.kind in (chain.DECISION, chain.REFUSAL)
    return is_a_row and record.salt is not None and not holds.covering(record)
