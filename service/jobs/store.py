"""Finds, lists and ends jobs."""

from typing import Any

from sqlalchemy import Connection, Select, Text, cast, select, update

from whytree.service.auth.caller import Caller
from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.infra.paging import sized_page
from whytree.service.jobs.tables import jobs
from whytree.service.log import audit_log
from whytree.service.log.audit_log import Locked
from whytree.service.log.kinds import EventKind
from whytree.service.schemas.common import Page
from whytree.service.schemas.jobs import UNFINISHED, Job, JobKind, JobQuery, JobStatus
from whytree.service.schemas.problem import Problem

# For each kind: the scopes that may see a job. The first one submits and cancels it.
SCOPES: dict[JobKind, tuple[str, ...]] = {
    "train": ("train", "read"),
    "edit": ("train", "read"),
    "measure": ("train", "read"),
    "compare": ("read",),
    "challenge": ("read",),
    "verify": ("audit",),
}


def find_job(conn: Connection, job_id: str) -> Job:
    found = _page(conn, select(jobs).where(jobs.c.id == job_id), 1).items
    if not found:
        raise Problem(404, "job_not_found", f"There is no job with the id {job_id!r}.")
    return found[0]


def job_for(db: Database, job_id: str, caller: Caller) -> Job:
    """The job, if this caller may see it."""
    with db.read() as conn:
        job = find_job(conn, job_id)
    if job.kind not in _kinds_seen_by(caller):
        raise caller.lacks(*SCOPES[job.kind])
    if job.model is None:
        caller.require_all_models()
    else:
        caller.require_model(job.model)
    return job


def page(conn: Connection, caller: Caller, wanted: JobQuery) -> Page[Job]:
    query = select(jobs).where(jobs.c.kind.in_(_kinds_seen_by(caller)))
    query = query.filter_by(**wanted.model_dump(exclude={"cursor", "limit"}, exclude_none=True))
    if caller.models is not None:
        query = query.where(jobs.c.model.in_(caller.models))
    if wanted.cursor is not None:
        query = query.where(jobs.c.id < wanted.cursor)
    return _page(conn, query.order_by(jobs.c.id.desc()), wanted.limit)


def _page(conn: Connection, query: Select[*tuple[Any, ...]], limit: int) -> Page[Job]:
    return sized_page(conn, query, limit, lambda row: Job(**row._asdict()), lambda job: job.id)


def cancel(db: Database, job_id: str, caller: Caller) -> Job:
    """From this commit on the job can publish nothing. Its worker notices within a second."""
    caller.require(SCOPES[job_for(db, job_id, caller).kind][0])
    with audit_log.change(db) as conn:
        job = find_job(conn, job_id)
        if job.status in UNFINISHED:
            end(conn, job, "cancelled", caller.name)
        elif job.status != "cancelled":
            detail = f"The job has already {job.status}, so there is nothing to cancel."
            raise Problem(409, "job_finished", detail)
        return find_job(conn, job_id)


def end(conn: Locked, job: Job, status: JobStatus, actor: str, **columns: Any) -> None:
    """Give a job its last status. The caller has seen it unfinished in this transaction."""
    values = {"status": status, "stage": None, "finished_at": now(), **columns}
    conn.execute(update(jobs).where(jobs.c.id == job.id).values(values))
    details = {"job_id": job.id, "kind": job.kind}
    if error := columns.get("error"):
        details["code"] = error["code"]  # its detail may quote a cell, and the log is permanent
    audit_log.append_event(conn, EventKind(f"job.{status}"), actor, details, job.model)


def forget_dataset(conn: Connection, dataset_id: str) -> None:
    """A failure's `detail` may quote a cell, so it goes when the job's dataset does."""
    detail = "The details were deleted with the dataset, because they may have quoted it."
    named = cast(jobs.c.request, Text).contains(dataset_id, autoescape=True)
    for job in conn.execute(select(jobs).where(jobs.c.status == "failed", named)).all():
        error = job.error | {"detail": detail}
        conn.execute(update(jobs).where(jobs.c.id == job.id).values(error=error))


def _kinds_seen_by(caller: Caller) -> list[JobKind]:
    return [kind for kind, scopes in SCOPES.items() if any(map(caller.has, scopes))]
