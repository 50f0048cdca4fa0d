"""Legal holds, and erasure."""

from typing import Any

from fastapi import Request, Response
from starlette.datastructures import FormData

from whytree.service.compliance import erasure, holds
from whytree.service.console.forms import Form, filled
from whytree.service.console.gate import closed_router
from whytree.service.console.rendering import page, see_other
from whytree.service.http.authorisation import Admin, Auditor
from whytree.service.http.context import ServiceDep
from whytree.service.schemas.audit import ErasureRequest, HoldRequest, RecordId
from whytree.service.schemas.problem import Problem

router = closed_router("/console")


@router.get("/holds")
def show_holds(
    request: Request, caller: Auditor, service: ServiceDep, decision: RecordId | None = None
) -> Response:
    with service.db.read() as conn:
        in_force = holds.in_force(conn, caller, 0)
    return page(request, "holds", holds=in_force[::-1], decision=decision)


@router.post("/holds")
def submit_hold(caller: Admin, form: Form, service: ServiceDep) -> Response:
    holds.place(service.db, caller, HoldRequest(**_subject(form), **filled(form, "reason")))
    return see_other("/console/holds")


@router.post("/holds/{hold_id}/release")
def lift_hold(caller: Admin, service: ServiceDep, hold_id: str) -> Response:
    holds.release(service.db, caller, hold_id)
    return see_other("/console/holds")


@router.get("/erasure")
def show_erasure(request: Request, _caller: Admin, decision: RecordId | None = None) -> Response:
    return page(request, "erasure", decision=decision, done=None)


@router.post("/erasure")
def submit_erasure(request: Request, caller: Admin, form: Form, service: ServiceDep) -> Response:
    wanted = ErasureRequest(**_subject(form))
    if "is_sure" not in form:
        raise Problem(422, "not_confirmed", "Tick this to go ahead.", field="is_sure")
    return page(request, "erasure", decision=None, done=erasure.erase(service.db, caller, wanted))


def _subject(form: FormData) -> dict[str, Any]:
    """One field says what kind of thing is meant, and another names it."""
    return {str(form.get("covers")): str(form.get("name", "")).strip()}
