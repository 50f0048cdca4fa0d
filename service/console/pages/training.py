"""From a file to a model: upload, check the schema, pick the target, watch the job."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import TypeAdapter
from starlette.datastructures import FormData

from whytree.core.data.formulas import named_formulas
from whytree.service.auth.caller import Caller
from whytree.service.console.forms import Form, filled, number_in, retry_key_in
from whytree.service.console.gate import REFUSALS, closed_router, problem_of
from whytree.service.console.rendering import link, page, see_other
from whytree.service.datasets import store as datasets
from whytree.service.http.authorisation import Trainer
from whytree.service.http.context import Service, ServiceDep
from whytree.service.infra.ids import new_id
from whytree.service.jobs import store as jobs
from whytree.service.routes.datasets import upload_dataset
from whytree.service.routes.jobs import Follower
from whytree.service.routes.training import retrain_model, train_model
from whytree.service.schemas.common import ModelName
from whytree.service.schemas.datasets import Dataset, UploadQuery
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.training import RetrainingRequest, TrainingRequest

router = closed_router("/console")

FILE_OPTIONS = ("separator", "decimal", "date_order", "encoding", "sheet", "header_line", "labels")
LIST_OPTIONS = ("types", "skip_lines", "keep_lines", "missing", "missing_codes", "first_years")
PREVIEWED_ROWS, RECENT_DATASETS = 3, 10
ForModel = Annotated[ModelName | None, Query(description="The model to retrain.")]


@router.get("/datasets")
def show_upload(
    request: Request, caller: Trainer, service: ServiceDep, model: ForModel = None
) -> Response:
    with service.db.read() as conn:
        recent = datasets.page(conn, caller, None, None, RECENT_DATASETS).items
    return page(request, "upload", recent=recent, model=model, problem=None, options={})


@router.post("/datasets")
async def upload_file(
    request: Request, caller: Trainer, service: ServiceDep, model: ForModel = None
) -> Response:
    """The reader's options come in the address, as they do in the API."""
    options = filled(request.query_params, "name", *FILE_OPTIONS, *LIST_OPTIONS)
    lists = {
        name: [item.strip() for item in options[name].split(",")]
        for name in options.keys() & LIST_OPTIONS
    }
    try:
        dataset = await upload_dataset(request, UploadQuery(**options | lists), caller, service)
    except REFUSALS as error:
        problem = problem_of(error)
        data = {"model": model, "problem": problem, "options": options}
        return page(request, "upload", problem.status, recent=[], **data)
    return see_other(link(f"/console/datasets/{dataset.id}", model=model))


@router.get("/datasets/{dataset_id}")
def show_dataset(
    request: Request, caller: Trainer, service: ServiceDep, dataset_id: str, model: ForModel = None
) -> Response:
    """For a model, the form retrains it. Otherwise it asks what to learn."""
    return _training_form(request, caller, service, dataset_id, FormData(), retrained=model)


@router.post("/datasets/{dataset_id}")
def start_training(
    request: Request, caller: Trainer, form: Form, service: ServiceDep, dataset_id: str
) -> Response:
    with service.db.read() as conn:
        dataset = datasets.describe(conn, dataset_id, caller)
    try:
        model = TypeAdapter(ModelName).validate_python(form.get("model"))
        caller.require_model(model)
        job = train_model(
            service, caller, model, _training_request(dataset, form), retry_key_in(form)
        )
    except REFUSALS as error:
        return _training_form(request, caller, service, dataset_id, form, problem_of(error))
    return see_other(f"/console/jobs/{job.id}")


