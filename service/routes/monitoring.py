"""Routes for outcomes, monitoring and challenges."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

import anyio.to_thread
from fastapi import APIRouter, Depends, FastAPI, Query, Request

from whytree.service.http.authorisation import Reader, Reviewer
from whytree.service.http.context import ServiceDep
from whytree.service.http.uploads import Uploads
from whytree.service.monitoring import challenges, outcome_files, outcomes
from whytree.service.monitoring.report import Monitor
from whytree.service.routes.datasets import upload_body
from whytree.service.routes.jobs import RetryKey
from whytree.service.schemas.audit import Paging
from whytree.service.schemas.common import Label, ModelName, Page
from whytree.service.schemas.datasets import FileOptions, ReadOptions
from whytree.service.schemas.decisions import RecordedOutcome
from whytree.service.schemas.jobs import Job
from whytree.service.schemas.monitoring import (
    ChallengeRequest,
    ChangedDecision,
    Monitoring,
    MonitoringQuery,
    OutcomeBatch,
    OutcomeRequest,
    OutcomeSummary,
)

REPORTS_AT_ONCE = 8  # the others wait without taking a thread from other routes
OUTCOME_FILE = upload_body("reference,value\napplication-1042,bad\n")


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    service = app.state.service
    app.state.monitor = Monitor(service.db, service.catalog)
    app.state.reporters = anyio.CapacityLimiter(REPORTS_AT_ONCE)
    yield


async def current_monitor(request: Request) -> Monitor:
    monitor: Monitor = request.app.state.monitor
    return monitor


MonitorDep = Annotated[Monitor, Depends(current_monitor)]

router = APIRouter(prefix="/v1", tags=["monitoring"], lifespan=lifespan)


@router.post("/decisions/{decision_id}/outcome", status_code=201, response_model=RecordedOutcome)
def record_outcome(
    decision_id: str, body: OutcomeRequest, caller: Reviewer, service: ServiceDep
) -> Any:
    """Record what came of a decision. Another value supersedes it, and both stay on the log."""
    return outcomes.record_one(service.db, caller, decision_id, body.value)


@router.post("/models/{model}/outcomes")
def record_outcomes(
    model: ModelName, body: OutcomeBatch, caller: Reviewer, service: ServiceDep
) -> OutcomeSummary:
    """Record many outcomes, by decision id or reference. A bad row is reported, and stops none."""
    return outcomes.record_many(service.db, caller, model, lambda: body.outcomes)


@router.post("/models/{model}/outcomes/file", openapi_extra={"requestBody": OUTCOME_FILE})
async def upload_outcomes(
    request: Request,
    model: ModelName,
    query: Annotated[FileOptions, Query()],
    caller: Reviewer,
    service: ServiceDep,
) -> OutcomeSummary:
    """Record a table of outcomes: `decision_id` or `reference`, and `value`. It is not kept."""
    intake: Uploads = request.app.state.intake
    db, settings, options = service.db, service.settings, ReadOptions(**dict(query))
    async with intake.receive(request) as file:
        return await anyio.to_thread.run_sync(
            lambda: outcome_files.record_file(db, settings, caller, model, file, options),
            limiter=intake.readers,
        )


@router.get("/models/{model}/monitoring")
async def get_monitoring(
    request: Request,
    model: ModelName,
    query: Annotated[MonitoringQuery, Query()],
    _caller: Reader,
    monitor: MonitorDep,
) -> Monitoring:
    """How a version is doing: its traffic, drift and live quality, also by leaf and by group."""
    limiter = request.app.state.reporters
    return await anyio.to_thread.run_sync(monitor.report, model, query, limiter=limiter)


@router.post("/models/{model}/challenges", status_code=202)
def start_challenge(
    model: ModelName,
    caller: Reader,
    service: ServiceDep,
    body: ChallengeRequest | None = None,
    retry_key: RetryKey = None,
) -> Job:
    """Start a job in which another version answers the recorded rows. It decides nothing."""
    request = body or ChallengeRequest()
    return challenges.submit(service.db, service.queue, caller, model, request, retry_key)


@router.get("/models/{model}/challenges/{job_id}/changes")
def list_challenge_changes(
    model: ModelName,
    job_id: Label,
    query: Annotated[Paging, Query()],
    _caller: Reader,
    service: ServiceDep,
) -> Page[ChangedDecision]:
    """The decisions that the challenger would have changed, oldest first."""
    with service.db.read() as conn:
        return challenges.changes(conn, model, job_id, query)
