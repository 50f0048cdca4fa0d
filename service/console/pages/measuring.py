"""Giving a published version a table."""

from fastapi import Request, Response
from starlette.datastructures import FormData

from whytree.service.auth.caller import Caller
from whytree.service.console.forms import Form, filled, retry_key_in
from whytree.service.console.gate import REFUSALS, closed_router, problem_of
from whytree.service.console.rendering import page, see_other
from whytree.service.console.viewing import View, Viewed
from whytree.service.datasets import store as datasets
from whytree.service.http.authorisation import Reader, Trainer
from whytree.service.http.context import Service, ServiceDep
from whytree.service.infra.ids import new_id
from whytree.service.routes.training import measure_version
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.training import MeasuringRequest

router = closed_router("/console/models/{model}")

RECENT_DATASETS = 30


@router.get("/measure")
def show_measuring(request: Request, caller: Reader, view: Viewed, service: ServiceDep) -> Response:
    return _form(request, caller, service, view, FormData())


@router.post("/measure")
def start_measuring(
    request: Request, caller: Trainer, form: Form, view: Viewed, service: ServiceDep
) -> Response:
    caller.require("read")  # a refusal shows the model's page
    monitor = [line.strip() for line in str(form.get("monitor", "")).splitlines() if line.strip()]
    fields = filled(form, "dataset_id", "target") | {"held_out": "held_out" in form}
    version = view.version.model, str(view.version.version)
    try:
        wanted = MeasuringRequest(**fields, monitor=monitor)
        job = measure_version(service, caller, *version, wanted, retry_key_in(form))
    except REFUSALS as error:
        return _form(request, caller, service, view, form, problem_of(error))
    return see_other(f"/console/jobs/{job.id}")


def _form(
    request: Request,
    caller: Caller,
    service: Service,
    view: View,
    form: FormData,
    problem: Problem | None = None,
) -> Response:
    with service.db.read() as conn:
        recent = datasets.page(conn, caller, None, None, RECENT_DATASETS).items
    data = {"view": view, "recent": recent, "form": form, "problem": problem, "retry_key": new_id()}
    return page(request, "measure", problem.status if problem else 200, **data)
