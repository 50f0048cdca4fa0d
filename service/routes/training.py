"""Routes that submit training and comparison jobs, and that keep schedules."""

from typing import Annotated

from fastapi import APIRouter, Depends

from whytree.service.auth.caller import Caller
from whytree.service.http.authorisation import Reader, Trainer, needs
from whytree.service.http.context import Service, ServiceDep
from whytree.service.routes.jobs import RetryKey
from whytree.service.schemas.common import PAGE_SIZE, ModelName, Page, PageSize, ScheduleName
from whytree.service.schemas.jobs import Job
from whytree.service.schemas.registry import ComparisonRequest
from whytree.service.schemas.training import (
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
