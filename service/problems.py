"""Turns every exception into a problem document."""

import json
import logging
import sqlite3
from http import HTTPStatus
from typing import Any

import psycopg
import sqlalchemy.exc
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from whytree.core.errors import WhytreeError
from whytree.service.errors import Problem

logger = logging.getLogger("whytree")

MEDIA_TYPE = "application/problem+json"
MOST_ERRORS_SHOWN = 20
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "1"},
}
DATABASE_FAILURES = (
    sqlalchemy.exc.OperationalError,
    sqlalchemy.exc.InterfaceError,
    sqlalchemy.exc.InternalError,  # a session that timed out, or a server that became a standby
    sqlalchemy.exc.TimeoutError,
    sqlite3.OperationalError,
    psycopg.OperationalError,
)


def as_problem(error: BaseException) -> Problem:
    """What the caller is told about `error`. A bug becomes a 500 that gives nothing away."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, WhytreeError):
        members = {"feature": error.feature} if error.feature else {}
        return Problem(422, error.code, error.message, **members)
    if isinstance(error, RequestValidationError):
        return invalid_request(error)
    if isinstance(error, HTTPException):
        return Problem(error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail)
    if isinstance(error, DATABASE_FAILURES):
        logger.warning("The database failed: %s", getattr(error, "orig", error))
        return Problem(503, "database_unavailable", "The database is unavailable or full. Retry.")
    return Problem(500, "internal_error", "The server failed. Its log has the cause.")


def invalid_request(error: RequestValidationError | ValidationError) -> Problem:
    """A 422 that names each field which pydantic refused."""
    faults = [_fault(entry) for entry in error.errors()[:MOST_ERRORS_SHOWN]]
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


def problem_document(problem: Problem) -> dict[str, Any]:
    return {
        "type": "about:blank",
        "title": HTTPStatus(problem.status).phrase,
        "status": problem.status,
        "code": problem.code,
        "detail": problem.detail,
        **problem.members,
    }


def problem_response(error: BaseException) -> Response:
    """The answer to `error`. A response is an ASGI app, so raw routes can await it."""
    problem = as_problem(error)
    headers = error.headers if isinstance(error, HTTPException) else HEADERS.get(problem.status)
    # The standard encoder escapes lone surrogates, which a detail may quote from the request.
    body = json.dumps(problem_document(problem), default=str)
    return Response(body, problem.status, headers, MEDIA_TYPE)


def install_handlers(app: FastAPI) -> None:
    async def handle(_request: Request, error: Exception) -> Response:
        return problem_response(error)

    expected = (Problem, WhytreeError, RequestValidationError, HTTPException, *DATABASE_FAILURES)
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, handle)
