"""A claim keeps other reviewers off a case until it expires. It decides nothing, so is not logged.

Claims are taken under the log's lock, as overrides are, and timed by the database's clock.
"""

from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, or_, select, update

from whytree.service.auth.caller import Caller
from whytree.service.decisions import queue
from whytree.service.decisions.history import Document
from whytree.service.infra.database import Database
from whytree.service.jobs.leases import database_time
from whytree.service.log import audit_log
from whytree.service.log.audit_log import Locked
from whytree.service.log.cases import Case
from whytree.service.log.tables import review_queue
from whytree.service.review import worklist
from whytree.service.review.worklist import Entry, find_case
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.reviews import NextCaseRequest


def claim(db: Database, caller: Caller, identifier: str, seconds: int) -> Document:
    """Claiming a case again renews the claim."""
    with audit_log.change(db) as conn:
        case = find_case(conn, caller, identifier)
        if (entry := require_free(conn, case, caller.name)) is None:
            by = f": {case.latest.actor} has overridden it" if case.overrides else ""
            detail = f"This decision is not in the review queue{by}. Take the next case."
            raise Problem(409, "not_waiting", detail)
        return _take(conn, entry, caller.name, seconds)


def claim_next(db: Database, caller: Caller, request: NextCaseRequest) -> Document | None:
    """The first case that nobody else holds. So a retry gets the same one."""
    with audit_log.change(db) as conn:
        passed = entry_of(conn, find_case(conn, caller, request.after)) if request.after else None
        if passed and passed.claimed_by == caller.name:
            _update(conn, passed, claimed_by=None, claimed_until=None)
        holder, until = review_queue.c["claimed_by", "claimed_until"]
        is_free = or_(holder.is_(None), holder == caller.name, until <= database_time(conn))
        waiting = worklist.counts(conn, caller, request.model)
        found = worklist.first_entries(conn, waiting, request.order, passed, 1, is_free)
        return _take(conn, found[0], caller.name, request.seconds) if found else None


def release(db: Database, caller: Caller, identifier: str) -> None:
    """An admin may release anybody's claim."""
    with audit_log.change(db) as conn:
        case = find_case(conn, caller, identifier)
        if not caller.has("admin"):
            require_free(conn, case, caller.name)
        if entry := entry_of(conn, case):
            _update(conn, entry, claimed_by=None, claimed_until=None)


def require_free(conn: Connection, case: Case, actor: str) -> Entry | None:
    """The case's row in the queue, if it has one. It is refused if another holds it."""
    entry = entry_of(conn, case)
    held = worklist.claim_on(entry, database_time(conn)) if entry else None
    if entry and held and entry.claimed_by != actor:
        detail = (
            f"{entry.claimed_by} has claimed this case until "
            f"{entry.claimed_until:%Y-%m-%d %H:%M:%S} UTC. Take the next case, or have them or an "
            "admin release it."
        )
        raise Problem(409, "case_claimed", detail, claim=held)
    return entry


def as_waiting(conn: Connection, caller: Caller, identifier: str) -> Document | None:
    """The case as the queue shows it, if it is there."""
    entry = entry_of(conn, find_case(conn, caller, identifier))
    return worklist.documents(conn, [entry])[0] if entry else None


def entry_of(conn: Connection, case: Case) -> Entry | None:
    if (opener := queue.opener(case)) is None:
        return None
    return conn.execute(select(review_queue).filter_by(model=opener.model, seq=opener.seq)).first()


def _take(conn: Locked, entry: Entry, actor: str, seconds: int) -> Document:
    until = database_time(conn) + timedelta(seconds=seconds)
    claimed = _update(conn, entry, claimed_by=actor, claimed_until=until)
    return worklist.documents(conn, [claimed])[0]


def _update(conn: Locked, entry: Entry, **values: Any) -> Entry:
    key = {"model": entry.model, "seq": entry.seq}
    conn.execute(update(review_queue).filter_by(**key).values(values))
    return conn.execute(select(review_queue).filter_by(**key)).one()
