"""Notices when the log's time is ahead of the clock, and takes it back on an operator's word.

A record is never stamped earlier than the one before, so one wrong clock stamps all later records.
"""

from datetime import datetime, timedelta

from sqlalchemy import Connection, update

from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.jobs.leases import database_time
from whytree.service.log import audit_log, chain, search
from whytree.service.log.kinds import EventKind
from whytree.service.log.tables import chain_head
from whytree.service.schemas.audit import Clock, ClockCorrection
from whytree.service.schemas.problem import Problem
from whytree.service.training import schedules

TOLERANCE = timedelta(seconds=60)  # for the skew between machines


def read(conn: Connection) -> Clock:
    """Against the database's clock too, so that it shows on the server whose clock is ahead."""
    log_time = datetime.fromisoformat(audit_log.head(conn).at)
    server, database = now(), database_time(conn)
    lead = max(log_time - min(server, database), timedelta())
    return Clock(
        log_time=log_time,
        server_time=server,
        database_time=database,
        seconds_ahead=lead.total_seconds(),
        is_ahead=lead > TOLERANCE,
    )


def correct(db: Database, request: ClockCorrection, actor: str) -> Clock:
    """Append the one kind of record that may be earlier than the record before it."""
    with audit_log.change(db) as conn:
        head = audit_log.head(conn)
        clock = read(conn)
        _require_correctable(clock, request)
        too_late = search.span_of(conn, search.Criteria({}, since=clock.server_time))
        details = {"previous": head.at, "first_seq": too_late.start, "reason": request.reason}
        conn.execute(update(chain_head).values(at=chain.timestamp(clock.server_time)))
        audit_log.append_event(conn, EventKind.CLOCK_CORRECTED, actor, details)
        schedules.bring_forward(conn)
        return read(conn)


def _require_correctable(clock: Clock, request: ClockCorrection) -> None:
    log_time, server = chain.timestamp(clock.log_time), chain.timestamp(clock.server_time)
    if abs(clock.server_time - clock.database_time) > TOLERANCE:
        detail = (
            f"This server's clock says {server}, and the database's says "
            f"{chain.timestamp(clock.database_time)}. Set the wrong one right first."
        )
        raise Problem(409, "clocks_disagree", detail)
    if not clock.is_ahead:
        detail = f"The log's time, {log_time}, is not ahead of the clock. It needs no correction."
        raise Problem(409, "clock_not_ahead", detail)
    if request.log_time != clock.log_time:
        detail = (
            f"The log's time is {log_time}, not {chain.timestamp(request.log_time)}. If it keeps "
            "moving, a server or a worker still has the wrong clock. Set that right first."
        )
        raise Problem(409, "log_time_changed", detail)
