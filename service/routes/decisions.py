"""Routes that make decisions, and routes that look back at them."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from whytree.service.auth.caller import Caller
from whytree.service.decisions import export, history, whatif
from whytree.service.http.authorisation import CaseReader, Reader, Reviewer, needs
from whytree.service.http.context import ServiceDep
from whytree.service.http.predict import (
    KEY_PATTERN,
    PredictEndpoint,
    checked_key,
    through_fastapi,
)
from whytree.service.http.responses import JsonLines, json_response
from whytree.service.infra.weight import LIGHT_RECORDS, require_light
from whytree.service.log import search
from whytree.service.review import overrides, worklist
from whytree.service.schemas.common import ModelName, Page
from whytree.service.schemas.decisions import (
    BatchAnswer,
    BatchRequest,
    Decision,
    DecisionQuery,
    ExplainedAnswer,
    ExplainRequest,
    ExportQuery,
    Override,
    OverrideRequest,
    PredictRequest,
    RecordedDecision,
    Replay,
    ReplayRequest,
)

router = APIRouter(prefix="/v1", tags=["decisions"])

Predictor = Annotated[Caller, Depends(needs("predict"))]
IdempotencyKey = Annotated[
    str | None,
    Header(
        json_schema_extra={"pattern": f"^{KEY_PATTERN}$"},
        description="Unique to this request. A retry with it gets the same answer, recorded once.",
    ),
]


@router.post("/models/{model}/predict", response_model=Decision)
async def predict(
    model: ModelName,
    body: PredictRequest,
    request: Request,
    _caller: Predictor,
    service: ServiceDep,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Decide one row. The decision is on record before it is returned, and so is a refusal."""
    return await through_fastapi(request, partial(PredictEndpoint(service).answer, model, False))


@router.post("/models/{model}/predict/batch", response_model=BatchAnswer)
async def predict_batch(
    model: ModelName,
    body: BatchRequest,
    request: Request,
    _caller: Predictor,
    service: ServiceDep,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Decide many rows with one version, in one commit. Results are in the order of the rows."""
    return await through_fastapi(request, partial(PredictEndpoint(service).answer, model, True))


@router.post("/models/{model}/explain", response_model=ExplainedAnswer)
def explain_row(
    model: ModelName, body: ExplainRequest, _caller: Reader, service: ServiceDep
) -> Response:
    """What a row would get, and what would change that. It is no decision, and is not recorded."""
    with service.db.read() as conn:
        return json_response(whatif.explain_row(conn, service.catalog, model, body))


@router.get("/decisions", response_model=Page[RecordedDecision])
def search_decisions(
    query: Annotated[DecisionQuery, Query()], caller: Reader, service: ServiceDep
) -> Response:
    """The decisions that match every filter given."""
    with service.db.read() as conn:
        return json_response(dict(history.find(conn, caller, query)))


@router.get(
    "/decisions/export", response_class=JsonLines, responses={200: {"content": {"text/csv": {}}}}
)
def export_decisions(
    query: Annotated[ExportQuery, Query()], caller: Reader, service: ServiceDep
) -> StreamingResponse:
    """Every decision that matches, oldest first."""
    criteria = history.criteria(caller, query, newest_first=False)
    with service.db.read() as conn:
        require_light(len(search.span_of(conn, criteria)) <= LIGHT_RECORDS)
    headers = {"Content-Disposition": f'attachment; filename="decisions.{query.format}"'}
    if query.format == "csv":
        return StreamingResponse(export.csv_lines(service.db, criteria), 200, headers, "text/csv")
    return JsonLines(export.json_lines(service.db, criteria), 200, headers)


@router.get("/decisions/{decision_id}", response_model=RecordedDecision)
def get_decision(decision_id: str, caller: CaseReader, service: ServiceDep) -> Response:
    """The answer as it was given, with its row and what has happened to it since."""
    with service.db.read() as conn:
        worklist.require_visible(conn, caller, decision_id)
        return json_response(history.get(conn, caller, decision_id))


@router.get("/decisions/{decision_id}/explain", response_model=ExplainedAnswer)
def explain_decision(
    decision_id: str, caller: CaseReader, service: ServiceDep, tree_paths: bool = False
) -> Response:
    """A past decision in plain language, and what would have changed it."""
    with service.db.read() as conn:
        worklist.require_visible(conn, caller, decision_id)
        return json_response(
            whatif.explain_decision(conn, service.catalog, caller, decision_id, tree_paths)
        )


@router.post("/decisions/{decision_id}/replay", response_model=Replay)
def replay_decision(
    decision_id: str, caller: Reader, service: ServiceDep, body: ReplayRequest | None = None
) -> Response:
    """Answer the recorded row again, with its own version or another. Nothing is recorded."""
    ref = body.version if body else None
    with service.db.read() as conn:
        return json_response(whatif.replay(conn, service.catalog, caller, decision_id, ref))


@router.post("/decisions/{decision_id}/override", status_code=201, response_model=Override)
def override_decision(
    decision_id: str,
    body: OverrideRequest,
    caller: Reviewer,
    service: ServiceDep,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Record that a person decided otherwise, and why. The original decision is not changed."""
    if idempotency_key is not None:
        checked_key(idempotency_key)
    return json_response(
        overrides.override(service.db, caller, decision_id, body, idempotency_key), 201
    )
