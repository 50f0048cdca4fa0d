"""Giving a published version a table."""

from fastapi import Request, Response

from whytree.service.console.forms import Form, filled, retry_key_in
from whytree.service.console.gate import closed_router
from whytree.service.console.rendering import page, see_other
from whytree.service.console.viewing import Viewed
from whytree.service.datasets import store as datasets
from whytree.service.http.authorisation import Reader, Trainer
from whytree.service.http.context import ServiceDep
from whytree.service.infra.ids import new_id
from whytree.service.routes.training import measure_version
from whytree.service.schemas.training import MeasuringRequest

router = closed_router("/console/models/{model}")

RECENT_DATASETS = 30


@router.get("/measure")
def show_measuring(request: Request, caller: Reader, view: Viewed, service: ServiceDep) -> Response:
    with service.db.read() as conn:
        recent = datasets.page(conn, caller, None, None, RECENT_DATASETS).items
    return page(request, "measure", view=view, recent=recent, retry_key=new_id())


@router.post("/measure")
def start_measuring(caller: Trainer, form: Form, view: Viewed, service: ServiceDep) -> Response:
    caller.require("read")  # as the form's page does
    monitor = [line.strip() for line in str(form.get("monitor", "")).splitlines() if line.strip()]
    fields = filled(form, "dataset_id", "target") | {"held_out": "held_out" in form}
    version = view.version.model, str(view.version.version)
    wanted = MeasuringRequest(**fields, monitor=monitor)
    job = measure_version(service, caller, *version, wanted, retry_key_in(form))
    return see_other(f"/console/jobs/{job.id}")
