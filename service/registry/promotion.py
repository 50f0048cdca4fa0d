"""The acts that change which version answers: promotion, rollout, rollback and suspension."""

import orjson
from sqlalchemy import Connection, update

from whytree.core.data.features import text_of
from whytree.core.data.schema import Schema
from whytree.core.model.model import Model
from whytree.service.infra.database import Database
from whytree.service.log import audit_log, lookup
from whytree.service.log.kinds import EventKind
from whytree.service.registry import aliases, changes, listing, rollouts, store
from whytree.service.registry.catalog import Catalog
from whytree.service.registry.inputs import new_inputs
from whytree.service.registry.store import LIVE
from whytree.service.registry.tables import models
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import AliasChange, AliasMove, AliasSet, Rollback
from whytree.service.schemas.release import Explanation, Rollout, RolloutRequest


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
            require_known_inputs(conn, model, target.model.inputs)
        move = aliases.move(conn, model, alias, target.version, "request", actor, change.reason)
        return AliasSet(**dict(move), warnings=warnings)


def remove_alias(db: Database, model: str, alias: str, seen: int | None, actor: str) -> None:
    with audit_log.change(db) as conn:
        changes.require_none_since(conn, model, seen)
        store.find_version(conn, model, alias)
        if alias == LIVE:
            detail = "A model always has a live version. To stop its decisions, suspend it."
            raise Problem(409, "alias_required", detail)
        aliases.move(conn, model, alias, None, "request", actor)


def roll_out(
    db: Database, catalog: Catalog, model: str, request: RolloutRequest, actor: str
) -> Rollout:
    with db.read() as conn:  # opening a large model is slow, so not under the lock
        target = catalog.open(conn, model, request.version)
    with audit_log.change(db) as conn:
        number = store.find_version(conn, model, target.version).version
        changes.require_none_since(conn, model, request.last_change)
        _require_fit_beside_live(conn, model, number, target.model)
        running = rollouts.in_force(conn, model)
        if not (request.accept_new_inputs or (running and running.version == number)):
            require_known_inputs(conn, model, target.model.inputs)
        return rollouts.set_share(conn, model, number, request.share, actor, request.reason)


def end_rollout(db: Database, model: str, request: Explanation, actor: str) -> None:
    with audit_log.change(db) as conn:
        changes.require_none_since(conn, model, request.last_change)
        rollouts.end(conn, model, "request", actor, request.reason)


def roll_back(
    db: Database, catalog: Catalog, model: str, request: Rollback, actor: str
) -> AliasMove:
    """Undo the last promotion, and end any rollout. With no promotion to undo, only the second."""
    while True:
        with db.read() as conn:  # opening a large model is slow, so not under the lock
            _require_expected(conn, model, LIVE, request)
            earlier = aliases.version_before(conn, model)
            target = None if earlier is None else catalog.open(conn, model, earlier)
        with audit_log.change(db) as conn:
            _require_expected(conn, model, LIVE, request)
            if aliases.version_before(conn, model) != earlier:
                continue
            if target is None:
                if rollouts.in_force(conn, model) is None:
                    detail = f"No version of {model!r} was live before this one."
                    raise Problem(
                        409, "nothing_to_roll_back", f"{detail} Suspend the model instead."
                    )
                rollouts.end(conn, model, "rollback", actor, request.reason)
                return aliases.move_in_force(conn, model, LIVE)
            if not request.accept_new_inputs:
                require_known_inputs(conn, model, target.model.inputs)
            number, reason = target.version, request.reason
            return aliases.move(conn, model, LIVE, number, "rollback", actor, reason)


def set_suspended(
    db: Database, model: str, suspended: bool, request: Explanation, actor: str
) -> None:
    """A further suspension is recorded too, unless it only repeats the last."""
    kind = EventKind.MODEL_SUSPENDED if suspended else EventKind.MODEL_RESUMED
    details = {"reason": request.reason}
    with audit_log.change(db) as conn:
        changes.require_none_since(conn, model, request.last_change)
        before = store.find_model(conn, model)
        if before.suspended == suspended:
            last = lookup.last_event(conn, model, EventKind.MODEL_SUSPENDED) if suspended else None
            if last is None or (last.actor, orjson.loads(last.details)) == (actor, details):
                return
        if suspended:
            rollouts.end(conn, model, "suspension", actor, request.reason)
        reason = (request.reason or before.suspension_reason) if suspended else None
        changed = update(models).values(suspended=suspended, suspension_reason=reason)
        conn.execute(changed.where(models.c.name == model))
        audit_log.append_event(conn, kind, actor, details, model)


def require_alias_at(conn: Connection, model: str, alias: str, expected: int | None) -> None:
    current = store.alias_target(conn, model, alias)
    if current != expected:
        now, then = (f"at version {at}" if at else "unset" for at in (current, expected))
        detail = f"The alias {alias!r} is {now}, and was expected to be {then}. It was not moved."
        last = next(iter(aliases.history(conn, model, alias, None, 1).items), None)
        if last:
            detail += f" It was last moved by {last.actor}, at {last.at:%Y-%m-%d %H:%M:%S} UTC."
        raise Problem(409, "alias_moved", detail, current=current)


def require_known_inputs(conn: Connection, model: str, schema: Schema) -> None:
    if needed := new_inputs(conn, model, schema):
        detail = (
            f"This version needs inputs that callers do not send today, or send as another type: "
            f"{', '.join(map(repr, needed[:20]))}. Update the callers first, or go ahead with "
            "accept_new_inputs: true."
        )
        raise Problem(409, "new_inputs", detail, inputs=needed)


def _require_expected(conn: Connection, model: str, alias: str, request: Rollback) -> None:
    changes.require_none_since(conn, model, request.last_change)
    if "expected" in request.model_fields_set:
        require_alias_at(conn, model, alias, request.expected)


def _require_fit_beside_live(conn: Connection, model: str, number: int, candidate: Model) -> None:
    """Callers cannot tell which of the two will answer, so both must answer the same question."""
    if store.find_model(conn, model).suspended:
        detail = f"Model {model!r} is suspended. Resume it before you roll out a version."
        raise Problem(409, "model_suspended", detail)
    live = store.find_version(conn, model, LIVE)
    if live.version == number:
        detail = f"Version {number} is live, and has all the traffic that no rollout takes."
        raise Problem(409, "already_live", detail)
    ours, theirs = (
        sorted(map(text_of, classes or ()))
        for classes in (candidate.classes, live.summary["classes"])
    )
    if ours != theirs:
        detail = (
            f"Version {number} predicts {ours[:20] or 'a number'}, and the live version "
            f"{theirs[:20] or 'a number'}. They cannot share traffic: promote it instead."
        )
        raise Problem(409, "other_classes", detail)
