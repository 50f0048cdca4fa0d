"""Decisions on record: search, and one decision's page."""

from typing import Any

from fastapi import Request, Response

from whytree.core.data.features import text_of
from whytree.service.console.drawing import illustrated
from whytree.service.console.forms import WINDOW, Form, filled
from whytree.service.console.gate import closed_router
from whytree.service.console.pages.audit import verifications
from whytree.service.console.pages.reviews import QUEUE_FIELDS
from whytree.service.console.rendering import link, page, see_other
from whytree.service.console.viewing import open_view
from whytree.service.decisions import history, whatif
from whytree.service.http.authorisation import CaseReader, Reader, Reviewer
from whytree.service.http.context import ServiceDep
from whytree.service.review import claims, overrides, worklist
from whytree.service.schemas.decisions import DecisionQuery, OverrideRequest

router = closed_router("/console")

DECISIONS_PER_PAGE = 50


@router.get("/decisions")
def show_decisions(request: Request, caller: Reader, service: ServiceDep) -> Response:
    """The form shows every filter that is in force, and a misspelt one is refused."""
    given = filled(request.query_params, *request.query_params)
    query = DecisionQuery.model_validate(given | {"limit": DECISIONS_PER_PAGE})
    with service.db.read() as conn:
        found = history.find(conn, caller, query)
    filters = query.model_dump(exclude_unset=True, exclude={"cursor", "limit"})
    shown = {name: text_of(value) for name, value in filters.items()} | filled(given, *WINDOW)
    return page(request, "decisions", found=found, filters=shown)


@router.get("/decisions/{decision_id}")
def show_decision(
    request: Request, caller: CaseReader, service: ServiceDep, decision_id: str
) -> Response:
    with service.db.read() as conn:
        worklist.require_visible(conn, caller, decision_id)
        decision = history.get(conn, caller, decision_id)
        waiting = claims.as_waiting(conn, caller, decision_id)
        checks = verifications(conn, caller, "succeeded")
    data: dict[str, Any] = {"decision": decision, "check": next(iter(checks), None)}
    data |= {"waiting": waiting, "queue": filled(request.query_params, *QUEUE_FIELDS)}
    if decision["erased"]:
        return page(request, "decision", **data)
    view = open_view(service, decision["model"], str(decision["version"]))
    with service.db.read() as conn:
        data["answer"] = whatif.explain_decision(conn, service.catalog, caller, decision_id)
    data["picture"] = illustrated(view.model, decision)
    choices = view.model.effective_policy.all_decisions(view.model.classes)
    return page(request, "decision", view=view, choices=choices, **data)


@router.post("/decisions/{decision_id}/override")
def submit_override(
    caller: Reviewer, form: Form, service: ServiceDep, decision_id: str
) -> Response:
    # A browser sends each line end that was typed as CR LF.
    reason = str(form.get("reason", "")).replace("\r\n", "\n")
    wanted = OverrideRequest(**filled(form, "decision", "last_change"), reason=reason)
    overrides.override(service.db, caller, decision_id, wanted)
    return see_other(link(f"/console/decisions/{decision_id}", **filled(form, *QUEUE_FIELDS)))
