"""From a file to a model: upload, check the schema, pick the target, watch the job."""

from typing import Annotated, Any

import polars as pl
from fastapi import Query, Request, Response
from pydantic import BaseModel, TypeAdapter
from starlette.datastructures import FormData

from whytree.core.data.features import text_of
from whytree.core.data.formulas import named_formulas
from whytree.service.auth.caller import Caller
from whytree.service.console.forms import Form, filled, number_in, retry_key_in
from whytree.service.console.gate import closed_router
from whytree.service.console.policy_form import Fields
from whytree.service.console.rendering import link, page, see_other
from whytree.service.datasets import store as datasets
from whytree.service.datasets import uploads
from whytree.service.datasets.reading.reader import renaming
from whytree.service.http.authorisation import Trainer
from whytree.service.http.context import Service, ServiceDep
from whytree.service.infra.ids import new_id
from whytree.service.jobs import store as jobs
from whytree.service.registry import listing
from whytree.service.registry.store import LIVE
from whytree.service.routes.datasets import store_upload
from whytree.service.routes.jobs import Follower
from whytree.service.routes.training import retrain_model, train_model
from whytree.service.schemas.common import ModelName
from whytree.service.schemas.datasets import Dataset, Kind, UploadQuery
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.training import RetrainingRequest, TrainingRequest

router = closed_router("/console")

FILE_OPTIONS = ("separator", "decimal", "date_order", "encoding", "sheet", "header_line", "labels")
LIST_OPTIONS = ("types", "skip_lines", "keep_lines", "missing", "missing_codes", "first_years")
PREVIEWED_ROWS, RECENT_DATASETS, MOST_CLASSES_OFFERED = 3, 10, 200
ForModel = Annotated[ModelName | None, Query(description="The model to retrain.")]


class _Named(BaseModel):
    """So that a refusal names the field."""

    model: ModelName


@router.get("/datasets")
def show_upload(
    request: Request, caller: Trainer, service: ServiceDep, model: ForModel = None
) -> Response:
    with service.db.read() as conn:
        recent = datasets.page(conn, caller, None, None, RECENT_DATASETS).items
    return page(request, "upload", recent=recent, model=model)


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
    dataset = await store_upload(request, UploadQuery(**options | lists), caller, service, True)
    return see_other(link(f"/console/datasets/{dataset.id}", model=model))


@router.get("/datasets/{dataset_id}")
def show_dataset(
    request: Request, caller: Trainer, service: ServiceDep, dataset_id: str, model: ForModel = None
) -> Response:
    """For a model, the form retrains it. Otherwise it asks what to learn."""
    dataset = _described(service, dataset_id, caller)
    with service.db.read() as conn:
        rows = datasets.page_of_rows(conn, dataset, 0, PREVIEWED_ROWS * caller.has("read")).items
    chosen = request.query_params.get("target", "")
    target = _names(dataset).get(chosen) if caller.has("read") else None
    classes = None if target is None else _classes(datasets.load_whole(service.db, dataset)[target])
    data = {"dataset": dataset, "rows": rows, "target": chosen, "classes": classes}
    return page(request, "dataset", retrained=model, retry_key=new_id(), **data)


@router.post("/datasets/{dataset_id}/types")
def change_type(
    caller: Trainer, form: Form, service: ServiceDep, dataset_id: str, model: ForModel = None
) -> Response:
    dataset = _described(service, dataset_id, caller)
    if (column := _names(dataset).get(str(form.get("column")))) is None:
        raise Problem(422, "invalid_request", "Choose a column.", field="column")
    if dataset.created_by != caller.name:  # a refusal quotes its values
        caller.require("read")
    kind: Kind = TypeAdapter(Kind).validate_python(form.get("type"))
    missing = [word.strip() for word in str(form.get("missing", "")).split(",") if word.strip()]
    name = UploadQuery(**filled(form, "name")).name
    changed = uploads.retype(service.db, dataset, column, kind, missing, name, caller)
    return see_other(link(f"/console/datasets/{changed.id}", model=model))


@router.post("/datasets/{dataset_id}")
def start_training(caller: Trainer, form: Form, service: ServiceDep, dataset_id: str) -> Response:
    dataset = _described(service, dataset_id, caller)
    model = _Named.model_validate({"model": form.get("model")}).model
    caller.require_model(model)
    job = train_model(service, caller, model, _training_request(dataset, form), retry_key_in(form))
    return see_other(f"/console/jobs/{job.id}")


@router.post("/models/{model}/retrain")
def start_retraining(
    caller: Trainer, form: Form, service: ServiceDep, model: ModelName, dataset_id: str
) -> Response:
    fields = {"dataset_id": dataset_id, "keep_edits": "drop_edits" not in form}
    fields["compare_ensembles"] = "compare_ensembles" in form
    names = _names(_described(service, dataset_id, caller))
    if newly := [name for at, name in names.items() if f"ignore{at}" in form]:
        with service.db.read() as conn:
            already = listing.describe_version(conn, model, LIVE).recipe.ignore
        present = renaming([*names.values()], dict.fromkeys(already, "category"))
        fields["ignore"] = list(dict.fromkeys([*present, *newly]))
    wanted = RetrainingRequest.model_validate(fields)
    job = retrain_model(service, caller, model, wanted, retry_key_in(form))
    return see_other(f"/console/jobs/{job.id}")


@router.get("/jobs/{job_id}")
def show_job(request: Request, caller: Follower, service: ServiceDep, job_id: str) -> Response:
    job = jobs.job_for(service.db, job_id, caller)
    return page(request, "job", job=job, may_cancel=caller.has(jobs.SCOPES[job.kind][0]))


@router.post("/jobs/{job_id}/cancel")
def stop_job(caller: Follower, service: ServiceDep, job_id: str) -> Response:
    return see_other(f"/console/jobs/{jobs.cancel(service.db, job_id, caller).id}")


def _described(service: Service, dataset_id: str, caller: Caller) -> Dataset:
    with service.db.read() as conn:
        return datasets.describe(conn, dataset_id, caller)


def _names(dataset: Dataset) -> dict[str, str]:
    """Columns go by position in a form, as a browser would change the line ends in a name."""
    return {str(at): column.name for at, column in enumerate(dataset.columns)}


def _classes(column: pl.Series) -> list[str]:
    """None of them, if there are too many to be classes."""
    values = column.drop_nulls().unique().sort()
    return [] if len(values) > MOST_CLASSES_OFFERED else list(map(text_of, values))


def _training_request(dataset: Dataset, form: FormData) -> TrainingRequest:
    names = _names(dataset)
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
    policy = filled(form, "adverse_class", "adverse_direction")
    fields, is_share = Fields(filled(form, *form)), "adverse_class" in policy
    limits = {name: fields.amount(f"{name}_up_to", is_share) for name in ("approve", "review")}
    if bands := [{"decision": name, "up_to": at} for name, at in limits.items() if at is not None]:
        policy["bands"] = [*bands, {"decision": "decline"}]
    return policy or None
