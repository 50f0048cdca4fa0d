"""Routes for working the review queue. A case leaves it by an override."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from whytree.service.http.authorisation import CaseReader, Reviewer
from whytree.service.http.context import ServiceDep
from whytree.service.http.responses import json_response
from whytree.service.review import claims, worklist
from whytree.service.schemas.reviews import (
    ClaimRequest,
    NextCaseRequest,
    ReviewCase,
    ReviewQuery,
    ReviewQueue,
)

router = APIRouter(prefix="/v1/reviews", tags=["decisions"])


@router.get("", response_model=ReviewQueue)
def list_reviews(
    query: Annotated[ReviewQuery, Query()], caller: CaseReader, service: ServiceDep
) -> Response:
    """The real cases whose decision stands at `review`, and their count."""
    with service.db.read() as conn:
        return json_response(worklist.page(conn, caller, query))


@router.post(
    "/next", response_model=ReviewCase, responses={204: {"description": "No case is free."}}
)
def claim_next_review(
    caller: Reviewer, service: ServiceDep, request: NextCaseRequest | None = None
) -> Response:
    """Claim the first case that nobody else holds."""
    case = claims.claim_next(service.db, caller, request or NextCaseRequest())
    return json_response(case) if case else Response(status_code=204)


@router.post("/{decision_id}/claim", response_model=ReviewCase)
def claim_review(
    decision_id: str, caller: Reviewer, service: ServiceDep, request: ClaimRequest | None = None
) -> Response:
    """Keep other reviewers off a case for a while, or renew your claim."""
    seconds = (request or ClaimRequest()).seconds
    return json_response(claims.claim(service.db, caller, decision_id, seconds))


@router.post("/{decision_id}/release", status_code=204)
def release_review(decision_id: str, caller: Reviewer, service: ServiceDep) -> None:
    """Give up your claim. An admin can release anybody's."""
    claims.release(service.db, caller, decision_id)