@router.post("/models/{model}/retrain")
def start_retraining(
    request: Request,
    caller: Trainer,
    form: Form,
    service: ServiceDep,
    model: ModelName,
    dataset_id: str,
) -> Response:
    wanted = RetrainingRequest(
        dataset_id=dataset_id,
        keep_edits="drop_edits" not in form,
        compare_ensembles="compare_ensembles" in form,
    )
    try:
        job = retrain_model(service, caller, model, wanted, retry_key_in(form))
    except REFUSALS as error:
        return _training_form(request, caller, service, dataset_id, form, problem_of(error), model)
    return see_other(f"/console/jobs/{job.id}")


@router.get("/jobs/{job_id}")
def show_job(request: Request, caller: Follower, service: ServiceDep, job_id: str) -> Response:
    job = jobs.job_for(service.db, job_id, caller)
    return page(request, "job", job=job, may_cancel=caller.has(jobs.SCOPES[job.kind][0]))


@router.post("/jobs/{job_id}/cancel")
def stop_job(caller: Follower, service: ServiceDep, job_id: str) -> Response:
    return see_other(f"/console/jobs/{jobs.cancel(service.db, job_id, caller).id}")


def _training_form(
    request: Request,
    caller: Caller,
    service: Service,
    dataset_id: str,
    form: FormData,
    problem: Problem | None = None,
    retrained: str | None = None,
) -> Response:
    with service.db.read() as conn:
        dataset = datasets.describe(conn, dataset_id, caller)
        shown = PREVIEWED_ROWS if caller.has("read") else 0
        rows = datasets.page_of_rows(conn, dataset, 0, shown).items
    data = {"dataset": dataset, "rows": rows, "form": form, "retrained": retrained}
    status = problem.status if problem else 200
    return page(request, "dataset", status, problem=problem, retry_key=new_id(), **data)


def _training_request(dataset: Dataset, form: FormData) -> TrainingRequest:
    """Columns go by position in the form, as a browser would change the line ends in a name."""
    names = {str(at): column.name for at, column in enumerate(dataset.columns)}
    target = names.get(str(form.get("target")))

    def having(role: str) -> list[str]:
        return [name for at, name in names.items() if form.get(f"role{at}") == role]

    params = filled(form, "algorithm")
    for name in filled(form, "max_leaf_nodes", "max_depth", "max_splits"):
        params[name] = number_in(form, name)
    if kept := having("keep"):
        params["keep_features"] = kept
    if monotone := _monotone(form):
        params["monotone"] = monotone
    fields = {"dataset_id": dataset.id, "target": target, "params": params, **filled(form, "task")}
    for role in ("ignore", "monitor"):
        fields[role] = [name for name in having(role) if name != target]
    fields |= {role: names.get(str(at)) for role, at in filled(form, "time", "group").items()}
    if lines := _lines(form, "derive"):
        fields["derive"] = named_formulas(lines)
    cuts = (line.rpartition("=") for line in _lines(form, "cuts"))
    fields["monitor_groups"] = {name.strip(): {"cuts": text.split()} for name, _, text in cuts}
    fields["compare_ensembles"] = "compare_ensembles" in form
    return TrainingRequest.model_validate(fields | {"policy": _policy(form)})


def _lines(form: FormData, name: str) -> list[str]:
    return [line.strip() for line in str(form.get(name, "")).splitlines() if line.strip()]


def _monotone(form: FormData) -> dict[str, Any]:
    """Its class is the adverse one, unless another is named."""
    ways = {way: _lines(form, way) for way in ("raises", "lowers")}
    monotone: dict[str, Any] = {way: names for way, names in ways.items() if names}
    if monotone and (named := _lines(form, "of_class") or _lines(form, "adverse_class")):
        monotone["of_class"] = named if len(named) > 1 else named[0]
    return monotone


def _policy(form: FormData) -> dict[str, Any] | None:
    policy = filled(form, "adverse_class")
    limits = {decision: number_in(form, f"{decision}_up_to") for decision in ("approve", "review")}
    if bands := [{"decision": name, "up_to": at} for name, at in limits.items() if at is not None]:
        policy["bands"] = [*bands, {"decision": "decline"}]
    return policy or None
