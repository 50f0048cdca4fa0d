"""Try a row. It is a what-if, until the user asks for it to be recorded as a decision."""

import asyncio
from collections.abc import Mapping
from typing import Annotated, Any

import orjson
from fastapi import Query, Request, Response

from whytree.core.errors import DataError
from whytree.core.export.nodes import node_document
from whytree.service.console import slices
from whytree.service.console.drawing import illustrated
from whytree.service.console.forms import Form, field_text, fields_of, filled, retry_key_in, row_of
from whytree.service.console.gate import closed_router, problem_of
from whytree.service.console.rendering import page, see_other
from whytree.service.console.viewing import View, Viewed
from whytree.service.decisions import history, whatif
from whytree.service.decisions.request import DecisionRequest
from whytree.service.http.authorisation import Reader
from whytree.service.http.context import ServiceDep
from whytree.service.http.predict import render
from whytree.service.infra.database import Database
from whytree.service.infra.ids import new_id
from whytree.service.registry import rollouts
from whytree.service.registry.store import find_version
from whytree.service.routes.decisions import Predictor
from whytree.service.schemas.decisions import PredictRequest
from whytree.service.schemas.problem import Problem

router = closed_router("/console/models/{model}")


@router.get("/try")
def show_row_form(
    request: Request,
    caller: Reader,
    view: Viewed,
    service: ServiceDep,
    node: Annotated[int | None, Query(ge=0)] = None,
    decision: str | None = None,
) -> Response:
    """The form starts from a past decision's row, or from an example that comes to `node`."""
    if decision is not None:
        with service.db.read() as conn:
            row = history.get(conn, caller, decision)["row"] or {}
    else:
        if node is not None:
            node_document(view.model, node)  # refuses a node that the tree lacks
        row = slices.example_row(view.model, node)
    readings = view.model.inputs.readings
    monitored = {
        field: field_text(row.get(name), readings.get(name))
        for field, name in view.monitored.items()
    }
    return _form(request, view, fields_of(view.model.inputs, row) | monitored)


@router.post("/try")
def try_row(
    request: Request, _caller: Reader, form: Form, view: Viewed, service: ServiceDep
) -> Response:
    try:
        row = row_of(view.model.inputs, form)
        asked = PredictRequest(row=row, version=str(view.version.version))
        with service.db.read() as conn:
            answer = whatif.explain_row(conn, service.catalog, view.version.model, asked)
    except DataError as error:
        return _form(request, view, form, problem_of(error))
    data = {"answer": answer, "retry_key": new_id(), "picture": illustrated(view.model, answer)}
    return page(request, "try", view=view, fields=form, problem=None, **data)


@router.post("/decisions")
async def record_decision(
    request: Request, _caller: Predictor, form: Form, view: Viewed, service: ServiceDep
) -> Response:
    """The live version decides, as it would for the API. A form sent twice is recorded once."""
    if not view.is_live:
        detail = f"Version {view.version.version} is not live, so nothing was recorded."
        raise Problem(409, "not_live", f"{detail} Try the row on the live version.")
    await asyncio.to_thread(_require_rollouts_inputs, service.db, view)
    row = row_of(view.model.inputs, form)
    row |= {
        name: str(form.get(field, "")).strip() or None for field, name in view.monitored.items()
    }
    asked = PredictRequest(row=row, **filled(form, "reference"))
    wanted = DecisionRequest.of(
        asked, view.version.model, request.state.authorization, retry_key_in(form)
    )
    decision = orjson.loads(render(wanted, await service.recorder.decide(wanted)))
    return see_other(f"/console/decisions/{decision['id']}")


def _require_rollouts_inputs(db: Database, view: View) -> None:
    """The form has the live version's inputs, and a rollout's version may get the row."""
    with db.read() as conn:
        if (rollout := rollouts.in_force(conn, view.version.model)) is None:
            return
        inputs = find_version(conn, rollout.model, rollout.version).summary["features"]
    asked_for = {*view.model.inputs.input_names, *view.monitored.values()}
    if lacking := [each["name"] for each in inputs if each["name"] not in asked_for]:
        detail = (
            f"Version {rollout.version} is being rolled out, and has inputs that this form lacks: "
            f"{lacking[:20]}. Nothing was recorded. Send the row by API, or with whytree predict."
        )
        raise Problem(409, "new_inputs", detail, inputs=lacking)


def _form(
    request: Request, view: View, fields: Mapping[str, Any], problem: Problem | None = None
) -> Response:
    status = problem.status if problem else 200
    return page(request, "try", status, view=view, fields=fields, problem=problem, answer=None)
