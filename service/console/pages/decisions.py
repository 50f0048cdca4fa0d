"""Decisions on record: search, and one decision's page."""

from typing import Any

from fastapi import Request, Response

from whytree.core.data.features import text_of
from whytree.service.console import searching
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
from whytree.service.log import chain
from whytree.service.log.integrity import read_as_is
from whytree.service.registry import listing
from whytree.service.review import claims, overrides, worklist
from whytree.service.schemas.decisions import DecisionQuery, OverrideRequest
from whytree.service.schemas.problem import Problem

router = closed_router("/console")

DECISIONS_PER_PAGE = 50


@router.get("/decisions")
def show_decisions(request: Request, caller: Reader, service: ServiceDep) -> Response:
    """The form shows every filter that is in force, and a misspelt one is refused."""
    typed = filled(request.query_params, *request.query_params)
    identifier = typed.get("reference", "").strip().lower()
    with read_as_is(service.db) as conn:
        given = searching.as_recorded(conn, caller, typed)
        query = DecisionQuery.model_validate(given | {"limit": DECISIONS_PER_PAGE})
        found, models = history.find(conn, caller, query), listing.model_names(conn, caller)
    if not found.items and chain.seq_in(identifier):
        return see_other(f"/console/decisions/{identifier}")
    filters = query.model_dump(exclude_unset=True, exclude={"cursor", "limit"})
    shown = {name: text_of(value) for name, value in filters.items()} | filled(given, *WINDOW)
    return page(request, "decisions", found=found, filters=shown, models=models)


@router.get("/decisions/{decision_id}")
def show_decision(
    request: Request, caller: CaseReader, service: ServiceDep, decision_id: str
) -> Response:
    with read_as_is(service.db) as conn:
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
    choices, is_open = overrides.choices(view.model.effective_policy, view.model.classes)
    return page(request, "decision", view=view, choices=choices, is_open=is_open, **data)


@router.post("/decisions/{decision_id}/override")
def submit_override(
    caller: Reviewer, form: Form, service: ServiceDep, decision_id: str
) -> Response:
    # A browser sends each line end that was typed as CR LF.
    reason = str(form.get("reason", "")).replace("\r\n", "\n")
    named = filled(form, "decision", "other")
    if len(named) != 1:
        detail = "Choose a decision or name another, not both." if named else "Choose a decision."
        raise Problem(422, "invalid_request", detail, field="decision")
    (decision,) = named.values()
    wanted = OverrideRequest(decision=decision, reason=reason, **filled(form, "last_change"))
    overrides.override(service.db, caller, decision_id, wanted)
    return see_other(link(f"/console/decisions/{decision_id}", **filled(form, *QUEUE_FIELDS)))
