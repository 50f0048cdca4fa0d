"""What the API description says beyond what FastAPI works out, and the page that shows it."""

from importlib.resources import files
from typing import Any, Literal

from fastapi import APIRouter, FastAPI, Request
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse
from pydantic.json_schema import models_json_schema

from whytree.service.http.problems import MEDIA_TYPE, speaks_inference_protocol
from whytree.service.schemas.common import ProblemDocument
from whytree.service.schemas.inference import InferenceError, InferenceRequest

DESCRIPTION = """
Learns decision trees from a table and serves them. Every answer comes with the path that produced
it, and is on the audit log before the caller sees it.

Upload a dataset, submit a training job, wait for it, and predict.
Send a key as `Authorization: Bearer KEY`. Errors are RFC 9457 problem documents, except under
`/v2`, which is the Open Inference Protocol.
"""

_SCHEMAS = "#/components/schemas/"
_UNSEEN_BY_FASTAPI = (ProblemDocument, InferenceError, InferenceRequest)

Asset = Literal["swagger-ui-bundle.js", "swagger-ui.css", "favicon-32x32.png"]

router = APIRouter(prefix="/docs", include_in_schema=False)


@router.get("")
async def show_docs(request: Request) -> HTMLResponse:
    """Swagger UI, which asks no other host for anything."""
    root = request.scope.get("root_path", "")
    return get_swagger_ui_html(
        openapi_url=f"{root}/openapi.json",
        title="whytree API",
        swagger_js_url=f"{root}/docs/swagger-ui-bundle.js",
        swagger_css_url=f"{root}/docs/swagger-ui.css",
        swagger_favicon_url=f"{root}/docs/favicon-32x32.png",
        swagger_ui_parameters={"validatorUrl": None, "displayOperationId": True},
    )


@router.get("/{asset}")
async def get_docs_asset(asset: Asset) -> FileResponse:
    return FileResponse(str(files("fastapi_swagger.resources") / asset))


def describe_problems(app: FastAPI) -> None:
    """Every route fails with a problem document, and none in FastAPI's own format."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        schemas = _further_schemas() | document["components"]["schemas"]
        for unused in ("HTTPValidationError", "ValidationError"):
            schemas.pop(unused, None)
        document["components"]["schemas"] = schemas
        for path, operations in document["paths"].items():
            for operation in operations.values():
                operation["responses"].pop("422", None)
                operation["responses"].update(_failures(path))
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _further_schemas() -> dict[str, Any]:
    _, found = models_json_schema(
        [(kind, "validation") for kind in _UNSEEN_BY_FASTAPI], ref_template=_SCHEMAS + "{model}"
    )
    return dict(found["$defs"])


def _failures(path: str) -> dict[str, Any]:
    if speaks_inference_protocol(path):
        content = {"application/json": {"schema": {"$ref": f"{_SCHEMAS}InferenceError"}}}
    else:
        content = {MEDIA_TYPE: {"schema": {"$ref": f"{_SCHEMAS}ProblemDocument"}}}
    return {
        "4XX": {"description": "Refused. The body says why and what to do.", "content": content},
        "5XX": {"description": "Not done. After a 503, retry.", "content": content},
    }
