"""Refuses a request that is too large or cannot be stored, before a route spends anything on it."""

import re
from typing import Any

import orjson
from fastapi import FastAPI, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whytree.service.auth.identity import identify
from whytree.service.errors import Problem
from whytree.service.failures import DATABASE_FAILURES
from whytree.service.limits import Limits
from whytree.service.problems import problem_response

UPLOAD_PATH = re.compile(r"/(v1|console)/datasets|/v1/models/[^/]+/outcomes/file")
ESCAPED_NUL = re.compile(rb"(?<!\\)(?:\\\\)*\\u0000")


def too_large(limit: str, limits: Limits) -> Problem:
    detail = (
        f"The request is larger than {getattr(limits, limit):,} bytes. "
        f"Send less at a time, or raise WHYTREE_LIMITS__{limit.upper()}."
    )
    return Problem(413, "too_large", detail, limit=limit)


def parse_json(body: bytes, limits: Limits) -> Any:
    """Standard JSON only: no NaN, no number beyond a float, no lone surrogate, no deep nesting."""
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise Problem(422, "invalid_json", f"The body is not valid JSON: {error}.") from None
    # Counting brackets is nearly free, and clears every ordinary request for one decision.
    if (brackets := body.count(b"{") + body.count(b"[")) > limits.nesting:
        _check_nesting(document, brackets, limits.nesting)
    return document


def _check_nesting(document: Any, brackets: int, deepest: int) -> None:
    """Goes down while enough brackets are left to nest too deep, so not into a batch's rows."""
    level = [document] if isinstance(document, dict | list) else []
    for depth in range(1, deepest + 1):
        brackets -= len(level)
        if depth + brackets <= deepest:
            return
        level = [
            inner
            for outer in level
            for inner in (outer.values() if type(outer) is dict else outer)
            if type(inner) is dict or type(inner) is list
        ]
    if level:
        detail = f"The body nests arrays and objects more than {deepest} deep. Flatten it."
        raise Problem(422, "too_deep", detail, limit="nesting")


def _check_body(body: bytes, limits: Limits) -> None:
    parse_json(body, limits)
    if b"\\u0000" in body and ESCAPED_NUL.search(body):
        raise _holds_nul("body")


def _holds_nul(place: str) -> Problem:
    return Problem(422, "nul_character", f"The {place} holds a NUL character. Remove it.")


def _capped(request: Request, limit: str, limits: Limits) -> Receive:
    """The request's stream, which raises at the first byte too many, declared or not."""
    room: int = getattr(limits, limit)
    if int(request.headers.get("content-length", 0)) > room:
        raise too_large(limit, limits)

    async def receive() -> Message:
        nonlocal room
        message = await request.receive()
        room -= len(message.get("body", b""))
        if room < 0:
            raise too_large(limit, limits)
        return message

    return receive


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


class RequestGuard:
    """Middleware for every route but those that decide, which call `parse_json` themselves."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self.app = app
        self.limits = limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                receive = await self._admit(Request(scope, receive))
            except (Problem, *DATABASE_FAILURES) as error:
                return await problem_response(error, scope)(scope, receive, send)
            except ClientDisconnect:
                return None
        return await self.app(scope, receive, send)

    async def _admit(self, request: Request) -> Receive:
        scope = request.scope
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            raise _holds_nul("address")
        if not _has_body(request):
            return request.receive
        path = scope["path"].removeprefix(scope.get("root_path", "")).rstrip("/")
        is_form = path.startswith("/console/")  # the console checks its sign-in before it reads one
        if not is_form:
            await identify(request, request.app.state.service.db)  # no stranger's body is read
        if UPLOAD_PATH.fullmatch(path):
            return _capped(request, "upload_bytes", self.limits)
        if is_form:
            return _capped(request, "row_bytes", self.limits)
        stream = Request(scope, _capped(request, "body_bytes", self.limits))
        if body := await stream.body():
            await run_in_threadpool(_check_body, body, self.limits)
        return _replaying(body, request.receive)


def _has_body(request: Request) -> bool:
    headers = request.headers
    return "transfer-encoding" in headers or headers.get("content-length", "0") != "0"


def install_guards(app: FastAPI, limits: Limits) -> None:
    app.add_middleware(RequestGuard, limits=limits)
