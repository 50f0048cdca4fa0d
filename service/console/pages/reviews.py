"""The review queue, and claims on its cases. A case is settled on its decision's page."""

from fastapi import Request, Response

from whytree.service.console.forms import Form, filled
from whytree.service.console.gate import closed_router
from whytree.service.console.rendering import link, page, see_other
from whytree.service.console.searching import model_named
from whytree.service.http.authorisation import CaseReader, Reviewer
from whytree.service.http.context import ServiceDep
from whytree.service.log.integrity import read_as_is
from whytree.service.review import claims, worklist
from whytree.service.schemas.reviews import CLAIM_SECONDS, NextCaseRequest, ReviewQuery

router = closed_router("/console/review")

CASES_PER_PAGE = 50
QUEUE_FIELDS = ("model", "order")  # they go from page to page, so that "next" keeps to them


@router.get("")
def show_review_queue(request: Request, caller: CaseReader, service: ServiceDep) -> Response:
    given = filled(request.query_params, *request.query_params)
    with read_as_is(service.db) as conn:
        if "model" in given:
            given["model"] = model_named(conn, caller, given["model"])
        query = ReviewQuery.model_validate(given | {"limit": CASES_PER_PAGE})
        found, counts = worklist.page(conn, caller, query), worklist.counts(conn, caller)
    return page(request, "reviews", found=found, counts=counts, queue=filled(given, *QUEUE_FIELDS))


@router.post("/next")
def take_next_case(caller: Reviewer, form: Form, service: ServiceDep) -> Response:
    wanted = NextCaseRequest(**filled(form, *QUEUE_FIELDS, "after"))
    case = claims.claim_next(service.db, caller, wanted)
    address = f"/console/decisions/{case['id']}" if case else "/console/review"
    return see_other(link(address, **filled(form, *QUEUE_FIELDS)))


@router.post("/{decision_id}/claim")
def claim_case(caller: Reviewer, form: Form, service: ServiceDep, decision_id: str) -> Response:
    case = claims.claim(service.db, caller, decision_id, CLAIM_SECONDS)
    return see_other(link(f"/console/decisions/{case['id']}", **filled(form, *QUEUE_FIELDS)))


@router.post("/{decision_id}/release")
def release_case(caller: Reviewer, form: Form, service: ServiceDep, decision_id: str) -> Response:
    claims.release(service.db, caller, decision_id)
    return see_other(link("/console/review", **filled(form, *QUEUE_FIELDS)))
