"""The log's page: its checkpoint, its verifications and its alarm."""

from typing import Annotated, Any

from fastapi import Path, Request, Response
from sqlalchemy import Connection, select

from whytree.service.auth.caller import Caller
from whytree.service.compliance import evidence
from whytree.service.console.forms import Form, filled
from whytree.service.console.gate import closed_router, report_altered
from whytree.service.console.rendering import page, see_other
from whytree.service.http.authorisation import Admin, Auditor, EvidenceReader
from whytree.service.http.context import ServiceDep
from whytree.service.jobs import store as jobs
from whytree.service.log import audit_log, chain, integrity, lookup
from whytree.service.log.tables import records
from whytree.service.routes.audit import acknowledge_alarm, verify_audit_log
from whytree.service.schemas.audit import LARGEST_SEQ, Acknowledgement, Receipt, VerifyRequest
from whytree.service.schemas.jobs import Job, JobQuery, JobStatus
from whytree.service.schemas.problem import Problem

router = closed_router("/console")

RECENT_VERIFICATIONS = 10
Seq = Annotated[int, Path(ge=0, le=LARGEST_SEQ)]


@router.get("/audit")
def show_audit(request: Request, caller: Auditor, service: ServiceDep) -> Response:
    signer = service.signer
    state = signer.alarm_state()
    request.state.alarm = state.raised
    data: dict[str, Any] = {
        "state": state if caller.models is None else None,
        "signed": signer.latest and signer.describe(signer.latest),
    }
    with service.db.read() as conn:
        checks = verifications(conn, caller)
        return page(request, "audit", head=audit_log.head(conn), checks=checks, **data)


@router.post("/audit")
def start_verification(caller: Auditor, form: Form, service: ServiceDep) -> Response:
    receipts = list(map(_receipt, str(form.get("receipts", "")).split()))
    verify_audit_log(caller, service, VerifyRequest(receipts=receipts))
    return see_other("/console/audit")


@router.get("/audit/records/{seq}")
def show_record(request: Request, caller: Auditor, service: ServiceDep, seq: Seq) -> Response:
    """It shows a record that no other page will, as it was altered. The personal part stays out."""
    caller.require_all_models()
    with integrity.read_as_is(service.db) as conn:
        found = conn.execute(select(records).filter_by(seq=seq)).all()
        is_altered = bool(integrity.altered(conn, found))
    if is_altered:
        report_altered(request, seq)
    record = found[0] if found else None
    is_decision = record and record.kind == chain.DECISION and not is_altered
    data = {"record": record, "decision": lookup.id_of(found[0]) if is_decision else None}
    return page(request, "record", seq=seq, is_altered=is_altered, **data)


@router.post("/audit/acknowledgements")
def submit_acknowledgement(caller: Admin, form: Form, service: ServiceDep) -> Response:
    seen = str(form.get("expected", ""))
    wanted = filled(form, "reason") | {"expected": int(seen) if seen.isdecimal() else None}
    acknowledge_alarm(Acknowledgement.model_validate(wanted), caller, service)
    return see_other("/console/audit")


@router.get("/audit/checkpoint")
def download_checkpoint(_caller: Auditor, service: ServiceDep) -> Response:
    signed = service.signer.vouch()
    return _download(signed.note, f"checkpoint-{signed.head.seq}.txt", "text/plain")


@router.get("/decisions/{decision_id}/evidence")
def download_evidence(caller: EvidenceReader, service: ServiceDep, decision_id: str) -> Response:
    found = evidence.gather(service.db, service.signer, caller, decision_id)
    return _download(found.model_dump_json(), f"{found.decision_id}.json", "application/json")


def verifications(conn: Connection, caller: Caller, status: JobStatus | None = None) -> list[Job]:
    """Newest first, and none for a key that may not see them."""
    wanted = JobQuery(kind="verify", status=status, limit=RECENT_VERIFICATIONS)
    return jobs.page(conn, caller, wanted).items


def _receipt(text: str) -> Receipt:
    seq, _, record_hash = text.lower().partition(":")
    try:
        return Receipt(seq=int(seq), hash=record_hash)
    except ValueError:
        detail = f"{text[:80]!r} is not a receipt, which is a number, a colon and 64 characters."
        raise Problem(422, "invalid_receipt", detail, field="receipts") from None


def _download(text: str, name: str, media_type: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(text, headers=headers, media_type=media_type)
