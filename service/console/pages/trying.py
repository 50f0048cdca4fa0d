"""Try a row. It is a what-if, until the user asks for it to be recorded as a decision."""

import asyncio
from typing import Annotated, Any

import orjson
from fastapi import Query, Request, Response

from whytree.core.export.nodes import node_document
from whytree.service.auth.keyring import digest
from whytree.service.console import slices
from whytree.service.console.drawing import illustrated
from whytree.service.console.forms import Form, field_text, fields_of, filled, retry_key_in, row_of
from whytree.service.console.gate import closed_router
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
    example: bool = False,
) -> Response:
    """The form starts blank, from a past decision's row, or from an example that comes to `node`.

    An example fills only the fields in sight, so that nothing made up is recorded unseen.
    """
    row: dict[str, Any] = {}
    is_made_up = decision is None and (example or node is not None)
    if decision is not None:
        with service.db.read() as conn:
            row = history.get(conn, caller, decision)["row"] or {}
    elif is_made_up:
        if node is not None:
            node_document(view.model, node)  # refuses a node that the tree lacks
        made_up = slices.example_row(view.model, node)
        row = {name: made_up[name] for name in view.asked}
    readings = view.model.inputs.readings
    monitored = {
        field: field_text(row.get(name), readings.get(name))
        for field, name in view.monitored.items()
    }
    fields = fields_of(view.model.inputs, row) | monitored | {"retry_key": new_id()}
    return page(request, "try", view=view, fields=fields, is_made_up=is_made_up, answer=None)


@router.post("/try")
def try_row(
    request: Request, _caller: Reader, form: Form, view: Viewed, service: ServiceDep
) -> Response:
    asked = PredictRequest(row=row_of(view.model.inputs, form), version=str(view.version.version))
    with service.db.read() as conn:
        answer = whatif.explain_row(conn, service.catalog, view.version.model, asked)
    data = {"answer": answer, "picture": illustrated(view.model, answer)}
    return page(request, "try", view=view, fields=form, is_made_up=False, **data)


@router.post("/decisions")
async def record_decision(
    request: Request, _caller: Predictor, form: Form, view: Viewed, service: ServiceDep
) -> Response:
    """The live version decides, as it would for the API. One page records one row once."""
    if not view.is_live:
        detail = f"Version {view.version.version} is not live, so nothing was recorded."
        raise Problem(409, "not_live", detail)
    await asyncio.to_thread(_require_rollouts_inputs, service.db, view)
    row = row_of(view.model.inputs, form)
    row |= {
        name: str(form.get(field, "")).strip() or None for field, name in view.monitored.items()
    }
    asked = PredictRequest(row=row, **filled(form, "reference"))
    retry_key = digest(f"{retry_key_in(form) or new_id()} {asked.model_dump_json()}")
    wanted = DecisionRequest.of(asked, view.version.model, request.state.authorization, retry_key)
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
            f"{lacking[:20]}. Nothing was recorded. Record it once the rollout has ended."
        )
        raise Problem(409, "new_inputs", detail, inputs=lacking)
