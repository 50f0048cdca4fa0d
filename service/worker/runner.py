"""Runs one job to its end. It ends once, even if a worker that was given up for dead carries on."""

import logging
import time
import traceback
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from polars.exceptions import PanicException
from sqlalchemy import Connection, select, update

from whytree.core.errors import WhytreeError
from whytree.service.compliance.verification import report, verify_database
from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.infra.errors import DATABASE_FAILURES, as_problem
from whytree.service.infra.limits import Limits
from whytree.service.jobs import store
from whytree.service.jobs.run import Finish, JobResult, Run, Stopped
from whytree.service.jobs.tables import jobs
from whytree.service.log import audit_log
from whytree.service.schemas.audit import Receipt, Verification
from whytree.service.schemas.jobs import UNFINISHED, Job, JobKind
from whytree.service.schemas.problem import Problem, problem_document

logger = logging.getLogger(__name__)

MOST_ATTEMPTS = 3
PAUSE_SECONDS = 1.0
PUBLISHING_TRIES = 60


def verify(run: Run) -> Finish:
    receipts = [Receipt(**receipt) for receipt in run.job.request["receipts"]]
    found = verify_database(run.db, receipts, run.stage("verifying", 0.0, 1.0))
    report(run.db, found, run.job.actor)
    # The server that was asked has sounded the alarm for what it found itself.
    if found.first_bad_seq is None and (seen := run.job.request.get("found")):
        found = Verification(ok=False, checked=found.checked, **seen)
    return lambda _conn: JobResult(found.model_dump(mode="json"))


# By name, so that compiled code is loaded only by a job that needs it.
HANDLERS: dict[JobKind, str] = {
    "train": "whytree.service.training.fitting:train",
    "edit": "whytree.service.training.fitting:train",
    "measure": "whytree.service.training.measuring_job:measure",
    "compare": "whytree.service.training.comparison_job:compare",
    "challenge": "whytree.service.monitoring.challenge_job:challenge",
    "verify": f"{__name__}:verify",
}


def run_job(db: Database, limits: Limits, job_id: str, worker_id: str) -> None:
    """Returns once the job has ended or belongs to another worker, however long an outage lasts."""
    while True:
        try:
            if job := _claim(db, job_id, worker_id):
                _attempt(Run(db, limits, job, worker_id))
        except Stopped:
            return None
        except DATABASE_FAILURES:
            logger.warning("Job %s is waiting for the database.", job_id)
            time.sleep(PAUSE_SECONDS)
        except Exception:
            logger.exception("Job %s could not be read or ended.", job_id)
            return _abandon(db, job_id)
        else:
            return None


def _abandon(db: Database, job_id: str) -> None:
    """Fails a job without reading its request, so that a damaged one does not block the queue."""
    error = problem_document(as_problem(Exception()))
    with audit_log.change(db) as conn:
        query = select(*jobs.c["id", "kind", "model", "actor"]).filter_by(id=job_id)
        if job := conn.execute(query.where(jobs.c.status.in_(UNFINISHED))).first():
            store.end(conn, Job.model_construct(**job._asdict()), "failed", job.actor, error=error)


def _claim(db: Database, job_id: str, worker_id: str) -> Job | None:
    with audit_log.change(db) as conn:
        job = store.find_job(conn, job_id)
        # It may be ours already, from before an outage.
        if job.status != "queued" and not _holds(conn, job_id, worker_id):
            return None
        if job.attempts >= MOST_ATTEMPTS:
            store.end(conn, job, "failed", job.actor, error=problem_document(_given_up()))
            return None
        conn.execute(
            update(jobs)
            .where(jobs.c.id == job_id)
            .values(status="running", worker=worker_id, attempts=job.attempts + 1)
            .values(started_at=job.started_at or now())
        )
        return job


def _holds(conn: Connection, job_id: str, worker_id: str) -> bool:
    held = select(jobs.c.id).filter_by(id=job_id, status="running", worker=worker_id)
    return conn.scalar(held) is not None


def _attempt(run: Run) -> None:
    try:
        finish: Finish = resolve_name(HANDLERS[run.job.kind])(run)
        _patiently(lambda: _succeed(run, finish))
    except DATABASE_FAILURES:
        raise
    except (Exception, PanicException) as error:
        _fail(run, problem_document(_explain(error, run.job)))


def _succeed(run: Run, finish: Finish) -> None:
    with audit_log.change(run.db) as conn:
        if store.find_job(conn, run.job.id).status in UNFINISHED:
            columns = finish(conn)._asdict()
            store.end(conn, run.job, "succeeded", run.job.actor, progress=1.0, **columns)


def _fail(run: Run, error: dict[str, Any]) -> None:
    """Unless the worker has lost the job: the cause may be its own, such as too little memory."""
    with audit_log.change(run.db) as conn:
        if _holds(conn, run.job.id, run.worker_id):
            store.end(conn, run.job, "failed", run.job.actor, error=error)


def _patiently(commit: Callable[[], None]) -> None:
    """Finished work is worth keeping through a short outage."""
    for _ in range(PUBLISHING_TRIES):
        try:
            return commit()
        except DATABASE_FAILURES:
            time.sleep(PAUSE_SECONDS)
    return commit()


def _explain(error: BaseException, job: Job) -> Problem:
    if isinstance(error, MemoryError):
        detail = "The worker ran out of memory. Give it more, or use fewer rows or columns."
        return Problem(507, "out_of_memory", detail)
    if not isinstance(error, Problem | WhytreeError):
        # Without the message, which may quote a row.
        frames = "".join(traceback.format_tb(error.__traceback__))
        logger.error("Job %s failed with %s.\n%s", job.id, type(error).__name__, frames)
    return as_problem(error)


def _given_up() -> Problem:
    detail = (
        f"The job was started {MOST_ATTEMPTS} times, and each time its worker died or lost the "
        "database. The usual cause is too little memory: give the worker more, or use fewer rows "
        "or columns, and submit the job again."
    )
    return Problem(500, "worker_died", detail)
