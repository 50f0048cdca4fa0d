"""Moves aliases, and answers from their history. Every move is also an event on the log."""

from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Select, delete, insert, or_, select

from whytree.service.log import audit_log, search
from whytree.service.log.audit_log import Locked
from whytree.service.log.kinds import EventKind
from whytree.service.registry import approvals, rollouts, store
from whytree.service.registry.tables import alias_moves, aliases, versions
from whytree.service.schemas.common import Page, page_of
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import AliasMove, Cause


def move(
    conn: Locked,
    model: str,
    alias: str,
    version: int | None,
    cause: Cause,
    actor: str,
    reason: str | None = None,
) -> AliasMove:
    """Point an alias at a version, or remove it. No later decision uses the old target.

    Whoever moves `live`, the version must pass the gate, and any rollout ends.
    """
    if alias == store.LIVE and version is not None:
        approvals.require_cleared(conn, model, version)
        rollouts.end(conn, model, "rollback" if cause == "rollback" else "promotion", actor, reason)
    previous = store.alias_target(conn, model, alias)
    conn.execute(delete(aliases).filter_by(model=model, alias=alias))
    if version is not None:
        conn.execute(insert(aliases).values(model=model, alias=alias, version=version))
    details = {"alias": alias, "previous": previous, "cause": cause, "reason": reason}
    event = audit_log.append_event(conn, EventKind.ALIAS_MOVED, actor, details, model, version)
    row = {"model": model, "version": version, "actor": actor, "seq": event.seq, "at": event.at}
    conn.execute(insert(alias_moves), row | details)
    return AliasMove.model_validate(row | details)


def move_in_force(
    conn: Connection, model: str, alias: str, at: datetime | None = None
) -> AliasMove:
    """The move that says where the alias points now, or pointed at a past moment."""
    store.find_model(conn, model)
    query = _newest_first(model, alias)
    if at is not None:
        corrected = search.last_correction_before(conn, at)
        query = query.where((alias_moves.c.at <= at) | (alias_moves.c.seq < corrected))
    found = conn.execute(query.limit(1)).first()
    if found is None or found.version is None:
        when = f"had no alias {alias!r} at {at.isoformat()}" if at else f"has no alias {alias!r}"
        raise Problem(404, "alias_not_found", f"Model {model!r} {when}.")
    return AliasMove(**found._asdict())


def history(
    conn: Connection, model: str, alias: str, cursor: int | None, limit: int
) -> Page[AliasMove]:
    store.find_model(conn, model)
    query = _newest_first(model, alias)
    if cursor is not None:
        query = query.where(alias_moves.c.seq < cursor)
    found = [AliasMove(**row._asdict()) for row in conn.execute(query.limit(limit + 1))]
    return page_of(found, limit, lambda item: item.seq)


def version_before(conn: Connection, model: str) -> int | None:
    """Where a rollback goes, if anywhere. It undoes a promotion, so a second goes further back."""
    store.find_model(conn, model)
    trail = store.live_trail(conn, model)
    kept = set(conn.scalars(select(versions.c.version).where(versions.c.model == model)))
    earlier = [number for number in trail if number in kept and number != trail[-1]]
    return earlier[-1] if earlier else None


def rolled_back_since(conn: Connection, model: str, seq: int) -> bool:
    """Moving `live` to an older version by hand counts as a rollback too."""
    moves = alias_moves.c
    backward = or_(moves.cause == "rollback", moves.version < moves.previous)
    query = _newest_first(model, store.LIVE).where(moves.seq > seq, backward)
    return conn.execute(query.limit(1)).first() is not None


def _newest_first(model: str, alias: str) -> Select[*tuple[Any, ...]]:
    query = select(alias_moves).filter_by(model=model, alias=alias)
    return query.order_by(alias_moves.c.seq.desc())
