"""Erases a model's decisions once they are older than its retention period."""

import logging
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import takewhile

from sqlalchemy import Connection, delete, insert, select, update

from whytree.service.auth.keys import SYSTEM
from whytree.service.compliance import erasure
from whytree.service.compliance.confirmation import Confirmation
from whytree.service.compliance.holds import Holds
from whytree.service.compliance.tables import retention_periods
from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.log import alarm, audit_log, chain, search
from whytree.service.log.integrity import Fault
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.log.tables import is_only, records
from whytree.service.registry.store import find_model
from whytree.service.signing.signer import Signer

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


def sweep(db: Database, signer: Signer, confirmation: Confirmation) -> int:
    """Erase whatever is due and not held. Returns the number of records erased.

    Nothing is erased while the alarm stands: a restored log may lack a hold.
    """
    with db.read() as conn:
        models = conn.scalars(select(retention_periods.c.model)).all()
        due = [model for model in models if _due(conn, model)[1]]
        acknowledged = alarm.last_acknowledgement(conn)
    count = 0
    try:
        for model in due:
            signer.sign()
            confirmation.catch_up(db)
            count += _sweep_model(db, model, confirmation)
    except Fault as fault:
        alarm.sound(db, fault, SYSTEM, acknowledged)
    if models and not db.purge_files():
        logger.warning("A long read keeps expired bytes on disk until the next sweep.")
    return count


def _sweep_model(db: Database, model: str, confirmation: Confirmation) -> int:
    count = 0
    while True:
        with audit_log.paced(db), audit_log.change(db) as conn:
            days, due = _due(conn, model)
            if not due or alarm.is_raised(conn):
                return count
            holds = Holds(conn)
            confirmation.confirm(conn, model, days, holds, due)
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


def faults(conn: Connection) -> Iterator[Fault]:
    """For verification: a sweep that is moved on by hand would keep records for ever."""
    holds = Holds(conn)
    for setting in conn.execute(select(retention_periods)).all():
        outline = select(*records.c["seq", "kind", "model", "reference_key", "salt"])
        swept = is_only(records.c.model, setting.model) & (records.c.seq <= setting.swept_to)
        unerased = outline.where(swept, records.c.salt.is_not(None)).execution_options(
            yield_per=1000
        )
        with conn.execute(unerased) as found:
            passed_over = next((each for each in found if _is_erasable(each, holds)), None)
        if passed_over or setting.swept_to > audit_log.head(conn).seq:
            reason = f"The retention period {setting.model} was altered in the database: swept_to."
            yield Fault(passed_over.seq if passed_over else audit_log.head(conn).seq, reason)


def _is_erasable(record: Record, holds: Holds) -> bool:
    is_a_row = record.kind in (chain.DECISION, chain.REFUSAL)
    return is_a_row and record.salt is not None and not holds.covering(record)
