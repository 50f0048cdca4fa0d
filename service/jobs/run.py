"""What a job's code is given, and what it gives back."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import update

from whytree.service.infra.database import Database
from whytree.service.infra.errors import DATABASE_FAILURES
from whytree.service.infra.limits import Limits
from whytree.service.jobs.tables import jobs
from whytree.service.log.audit_log import Locked
from whytree.service.schemas.jobs import UNFINISHED, Job

REPORT_EVERY_SECONDS = 1.0


class Stopped(BaseException):
    """The job was cancelled, or another worker has it now. No `except Exception` may swallow it."""


class JobResult(NamedTuple):
    result: dict[str, Any]
    version: int | None = None


Finish = Callable[[Locked], JobResult]
"""A job's effects. It runs in the one commit that ends the job."""


class Run:
    """One worker's attempt at one job."""

    def __init__(self, db: Database, limits: Limits, job: Job, worker_id: str) -> None:
        self.db = db
        self.limits = limits
        self.job = job
        self.model = job.model or ""
        self.worker_id = worker_id
        self._reported_at = time.monotonic()

    def stage(self, name: str, start: float, end: float) -> Callable[[float], None]:
        """Begin a stage that spans this part of the job. Call the result with its own progress.

        Both raise `Stopped` once the work is no longer wanted.
        """

        def progress(fraction: float) -> None:
            if time.monotonic() - self._reported_at >= REPORT_EVERY_SECONDS:
                self._report(name, start + (end - start) * min(fraction, 1.0))

        self._report(name, start)
        return progress

    def _report(self, stage: str, progress: float) -> None:
        ours = update(jobs).where(
            jobs.c.id == self.job.id,
            jobs.c.worker == self.worker_id,
            jobs.c.status.in_(UNFINISHED),
        )
        # Training needs no database, so it carries on through an outage.
        with suppress(*DATABASE_FAILURES), self.db.write() as conn:
            if not conn.execute(ours.values(stage=stage, progress=round(progress, 3))).rowcount:
                raise Stopped
        self._reported_at = time.monotonic()
