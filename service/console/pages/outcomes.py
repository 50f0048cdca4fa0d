"""Reporting what came of decisions: one on its own page, or many from a file."""

from fastapi import Request, Response

from whytree.service.console.forms import Form, filled
from whytree.service.console.gate import closed_router
from whytree.service.console.rendering import page, see_other
from whytree.service.console.viewing import Viewed
from whytree.service.http.authorisation import Reader, Reviewer
from whytree.service.http.context import ServiceDep
from whytree.service.monitoring import outcomes
from whytree.service.routes.monitoring import upload_outcomes
from whytree.service.schemas.datasets import FileOptions
from whytree.service.schemas.monitoring import OutcomeRequest

router = closed_router("/console")


@router.post("/decisions/{decision_id}/outcome")
def submit_outcome(caller: Reviewer, form: Form, service: ServiceDep, decision_id: str) -> Response:
    value = OutcomeRequest(**filled(form, "value")).value
    outcomes.record_one(service.db, caller, decision_id, value)
    return see_other(f"/console/decisions/{decision_id}")


@router.get("/models/{model}/outcomes")
def show_outcome_form(request: Request, _caller: Reader, view: Viewed) -> Response:
    return page(request, "outcomes", view=view, summary=None)


@router.post("/models/{model}/outcomes")
async def submit_outcome_file(
    request: Request, caller: Reviewer, view: Viewed, service: ServiceDep
) -> Response:
    caller.require("read")  # the answer is a page of the model
    options = FileOptions(**filled(request.query_params, "separator", "decimal", "sheet"))
    summary = await upload_outcomes(request, view.version.model, options, caller, service)
    return page(request, "outcomes", view=view, summary=summary)
