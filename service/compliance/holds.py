"""Legal holds, which block erasure and retention.

A hold is a record of the log that no later record has released. With no table of its own, it
cannot be lifted without a trace.
"""

from collections.abc import Sequence

import orjson
from sqlalchemy import Connection, exists, literal_column, select, update

from whytree.service.auth.caller import Caller
from whytree.service.auth.visibility import find_decision
from whytree.service.compliance.tables import retention_periods
from whytree.service.infra.database import Database
from whytree.service.log import audit_log, lookup
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.log.tables import IS_EVENT, records
from whytree.service.registry.store import find_model
from whytree.service.schemas.audit import Hold, HoldRequest, Receipt
from whytree.service.schemas.problem import Problem


class Holds:
    """The holds in force, as of one transaction."""

    def __init__(self, conn: Connection) -> None:
        self.records = found = _in_force(conn)
        self._references = {hold.reference_key: hold for hold in found if hold.reference_key}
        self._decisions = {hold.subject: hold for hold in found if hold.subject}
        self._models = {hold.model: hold for hold in found if hold.model and not hold.subject}

    def covering(self, record: Record) -> Record | None:
        return (
            self._references.get(record.reference_key)
            or self._decisions.get(record.seq)
            or self._models.get(record.model)
        )


def place(db: Database, caller: Caller, request: HoldRequest) -> Hold:
    with audit_log.change(db) as conn:
        model, subject = request.model, None
        if request.decision_id is not None:
            decision = find_decision(conn, caller, request.decision_id, or_refusal=True)
            lookup.content_of(decision)  # it is too late to hold what has been erased
            model, subject = decision.model, decision.seq
            details = {"covers": "decision", "decision_id": lookup.id_of(decision)}
        elif model is not None:
            caller.require_model(model)
            find_model(conn, model)
            details = {"covers": "model"}
        else:
            caller.require_all_models()
            details = {"covers": "reference"}
        content = {"reference": request.reference, "reason": request.reason}
        receipt = audit_log.append_event(
            conn,
            EventKind.HOLD_PLACED,
            caller.name,
            details,
            model,
            subject=subject,
            content=content,
        )
        return _describe(lookup.at_seq(conn, receipt.seq))


def release(db: Database, caller: Caller, identifier: str) -> None:
    with audit_log.change(db) as conn:
        found = [hold for hold in _in_force(conn) if lookup.id_of(hold) == identifier]
        if not found:
            raise Problem(404, "hold_not_found", f"No hold {identifier[:80]!r} is in force.")
        (hold,) = found
        if hold.model is None:
            caller.require_all_models()
        else:
            caller.require_model(hold.model)
        details = {"hold_id": identifier}
        audit_log.append_event(
            conn, EventKind.HOLD_RELEASED, caller.name, details, hold.model, subject=hold.seq
        )
        conn.execute(update(retention_periods).values(swept_to=0))  # for what the sweep passed over


def in_force(conn: Connection, caller: Caller, after_seq: int) -> list[Hold]:
    return [
        _describe(hold)
        for hold in _in_force(conn)
        if hold.seq > after_seq and (caller.models is None or hold.model in caller.models)
    ]


def _in_force(conn: Connection) -> Sequence[Record]:
    later = records.alias("later")
    is_released = exists().where(
        later.c.subject == records.c.seq, later.c.kind == EventKind.HOLD_RELEASED
    )
    query = select(records).where(
        literal_column(IS_EVENT), records.c.kind == EventKind.HOLD_PLACED, ~is_released
    )
    return conn.execute(query.order_by(records.c.seq)).all()


def _describe(hold: Record) -> Hold:
    details, content = orjson.loads(hold.details), lookup.content_of(hold)
    return Hold(
        id=lookup.id_of(hold),
        covers=details["covers"],
        reference=content["reference"],
        decision_id=details.get("decision_id"),
        model=hold.model,
        reason=content["reason"],
        actor=hold.actor,
        created_at=hold.at,
        audit=Receipt(seq=hold.seq, hash=hold.hash),
    )
