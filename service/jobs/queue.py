"""Puts jobs in the queue, and finds the next one."""

import hashlib
import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

from pydantic import BaseModel
from sqlalchemy import Connection, func, insert, select

from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.infra.ids import new_id
from whytree.service.infra.limits import Limits
from whytree.service.jobs.tables import jobs
from whytree.service.log import audit_log
from whytree.service.log.audit_log import Locked
from whytree.service.log.fingerprints import fingerprint
from whytree.service.log.kinds import EventKind
from whytree.service.schemas.jobs import Job, JobKind
from whytree.service.schemas.problem import Problem


class Retry(NamedTuple):
    """An `Idempotency-Key`, with a digest of the request that it came with."""

    key: str
    fingerprint: str

    @classmethod
    def of(cls, key: str | None, body: BaseModel, *path: int) -> Self | None:
        """`path` is what the route's address adds to the body and the model."""
        if key is None:
            return None
        sent = [type(body).__name__, body.model_dump(mode="json", exclude_unset=True), *path]
        return cls(key, hashlib.sha256(json.dumps(sent, sort_keys=True).encode()).hexdigest())


class NewJob(NamedTuple):
    """A job to be submitted. `request` is stored and shown, so it holds ids and never rows."""

    kind: JobKind
    request: Mapping[str, Any]
    actor: str
    model: str | None = None
    retry: Retry | None = None


def next_waiting(conn: Connection, kinds: Collection[JobKind]) -> str | None:
    """The id of the oldest. Another worker may claim it first."""
    waiting = select(jobs.c.id).where(jobs.c.status == "queued", jobs.c.kind.in_(kinds))
    return min(conn.scalars(waiting), default=None)


class JobQueue:
    def __init__(self, db: Database, limits: Limits) -> None:
        self._db = db
        self._limits = limits

    def submit(self, new: NewJob) -> Job:
        with audit_log.change(self._db) as conn:
            return self.submit_within(conn, new)

    def submit_within(self, conn: Locked, new: NewJob) -> Job:
        """The job and its event commit with the caller's transaction."""
        if earlier := self.earlier(conn, new.actor, new.model, new.retry):
            return earlier
        self.require_room(conn)
        unset = dict.fromkeys(("stage", "version", "result", "error", "started_at", "finished_at"))
        columns: dict[str, Any] = {
            "id": new_id(),
            "kind": new.kind,
            "model": new.model,
            "status": "queued",
            "progress": 0.0,
            "attempts": 0,
            "actor": new.actor,
            "created_at": now(),
            "request": new.request,
        }
        job = Job(**columns, **unset)
        retry_key, request_digest = new.retry or (None, None)
        row = columns | {"retry_key": retry_key, "fingerprint": request_digest}
        conn.execute(insert(jobs), row)
        details = {"job_id": job.id, "kind": new.kind, **fingerprint(jobs, row)}
        audit_log.append_event(conn, EventKind.JOB_SUBMITTED, new.actor, details, new.model)
        return job

    def earlier(
        self, conn: Connection, actor: str, model: str | None, retry: Retry | None
    ) -> Job | None:
        """The job that this caller already submitted for this model under the same key."""
        if retry is None:
            return None
        query = select(jobs).filter_by(retry_key=retry.key, actor=actor, model=model)
        found = conn.execute(query).first()
        if found is not None and found.fingerprint != retry.fingerprint:
            detail = "This Idempotency-Key came with another request before. Use a new key."
            raise Problem(422, "idempotency_key_reused", detail, job_id=found.id)
        return None if found is None else Job(**found._asdict())

    def require_room(self, conn: Connection) -> None:
        waiting = conn.execute(select(func.count()).where(jobs.c.status == "queued")).scalar_one()
        if waiting >= self._limits.queued_jobs:
            detail = (
                f"{waiting} jobs are waiting already. Retry later, cancel some, add a worker, "
                "or raise WHYTREE_LIMITS__QUEUED_JOBS."
            )
            raise Problem(429, "too_many_jobs", detail, limit="queued_jobs")
