"""The log's page: its checkpoint, its verifications and its alarm."""

from typing import Any

from fastapi import Request, Response
from sqlalchemy import Connection

from whytree.service.auth.caller import Caller
from whytree.service.compliance import evidence
from whytree.service.console.forms import Form, filled
from whytree.service.console.gate import closed_router
from whytree.service.console.rendering import page, see_other
from whytree.service.http.authorisation import Admin, Auditor, EvidenceReader
from whytree.service.http.context import ServiceDep
from whytree.service.jobs import store as jobs
from whytree.service.log import audit_log
from whytree.service.routes.audit import acknowledge_alarm, verify_audit_log
from whytree.service.schemas.audit import Acknowledgement
from whytree.service.schemas.jobs import Job, JobQuery, JobStatus

router = closed_router("/console")

RECENT_VERIFICATIONS = 10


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
def start_verification(caller: Auditor, service: ServiceDep) -> Response:
    verify_audit_log(caller, service)
    return see_other("/console/audit")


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


def _download(text: str, name: str, media_type: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(text, headers=headers, media_type=media_type)
