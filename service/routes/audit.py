"""Routes for auditors and privacy officers."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from whytree.service.compliance import clock, erasure, events, evidence, holds, retention
from whytree.service.http.authorisation import Admin, Auditor, EvidenceReader
from whytree.service.http.context import ServiceDep
from whytree.service.http.responses import JsonLines
from whytree.service.jobs.queue import NewJob
from whytree.service.log import audit_log, export
from whytree.service.log.integrity import Fault
from whytree.service.schemas.audit import (
    Acknowledgement,
    AlarmState,
    Clock,
    ClockCorrection,
    Erasure,
    ErasureRequest,
    Event,
    EventQuery,
    Evidence,
    Hold,
    HoldRequest,
    Paging,
    Receipt,
    Retention,
    SignedCheckpoint,
    VerifyRequest,
)
from whytree.service.schemas.common import ModelName, Page, page_of
from whytree.service.schemas.jobs import Job

router = APIRouter(prefix="/v1", tags=["audit"])


@router.get("/audit/head")
def get_audit_head(_caller: Auditor, service: ServiceDep) -> Receipt:
    """The last record of the log. Keep it elsewhere, as a receipt for everything so far."""
    with service.db.read() as conn:
        head = audit_log.head(conn)
    return Receipt(seq=head.seq, hash=head.hash)


@router.get("/audit/events")
def list_audit_events(
    query: Annotated[EventQuery, Query()], caller: Auditor, service: ServiceDep
) -> Page[Event]:
    """Who changed what, and the rows that were refused."""
    with service.db.read() as conn:
        return events.list_events(conn, caller, query)


@router.get("/audit/export", response_class=JsonLines)
def export_audit_log(caller: Auditor, service: ServiceDep) -> JsonLines:
    """The whole log, one record to a line, for verifying offline."""
    caller.require_all_models()
    return JsonLines(export.json_lines(service.db))


@router.post("/audit/verify", status_code=202)
def verify_audit_log(
    caller: Auditor, service: ServiceDep, request: VerifyRequest | None = None
) -> Job:
    """Start a job that checks every record, the checkpoints, the tables, and any receipts."""
    caller.require_all_models()
    wanted = (request or VerifyRequest()).model_dump()
    try:
        service.signer.sign()
    except Fault as fault:  # the worker may not have this server's checkpoint
        wanted["found"] = {"first_bad_seq": fault.seq, "reason": fault.reason}
    return service.queue.submit(NewJob("verify", wanted, caller.name))


@router.get("/audit/checkpoint")
def get_audit_checkpoint(_caller: Auditor, service: ServiceDep) -> SignedCheckpoint:
    """A signed checkpoint of the head as it is now. 409 if the log does not continue the last."""
    return service.signer.describe(service.signer.vouch())


@router.get("/audit/alarm")
def get_audit_alarm(caller: Auditor, service: ServiceDep) -> AlarmState:
    """The failed checks of the log that nobody has acknowledged."""
    caller.require_all_models()
    return service.signer.alarm_state()


@router.post("/audit/acknowledgements", status_code=201)
def acknowledge_alarm(
    request: Acknowledgement, caller: Admin, service: ServiceDep
) -> SignedCheckpoint:
    """Accept the log as it is now, as after a restore or a failover. That stays on record."""
    caller.require_all_models()
    return service.signer.describe(service.signer.acknowledge(request, caller.name))


@router.get("/decisions/{decision_id}/evidence")
def get_evidence(
    decision_id: str,
    caller: EvidenceReader,
    service: ServiceDep,
    response: Response,
) -> Evidence:
    """One file that proves a decision offline: its records, its model and a signed checkpoint."""
    found = evidence.gather(service.db, service.signer, caller, decision_id)
    response.headers["Content-Disposition"] = f'attachment; filename="{found.decision_id}.json"'
    return found


@router.get("/audit/clock")
def get_audit_clock(_caller: Auditor, service: ServiceDep) -> Clock:
    """The log's time beside the clocks. If it is ahead, new records bear it too."""
    with service.db.read() as conn:
        return clock.read(conn)


@router.post("/audit/clock")
def correct_audit_clock(request: ClockCorrection, caller: Admin, service: ServiceDep) -> Clock:
    """Take the log's time back to this server's clock, with an event that says so."""
    caller.require_all_models()
    return clock.correct(service.db, request, caller.name)


@router.post("/erasures")
def erase_decisions(request: ErasureRequest, caller: Admin, service: ServiceDep) -> Erasure:
    """Destroy the rows, answers and overrides of a reference or a decision. It cannot be undone."""
    return erasure.erase(service.db, caller, request)


@router.post("/holds", status_code=201)
def place_hold(request: HoldRequest, caller: Admin, service: ServiceDep) -> Hold:
    """Keep a reference, a decision or a whole model's decisions from erasure and retention."""
    return holds.place(service.db, caller, request)


@router.get("/holds")
def list_holds(
    query: Annotated[Paging, Query()], caller: Auditor, service: ServiceDep
) -> Page[Hold]:
    """The holds in force."""
    with service.db.read() as conn:
        found = holds.in_force(conn, caller, query.cursor or 0)
    return page_of(found, query.limit, lambda hold: hold.audit.seq)


@router.delete("/holds/{hold_id}", status_code=204)
def release_hold(hold_id: str, caller: Admin, service: ServiceDep) -> None:
    """Lift a hold. What it kept past the retention period goes at the next sweep."""
    holds.release(service.db, caller, hold_id)


@router.get("/models/{model}/retention")
def get_retention(model: ModelName, _caller: Auditor, service: ServiceDep) -> Retention:
    """How long the model's decisions are kept."""
    with service.db.read() as conn:
        return Retention(days=retention.period(conn, model))


@router.put("/models/{model}/retention")
def set_retention(
    model: ModelName, request: Retention, caller: Admin, service: ServiceDep
) -> Retention:
    """Erase the model's decisions, past and future, once they are older than `days`."""
    retention.set_period(service.db, model, request.days, caller.name)
    return request
