"""A second person's approval, and the gate that a version passes to take live traffic.

The requirement and the approvals are read from the log. With no table of their own, they cannot
be changed without a trace.
"""

import unicodedata

import orjson
from sqlalchemy import Connection

from whytree.service.auth.caller import Caller
from whytree.service.auth.keys import SCHEDULE
from whytree.service.infra.database import Database
from whytree.service.jobs.store import find_job
from whytree.service.log import audit_log, lookup
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.registry import changes, store
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.release import Approval, ApprovalRequirement


def require_cleared(conn: Connection, model: str, version: int) -> None:
    """The gate. Every move of `live` and every rollout calls it, under the log's lock."""
    if needs_approval(conn, model, version):
        detail = (
            f"Model {model!r} requires a second person's approval before a version takes live "
            f"traffic, and version {version} has none. Someone other than its author gives it: "
            f"POST /v1/models/{model}/versions/{version}/approvals."
        )
        raise Problem(409, "approval_required", detail, version=version)


def needs_approval(conn: Connection, model: str, version: int) -> bool:
    return is_required(conn, model) and not _is_vouched_for(conn, model, version)


def is_required(conn: Connection, model: str) -> bool:
    last = lookup.last_event(conn, model, EventKind.APPROVAL_REQUIRED, EventKind.APPROVAL_LIFTED)
    return last is not None and last.kind == EventKind.APPROVAL_REQUIRED


def set_required(db: Database, caller: Caller, model: str, request: ApprovalRequirement) -> None:
    if not request.required:
        caller.require("admin")
    with audit_log.change(db) as conn:
        changes.require_none_since(conn, model, request.last_change)
        if is_required(conn, model) != request.required:
            kind = EventKind.APPROVAL_REQUIRED if request.required else EventKind.APPROVAL_LIFTED
            audit_log.append_event(conn, kind, caller.name, {"reason": request.reason}, model)


def approve(db: Database, model: str, ref: str, reason: str, actor: str) -> Approval:
    """A request that only repeats one of the version's approvals gets that one."""
    if not ref.isdigit():
        detail = (
            f"The alias {ref!r} may have moved since you looked, and an approval cannot be "
            "withdrawn. Give the number of the version that you checked."
        )
        raise Problem(422, "number_required", detail)
    with audit_log.change(db) as conn:
        version = store.find_version(conn, model, ref)
        authors = authors_of(conn, model, version.version)
        if is_among(actor, authors):
            detail = (
                f"{actor!r} had a hand in making version {version.version}, and so cannot approve "
                f"it. It takes a key with the scope 'promote' and none of these names: {authors}."
            )
            raise Problem(403, "own_version", detail, authors=authors)
        for earlier in of_model(conn, model, version.version):
            if (earlier.actor, earlier.reason) == (actor, reason):
                return earlier
        details = {"hash": version.hash, "authors": authors, "reason": reason}
        event = audit_log.append_event(
            conn, EventKind.VERSION_APPROVED, actor, details, model, version.version
        )
        return _approval(lookup.at_seq(conn, event.seq))


def of_model(conn: Connection, model: str, version: int | None = None) -> list[Approval]:
    """Oldest first."""
    found = conn.execute(lookup.events_of(model, EventKind.VERSION_APPROVED, version=version))
    return [_approval(event) for event in found][::-1]


def authors_of(conn: Connection, model: str, version: int) -> list[str]:
    """Who made it, and who saved the schedule that did.

    A version that was derived without training holds its parent's work. So the parent's authors
    count too, unless that work was approved or has been live. The log still has a deleted parent.
    """
    authors = []
    while True:
        event = conn.execute(
            lookup.events_of(model, EventKind.VERSION_CREATED, version=version)
        ).one()
        lineage = orjson.loads(event.details)
        authors.append(event.actor)
        if event.actor.startswith(SCHEDULE):
            saved = find_job(conn, lineage["job_id"]).request["schedule_seq"]
            authors.append(lookup.at_seq(conn, saved).actor)
        version = lineage["parent"]
        if not version or lineage["origin"] == "training" or _is_vouched_for(conn, model, version):
            return list(dict.fromkeys(authors))


def is_among(name: str, names: list[str]) -> bool:
    """Names that differ only in case or spacing are one person's."""
    return _folded(name) in map(_folded, names)


def _folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def _is_vouched_for(conn: Connection, model: str, version: int) -> bool:
    """A version that a rollback undid does not count as having been live."""
    return bool(of_model(conn, model, version)) or version in store.live_trail(conn, model)


def _approval(event: Record) -> Approval:
    return Approval(**{**event._asdict(), **orjson.loads(event.details)})
