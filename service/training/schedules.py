"""Retraining by the clock. A run and the time of the next commit together, so each fires once."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select, update

from whytree.core.errors import WhytreeError
from whytree.service.auth.caller import Caller
from whytree.service.auth.keyring import holders
from whytree.service.auth.keys import SCHEDULE
from whytree.service.datasets import store as datasets
from whytree.service.infra.database import Database
from whytree.service.jobs.leases import database_time
from whytree.service.jobs.queue import JobQueue, NewJob
from whytree.service.jobs.store import find_job
from whytree.service.log import audit_log
from whytree.service.log.audit_log import Locked
from whytree.service.log.fingerprints import fingerprint
from whytree.service.log.kinds import EventKind
from whytree.service.registry import aliases, baselines, listing, store
from whytree.service.schemas.common import Page, page_of
from whytree.service.schemas.cron import next_run
from whytree.service.schemas.jobs import UNFINISHED, Job
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.training import RetrainingRequest, Schedule, ScheduleRequest
from whytree.service.training import access
from whytree.service.training.outcome_rows import has_outcomes_after
from whytree.service.training.submission import live_plan
from whytree.service.training.tables import schedules

RETRY_AFTER = timedelta(days=1)  # for a stored schedule that this machine cannot read


def save(db: Database, model: str, name: str, request: ScheduleRequest, caller: Caller) -> Schedule:
    """Create or replace a schedule. This also ends a pause that a rollback began."""
    _require_authority(caller, request)
    with audit_log.change(db) as conn:
        store.find_model(conn, model)
        earlier = _row(conn, model, name)
        details = {"name": name, **request.model_dump()}
        # A key that is limited to some models must not reach others' datasets by their name.
        row = details | {"uploader": None if caller.models is None else caller.name}
        details |= fingerprint(schedules, row)
        event = audit_log.append_event(conn, EventKind.SCHEDULE_SAVED, caller.name, details, model)
        values = row | {
            "author": caller.name,
            "seq": event.seq,
            "next_run_at": _next_run(request, database_time(conn)),
        }
        if earlier is None:
            conn.execute(insert(schedules).values(model=model, **values))
        else:
            _require_authority(caller, earlier)
            conn.execute(update(schedules).filter_by(model=model, name=name).values(values))
        return describe(conn, model, name)


def remove(db: Database, model: str, name: str, caller: Caller) -> None:
    with audit_log.change(db) as conn:
        _require_authority(caller, describe(conn, model, name))
        conn.execute(delete(schedules).filter_by(model=model, name=name))
        audit_log.append_event(conn, EventKind.SCHEDULE_DELETED, caller.name, {"name": name}, model)


def describe(conn: Connection, model: str, name: str) -> Schedule:
    found = _row(conn, model, name)
    if found is None:
        raise Problem(404, "schedule_not_found", f"Model {model!r} has no schedule {name!r}.")
    paused = found.promote != "never" and aliases.rolled_back_since(conn, model, found.seq)
    return Schedule(**found._asdict(), promotions_paused=paused)


def page(conn: Connection, model: str, cursor: str | None, limit: int) -> Page[Schedule]:
    store.find_model(conn, model)
    query = select(schedules.c.name).filter_by(model=model).order_by(schedules.c.name)
    if cursor is not None:
        query = query.where(schedules.c.name > cursor)
    found = [describe(conn, model, name) for name in conn.scalars(query.limit(limit + 1)).all()]
    return page_of(found, limit, lambda schedule: schedule.name)


def fire_due(db: Database, queue: JobQueue) -> None:
    """Every worker calls this often. Runs that were missed while none was up become one."""
    with db.read() as conn:
        if not _due(conn):
            return
    with audit_log.change(db) as conn:
        for schedule in _due(conn):
            _fire(conn, queue, schedule)


def bring_forward(conn: Connection) -> None:
    """The clock has been ahead, and a run that was planned then lies too far off."""
    moment = database_time(conn)
    for schedule in conn.execute(select(schedules)).all():
        with suppress(Problem):
            _update(
                conn, schedule, next_run_at=min(schedule.next_run_at, _next_run(schedule, moment))
            )


def _fire(conn: Locked, queue: JobQueue, schedule: Row[Any]) -> None:
    moment = database_time(conn)
    values: dict[str, Any] = {"last_run_at": moment, "next_run_at": moment + RETRY_AFTER}
    try:
        values["next_run_at"] = _next_run(schedule, moment)
        # The stored time says only when to look. It may be a retry's, or an earlier release's.
        if _next_run(schedule, schedule.next_run_at - timedelta(seconds=1)) > moment:
            _update(conn, schedule, next_run_at=values["next_run_at"])
            return
        values |= {"last_job_id": _submit(conn, queue, schedule).id, "last_skipped": None}
    except (Problem, WhytreeError) as refusal:
        values["last_skipped"] = {"code": refusal.code, "message": str(refusal)}
    _update(conn, schedule, **values)


def _next_run(schedule: ScheduleRequest | Row[Any], after: datetime) -> datetime:
    try:
        return next_run(schedule.cron, schedule.timezone, after)
    except ValueError as error:
        detail = f"The schedule cannot run in {schedule.timezone}: {error}. Save another."
        raise Problem(422, "invalid_schedule", detail) from None


def _update(conn: Connection, schedule: Row[Any], **values: Any) -> None:
    key = {"model": schedule.model, "name": schedule.name}
    conn.execute(update(schedules).filter_by(**key).values(values))


def _submit(conn: Locked, queue: JobQueue, schedule: Row[Any]) -> Job:
    _require_author(conn, schedule)
    live = listing.describe_version(conn, schedule.model, store.LIVE)
    # A caller with no models sees only the datasets that were uploaded under its name.
    uploader = schedule.uploader and Caller(schedule.uploader, frozenset(), frozenset())
    dataset = datasets.newest(conn, schedule.dataset_name, uploader)
    if dataset is None:
        raise Problem(404, "dataset_not_found", f"No dataset is named {schedule.dataset_name!r}.")
    if schedule.last_job_id is not None:
        last = find_job(conn, schedule.last_job_id)
        if last.status in UNFINISHED:
            raise Problem(409, "still_running", "The job of the last run has not ended.")
        is_same = last.status == "succeeded" and last.request["dataset_id"] == dataset.id
        if is_same and not (live.recipe.include_outcomes and _has_new_outcomes(conn, last)):
            raise Problem(409, "no_new_dataset", "The last run trained on the newest dataset.")
    plan = live_plan(live, RetrainingRequest(dataset_id=dataset.id, promote=schedule.promote))
    if uploader:
        columns = [column.name for column in dataset.columns]
        plan = access.confined(conn, uploader, schedule.model, plan, columns)
    request = plan.model_dump(mode="json") | {"schedule_seq": schedule.seq}
    actor = SCHEDULE + schedule.name
    return queue.submit_within(conn, NewJob("train", request, actor, schedule.model))


def _require_author(conn: Connection, schedule: Row[Any]) -> None:
    """Revoking a key must stop what it set going. A new key of the same name carries it on."""
    scopes = ("train",) if schedule.promote == "never" else ("train", "promote")
    keys = holders(conn, schedule.author)
    if not any(key.may_use(schedule.model) and all(map(key.has, scopes)) for key in keys):
        detail = f"No valid key named {schedule.author!r} may run this. Save the schedule again."
        raise Problem(403, "author_revoked", detail)


def _has_new_outcomes(conn: Connection, last: Job) -> bool:
    model = last.model or ""
    return has_outcomes_after(conn, model, baselines.outcomes_as_of(conn, model, last.version or 0))


def _due(conn: Connection) -> list[Row[Any]]:
    query = select(schedules).where(schedules.c.next_run_at <= database_time(conn))
    return list(conn.execute(query))


def _row(conn: Connection, model: str, name: str) -> Row[Any] | None:
    return conn.execute(select(schedules).filter_by(model=model, name=name)).first()


def _require_authority(caller: Caller, schedule: ScheduleRequest | Schedule | Row[Any]) -> None:
    if schedule.promote != "never":
        caller.require("promote")
