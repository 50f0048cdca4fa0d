"""Answers every exception with a problem document."""

import json
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.types import Scope

from whytree.core.errors import WhytreeError
from whytree.service.infra.errors import DATABASE_FAILURES, as_problem
from whytree.service.schemas.problem import Problem, problem_document

MEDIA_TYPE = "application/problem+json"
MOST_ERRORS_SHOWN = 20
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "1"},
}


def invalid_request(error: RequestValidationError | ValidationError) -> Problem:
    """A 422 that names each field which pydantic refused."""
    entries = error.errors()[:MOST_ERRORS_SHOWN]
    # A list counts as too short once its bad items are left out, which is no fault of its own.
    outer = {entry["loc"][:size] for entry in entries for size in range(len(entry["loc"]))}
    faults = [_fault(e) for e in entries if not (e["type"] == "too_short" and e["loc"] in outer)]
    detail = "; ".join(f"{fault['field']}: {fault['message']}" for fault in faults)
    return Problem(422, "invalid_request", detail, errors=faults)


def _fault(entry: Any) -> dict[str, str]:
    if entry["type"] == "json_invalid":
        return {"field": "body", "message": f"not valid JSON ({entry['ctx']['error']})"}
    # pydantic also names the member of a union that it tried, which is no field of the caller's.
    place = [part for part in map(str, entry["loc"]) if not part.startswith("constrained-")]
    if place[:1] == ["body"]:
        place = place[1:]
    message = entry["msg"].removeprefix("Value error, ")
    if entry["type"] == "extra_forbidden":
        message = "unknown field"
    elif isinstance(entry.get("input"), bytes):
        message = "send a JSON object, with the header Content-Type: application/json"
    elif isinstance(entry.get("input"), str | int | float):
        message += f" (got {entry['input']!r:.80})"
    return {"field": ".".join(place) or "body", "message": message}


def speaks_inference_protocol(path: str) -> bool:
    return path == "/v2" or path.startswith("/v2/")


def problem_response(error: BaseException, scope: Scope) -> Response:
    """The answer to `error`. A response is an ASGI app, so raw routes can await it."""
    if isinstance(error, RequestValidationError):
        problem = invalid_request(error)
    elif isinstance(error, HTTPException):
        problem = Problem(
            error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail
        )
    else:
        problem = as_problem(error)
    headers = error.headers if isinstance(error, HTTPException) else HEADERS.get(problem.status)
    scope["problem_code"] = problem.code  # for the process log
    document, media_type = problem_document(problem), MEDIA_TYPE
    if speaks_inference_protocol(scope["path"]):
        document = {"error": problem.detail, "code": problem.code, **problem.members}
        media_type = "application/json"
    # The standard encoder escapes lone surrogates, which a detail may quote from the request.
    return Response(json.dumps(document, default=str), problem.status, headers, media_type)


def install_handlers(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Response:
        return problem_response(error, request.scope)

    expected = (Problem, WhytreeError, RequestValidationError, HTTPException, *DATABASE_FAILURES)
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, handle)
