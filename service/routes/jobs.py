"""Routes that follow and cancel jobs. Each feature has its own route to submit one."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request

from whytree.service.auth.caller import Caller
from whytree.service.http.authorisation import needs
from whytree.service.http.context import ServiceDep
from whytree.service.jobs import store
from whytree.service.schemas.common import Label, Page
from whytree.service.schemas.jobs import UNFINISHED, Job, JobQuery

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

Follower = Annotated[Caller, Depends(needs("train", "read", "audit"))]
RetryKey = Annotated[
    Label | None,
    Header(alias="Idempotency-Key", description="A retry with the same key gets the same job."),
]
Wait = Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for the job to end.")]


@router.get("")
def list_jobs(
    service: ServiceDep, caller: Follower, query: Annotated[JobQuery, Query()]
) -> Page[Job]:
    """The jobs that the key may see, newest first."""
    with service.db.read() as conn:
        return store.page(conn, caller, query)


@router.get("/{job_id}")
async def get_job(
    request: Request, service: ServiceDep, caller: Follower, job_id: str, wait: Wait = 0
) -> Job:
    """A job. With `wait`, the answer comes when it ends, time is up or the server stops."""
    started = time.monotonic()
    while True:
        job = await asyncio.to_thread(store.job_for, service.db, job_id, caller)
        waited = time.monotonic() - started
        if job.status not in UNFINISHED or waited >= wait:
            return job
        if service.draining.is_set() or await request.is_disconnected():
            return job
        await asyncio.sleep(min(0.05 + waited / 50, 0.5))


@router.post("/{job_id}/cancel")
def cancel_job(service: ServiceDep, caller: Follower, job_id: str) -> Job:
    """Stop a job. A cancelled training job makes no version."""
    return store.cancel(service.db, job_id, caller)
