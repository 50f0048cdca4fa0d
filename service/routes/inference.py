"""The protocol's routes. Those of a model come twice: for `live`, and for a named version."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from whytree.service.auth.caller import Caller
from whytree.service.http.authorisation import needs
from whytree.service.http.context import ServiceDep
from whytree.service.http.predict import through_fastapi
from whytree.service.inference.endpoint import InferEndpoint
from whytree.service.inference.outputs import metadata_of
from whytree.service.registry.publishing import LIBRARY_VERSION
from whytree.service.registry.store import LIVE
from whytree.service.routes.health import require_readiness
from whytree.service.schemas.common import ModelName, VersionRef
from whytree.service.schemas.inference import (
    InferenceResponse,
    ModelMetadata,
    ModelReadiness,
    ServerHealth,
    ServerMetadata,
)

router = APIRouter(prefix="/v2", tags=["inference protocol"])

MODEL, VERSION = "/models/{model}", "/models/{model}/versions/{version}"
User = Annotated[Caller, Depends(needs("predict", "read"))]

# The body may be binary, so FastAPI is told of it and does not read it.
_BODY = {"application/json": {"schema": {"$ref": "#/components/schemas/InferenceRequest"}}}
_INFER: dict[str, Any] = {
    "response_model": InferenceResponse,
    "dependencies": [Depends(needs("predict"))],
    "openapi_extra": {"requestBody": {"required": True, "content": _BODY}},
}


@router.get("")
async def get_server_metadata(_caller: User) -> ServerMetadata:
    """The server's name and release."""
    return ServerMetadata(version=LIBRARY_VERSION)


@router.get("/health/live")
async def check_server_live(service: ServiceDep) -> ServerHealth:
    """The process is running. This does not ask the database."""
    return ServerHealth(ready=not service.recorder.is_failing)


@router.get("/health/ready")
def check_server_ready(service: ServiceDep) -> ServerHealth:
    """As `/readyz`."""
    require_readiness(service)
    return ServerHealth(ready=True)


@router.get(MODEL)
def get_model_metadata(model: ModelName, caller: User, service: ServiceDep) -> ModelMetadata:
    """The inputs and outputs of the live version."""
    return get_version_metadata(model, LIVE, caller, service)


@router.get(VERSION)
def get_version_metadata(
    model: ModelName, version: VersionRef, caller: User, service: ServiceDep
) -> ModelMetadata:
    """The inputs and outputs of a version."""
    _require_choice(caller, version)
    with service.db.read() as conn:
        return metadata_of(service.catalog.open(conn, model, version))


@router.get(f"{MODEL}/ready")
def check_model_ready(model: ModelName, caller: User, service: ServiceDep) -> ModelReadiness:
    """200 if the live version would decide, and 409 while the model is suspended."""
    return check_version_ready(model, LIVE, caller, service)


@router.get(f"{VERSION}/ready")
def check_version_ready(
    model: ModelName, version: VersionRef, caller: User, service: ServiceDep
) -> ModelReadiness:
    """200 if this version would decide."""
    _require_choice(caller, version)
    with service.db.read() as conn:
        return ModelReadiness(name=service.catalog.load(conn, model, version).name)


@router.post(f"{MODEL}/infer", **_INFER)
async def infer(model: ModelName, request: Request, service: ServiceDep) -> Response:
    """Decide every row with the live version, or none if one is refused. All is on record."""
    return await infer_with_version(model, LIVE, request, service)


@router.post(f"{VERSION}/infer", **_INFER)
async def infer_with_version(
    model: ModelName, version: VersionRef, request: Request, service: ServiceDep
) -> Response:
    """The same with a version of your choice, which needs the scope `read` too."""
    return await through_fastapi(request, partial(InferEndpoint(service).answer, model, version))


def _require_choice(caller: Caller, version: str) -> None:
    if version != LIVE:
        caller.require("read")
