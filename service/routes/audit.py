"""Routes for auditors and privacy officers."""

from typing import Annotated

from fastapi import APIRouter, Query

from whytree.service.compliance import clock, erasure, events, holds, retention
from whytree.service.http.authorisation import Admin, Auditor
from whytree.service.http.context import ServiceDep
from whytree.service.http.responses import JsonLines
from whytree.service.jobs.queue import NewJob
from whytree.service.log import audit_log, export
from whytree.service.schemas.audit import (
    Clock,
    ClockCorrection,
    Erasure,
    ErasureRequest,
    Event,
    EventQuery,
    Hold,
    HoldRequest,
    Paging,
    Receipt,
    Retention,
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
    """Start a job that checks every record, the stored models, and any receipts you kept."""
    caller.require_all_models()
    wanted = (request or VerifyRequest()).model_dump()
    return service.queue.submit(NewJob("verify", wanted, caller.name))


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
