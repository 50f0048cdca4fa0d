"""Challenges: another version answers the recorded rows, and nothing is decided."""

from typing import Annotated

from fastapi import Query, Request, Response

from whytree.service.console.forms import WINDOW, Form, filled, retry_key_in
from whytree.service.console.gate import closed_router
from whytree.service.console.rendering import page, see_other
from whytree.service.console.viewing import Viewed
from whytree.service.http.authorisation import Reader
from whytree.service.http.context import ServiceDep
from whytree.service.infra.ids import new_id
from whytree.service.jobs import store as jobs
from whytree.service.monitoring import challenges
from whytree.service.schemas.audit import LARGEST_SEQ, Paging
from whytree.service.schemas.common import Label, ModelName
from whytree.service.schemas.jobs import JobQuery
from whytree.service.schemas.monitoring import Challenge, ChallengeRequest

router = closed_router("/console/models/{model}/challenges")

RECENT_CHALLENGES, CHANGES_PER_PAGE = 20, 50


@router.get("")
def show_challenges(
    request: Request, caller: Reader, view: Viewed, service: ServiceDep
) -> Response:
    wanted = JobQuery(model=view.version.model, kind="challenge", limit=RECENT_CHALLENGES)
    with service.db.read() as conn:
        recent = jobs.page(conn, caller, wanted).items
    return page(request, "challenges", view=view, recent=recent, retry_key=new_id())


@router.post("")
def submit_challenge(caller: Reader, form: Form, service: ServiceDep, model: ModelName) -> Response:
    wanted = ChallengeRequest(**filled(form, "challenger", "version", *WINDOW))
    job = challenges.submit(service.db, service.queue, caller, model, wanted, retry_key_in(form))
    return see_other(f"/console/jobs/{job.id}")


@router.get("/{job_id}")
def show_challenge(
    request: Request,
    _caller: Reader,
    view: Viewed,
    service: ServiceDep,
    job_id: Label,
    cursor: Annotated[int | None, Query(ge=0, le=LARGEST_SEQ)] = None,
) -> Response:
    paging = Paging(cursor=cursor, limit=CHANGES_PER_PAGE)
    with service.db.read() as conn:
        changes = challenges.changes(conn, view.version.model, job_id, paging)
        job = jobs.find_job(conn, job_id)
    found = Challenge.model_validate(job.result)
    return page(request, "challenge", view=view, job=job, found=found, changes=changes)
