"""Routes that submit training and comparison jobs, and that keep schedules."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path

from whytree.service.auth.caller import Caller
from whytree.service.http.authorisation import Reader, Trainer, needs
from whytree.service.http.context import Service, ServiceDep
from whytree.service.registry import deriving
from whytree.service.routes.jobs import RetryKey
from whytree.service.schemas.common import (
    PAGE_SIZE,
    ModelName,
    Page,
    PageSize,
    ScheduleName,
    VersionRef,
)
from whytree.service.schemas.edits import EditRequest
from whytree.service.schemas.jobs import Job
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import ComparisonRequest
from whytree.service.schemas.training import (
    MeasuringRequest,
    RetrainingRequest,
    Schedule,
    ScheduleRequest,
    TrainingRequest,
)
from whytree.service.training import schedules
from whytree.service.training.submission import Submission

router = APIRouter(prefix="/v1/models/{model}", tags=["training"])

Planner = Annotated[Caller, Depends(needs("read", "train"))]


def _submission(service: Service, caller: Caller, model: str, key: str | None) -> Submission:
    return Submission(service.db, service.queue, service.settings.limits, caller, model, key)


@router.post("/jobs", status_code=202)
def train_model(
    service: ServiceDep,
    caller: Trainer,
    model: ModelName,
    request: TrainingRequest,
    retry_key: RetryKey = None,
) -> Job:
    """Train a new version. A model's first version creates the model, and goes live."""
    return _submission(service, caller, model, retry_key).train(request)


@router.post("/retrain", status_code=202)
def retrain_model(
    service: ServiceDep,
    caller: Trainer,
    model: ModelName,
    request: RetrainingRequest | None = None,
    retry_key: RetryKey = None,
) -> Job:
    """Train with the live version's recipe, on a new dataset or on its own plus new rows."""
    return _submission(service, caller, model, retry_key).train(request or RetrainingRequest())


@router.post("/versions/{version}/edits", status_code=202)
def edit_tree(
    service: ServiceDep,
    caller: Trainer,
    model: ModelName,
    version: Annotated[VersionRef, Path(description="A number.", examples=["1"])],
    request: EditRequest,
    retry_key: RetryKey = None,
) -> Job:
    """Make a version with these edits of the tree. It is not promoted. It also needs `read`."""
    caller.require("read")  # a refusal, and an edit's sentence, quote the tree
    opened = deriving.open_version(service.db, service.catalog, model, version)
    if not version.isdecimal():
        detail = (
            f"Nodes are numbered anew in each version, and {version!r} may have moved. Name the "
            f"version that you looked at by its number. It is now {opened[0].version}."
        )
        raise Problem(422, "version_not_a_number", detail)
    return _submission(service, caller, model, retry_key).edit(*opened, request)


@router.post("/versions/{version}/measure", status_code=202)
def measure_version(
    service: ServiceDep,
    caller: Trainer,
    model: ModelName,
    version: VersionRef,
    request: MeasuringRequest,
    retry_key: RetryKey = None,
) -> Job:
    """Give a published version a table. The job makes a version that decides alike, and has a
    report, cut-offs, a drift baseline and groups. It is not promoted."""
    return _submission(service, caller, model, retry_key).measure(version, request)


@router.post("/compare", status_code=202)
def compare_decisions(
    service: ServiceDep,
    caller: Reader,
    model: ModelName,
    request: ComparisonRequest,
    retry_key: RetryKey = None,
) -> Job:
    """Start a job that finds the rows of a dataset on which two versions decide differently."""
    return _submission(service, caller, model, retry_key).compare(request)


@router.get("/schedules")
def list_schedules(
    service: ServiceDep,
    _caller: Planner,
    model: ModelName,
    cursor: ScheduleName | None = None,
    limit: PageSize = PAGE_SIZE,
) -> Page[Schedule]:
    with service.db.read() as conn:
        return schedules.page(conn, model, cursor, limit)


@router.put("/schedules/{name}")
def save_schedule(
    service: ServiceDep,
    caller: Trainer,
    model: ModelName,
    name: ScheduleName,
    request: ScheduleRequest,
) -> Schedule:
    """Retrain on the newest dataset of a name, by cron. Saving again resumes paused promotions."""
    return schedules.save(service.db, model, name, request, caller)


@router.get("/schedules/{name}")
def get_schedule(
    service: ServiceDep, _caller: Planner, model: ModelName, name: ScheduleName
) -> Schedule:
    with service.db.read() as conn:
        return schedules.describe(conn, model, name)


@router.delete("/schedules/{name}", status_code=204)
def delete_schedule(
    service: ServiceDep, caller: Trainer, model: ModelName, name: ScheduleName
) -> None:
    schedules.remove(service.db, model, name, caller)
