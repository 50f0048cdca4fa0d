"""The API's side of challenges: submits the job, and lists the changes that it found."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, select

from whytree.service.auth.caller import Caller
from whytree.service.infra.database import Database
from whytree.service.jobs.queue import JobQueue, NewJob, Retry
from whytree.service.jobs.store import find_job
from whytree.service.log import lookup
from whytree.service.log.cases import cases_at
from whytree.service.monitoring.tables import challenge_changes
from whytree.service.registry import store as registry
from whytree.service.schemas.audit import Paging
from whytree.service.schemas.common import Page, page_of
from whytree.service.schemas.jobs import Job
from whytree.service.schemas.monitoring import ChallengeRequest, ChangedDecision
from whytree.service.schemas.problem import Problem


def submit(
    db: Database,
    queue: JobQueue,
    caller: Caller,
    model: str,
    request: ChallengeRequest,
    retry_key: str | None = None,
) -> Job:
    resolved = request.model_dump(mode="json")
    with db.read() as conn:
        for side in ("challenger", "version"):
            if resolved[side] is not None:
                resolved[side] = registry.find_version(conn, model, resolved[side]).version
    retry = Retry.of(retry_key, request)
    return queue.submit(NewJob("challenge", resolved, caller.name, model, retry))


def changes(conn: Connection, model: str, job_id: str, paging: Paging) -> Page[ChangedDecision]:
    """Oldest first, with each one's outcome as it is now."""
    job = find_job(conn, job_id)
    if (job.kind, job.model) != ("challenge", model):
        raise Problem(404, "job_not_found", f"Model {model!r} has no challenge {job_id!r}.")
    if job.status != "succeeded":
        detail = f"The challenge is {job.status}. Its changes are listed once it has succeeded."
        raise Problem(409, "job_not_succeeded", detail)
    listed = challenge_changes.c
    query = select(listed.seq, listed.challenger).filter_by(job_id=job_id).order_by(listed.seq)
    query = query.where(listed.seq > (paging.cursor or 0)).limit(paging.limit + 1)
    answers = {row.seq: row.challenger for row in conn.execute(query)}
    found = [
        ChangedDecision(
            id=lookup.id_of(case.record),
            seq=case.record.seq,
            reference=case.content["reference"],
            version=case.record.version,
            recorded=action_of(case.content["answer"]),
            challenger=answers[case.record.seq],
            outcome=case.outcome,
        )
        for case in cases_at(conn, list(answers))
    ]
    return page_of(found, paging.limit, lambda change: change.seq)


def action_of(answer: Mapping[str, Any]) -> Any:
    """The decision, or the prediction of a regression without bands, which decides nothing."""
    return answer["prediction"] if answer["decision"] is None else answer["decision"]
