"""What the API description says beyond what FastAPI works out from the routes."""

from typing import Any

from fastapi import FastAPI

from whytree.service.problems import MEDIA_TYPE
from whytree.service.schemas.common import ProblemDocument

DESCRIPTION = """
Learns decision trees from a table and serves them. Every answer comes with the path that produced
it, and is on the audit log before the caller sees it.

Upload a dataset, submit a training job, wait for it, and predict.
Send a key as `Authorization: Bearer KEY`. Errors are RFC 9457 problem documents.
"""

_PROBLEM = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}}
_FAILURES = {
    "4XX": {"description": "Refused. `detail` says why and what to do.", "content": _PROBLEM},
    "5XX": {"description": "Not done. After a 503, retry.", "content": _PROBLEM},
}


def describe_problems(app: FastAPI) -> None:
    """Every route fails with a problem document, and none in FastAPI's own format."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        schemas = document["components"]["schemas"]
        schemas.setdefault("ProblemDocument", ProblemDocument.model_json_schema())
        for unused in ("HTTPValidationError", "ValidationError"):
            schemas.pop(unused, None)
        for operations in document["paths"].values():
            for operation in operations.values():
                operation["responses"].pop("422", None)
                operation["responses"].update(_FAILURES)
        return document

    app.openapi = openapi  # type: ignore[method-assign]
