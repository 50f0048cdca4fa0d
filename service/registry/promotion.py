"""The acts that change which version answers: promotion, rollback and suspension."""

from sqlalchemy import Connection, update

from whytree.core.data.schema import Schema
from whytree.service.infra.database import Database
from whytree.service.log import audit_log
from whytree.service.log.kinds import EventKind
from whytree.service.registry import aliases, listing, store
from whytree.service.registry.catalog import Catalog
from whytree.service.registry.inputs import new_inputs
from whytree.service.registry.store import LIVE
from whytree.service.registry.tables import models
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import AliasChange, AliasMove, AliasSet, Explanation, Rollback


def set_alias(
    db: Database, catalog: Catalog, model: str, alias: str, change: AliasChange, actor: str
) -> AliasSet:
    with db.read() as conn:  # opening a large model is slow, so not under the lock
        target = catalog.open(conn, model, change.version)
        warnings = listing.describe_version(conn, model, target.version).warnings
    with audit_log.change(db) as conn:
        store.find_version(conn, model, target.version)
        _require_expected(conn, model, alias, change)
        if store.alias_target(conn, model, alias) == target.version:
            return AliasSet(**dict(aliases.move_in_force(conn, model, alias)), warnings=warnings)
        if alias == LIVE and not change.accept_new_inputs:
            require_known_inputs(conn, model, target.model.schema)
        move = aliases.move(conn, model, alias, target.version, "request", actor, change.reason)
        return AliasSet(**dict(move), warnings=warnings)


def remove_alias(db: Database, model: str, alias: str, actor: str) -> None:
    with audit_log.change(db) as conn:
        store.find_version(conn, model, alias)
        if alias == LIVE:
            detail = "A model always has a live version. To stop its decisions, suspend it."
            raise Problem(409, "alias_required", detail)
        aliases.move(conn, model, alias, None, "request", actor)


def roll_back(
    db: Database, catalog: Catalog, model: str, request: Rollback, actor: str
) -> AliasMove:
    while True:
        with db.read() as conn:  # opening a large model is slow, so not under the lock
            _require_expected(conn, model, LIVE, request)
            target = catalog.open(conn, model, aliases.version_before(conn, model))
        with audit_log.change(db) as conn:
            _require_expected(conn, model, LIVE, request)
            if aliases.version_before(conn, model) != target.version:
                continue
            if not request.accept_new_inputs:
                require_known_inputs(conn, model, target.model.schema)
            number, reason = target.version, request.reason
            return aliases.move(conn, model, LIVE, number, "rollback", actor, reason)


def set_suspended(
    db: Database, model: str, suspended: bool, request: Explanation, actor: str
) -> None:
    with audit_log.change(db) as conn:
        if store.find_model(conn, model).suspended == suspended:
            return
        values = {
            "suspended": suspended,
            "suspension_reason": request.reason if suspended else None,
        }
        conn.execute(update(models).where(models.c.name == model).values(values))
        kind = EventKind.MODEL_SUSPENDED if suspended else EventKind.MODEL_RESUMED
        audit_log.append_event(conn, kind, actor, request.model_dump(), model)


def require_alias_at(conn: Connection, model: str, alias: str, expected: int | None) -> None:
    current = store.alias_target(conn, model, alias)
    if current != expected:
        now, then = (f"at version {at}" if at else "unset" for at in (current, expected))
        detail = f"The alias {alias!r} is {now}, and was expected to be {then}. It was not moved."
        raise Problem(409, "alias_moved", detail, current=current)


def require_known_inputs(conn: Connection, model: str, schema: Schema) -> None:
    if needed := new_inputs(conn, model, schema):
        detail = (
            f"This version needs inputs that callers do not send today, or send as another type: "
            f"{', '.join(map(repr, needed[:20]))}. Update the callers first, or promote it with "
            "accept_new_inputs: true."
        )
        raise Problem(409, "new_inputs", detail, inputs=needed)


def _require_expected(conn: Connection, model: str, alias: str, request: Rollback) -> None:
    store.find_model(conn, model)
    if "expected" in request.model_fields_set:
        require_alias_at(conn, model, alias, request.expected)
