"""Refuses a request that is too large or cannot be stored, before a route spends anything on it."""

import re

from fastapi import FastAPI, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from whytree.service.http.authorisation import identify
from whytree.service.http.bodies import Body, parse_json
from whytree.service.http.problems import problem_response
from whytree.service.infra.errors import DATABASE_FAILURES
from whytree.service.infra.limits import Limits
from whytree.service.infra.weight import LIGHT_BYTES, LIGHT_FORM_BYTES, require_light
from whytree.service.schemas.problem import Problem

UPLOAD_PATH = re.compile(r"/(v1|console)/datasets|/v1/models/[^/]+/outcomes/file")


class RequestGuard:
    """Middleware for every route but those that decide, which read their own `Body`.

    A route runs only once its body is here, whether or not it reads one. Only files are streamed.
    """

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self.app = app
        self.limits = limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                receive = await self._admit(Request(scope), scope["body"])
            except (Problem, *DATABASE_FAILURES) as error:
                return await problem_response(error, scope)(scope, receive, send)
            except ClientDisconnect:
                return None
        return await self.app(scope, receive, send)

    async def _admit(self, request: Request, body: Body) -> Receive:
        scope = request.scope
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            raise _holds_nul("address")
        if body.declared == 0:
            return body.replay()
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        is_form = path.startswith("/console/")  # the console checks its own sign-in
        if not is_form:
            await identify(request)  # no stranger's body is read
        if scope["method"] == "POST" and UPLOAD_PATH.fullmatch(path):
            stream = body.stream("upload_bytes", self.limits)
            is_small = (body.declared or LIGHT_BYTES) <= LIGHT_FORM_BYTES
            if is_small and not path.endswith("/datasets"):  # kept, for it may yet prove heavy
                await body.read("upload_bytes", self.limits)
                return body.replay()
            # A dataset is only copied to a file here, and a process of its own reads that.
            require_light(path.endswith("/datasets") and (is_small or not is_multipart(request)))
            return stream
        if is_form:
            await body.read("row_bytes", self.limits, LIGHT_FORM_BYTES)
        elif content := await body.read("body_bytes", self.limits):
            await run_in_threadpool(_check_json, content, self.limits)
        return body.replay()


def is_multipart(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


def _check_json(content: bytes, limits: Limits) -> None:
    parse_json(content, limits)
    if b"\\u0000" in content and b"\\u0000" in content.replace(b"\\\\", b""):
        raise _holds_nul("body")


def _holds_nul(place: str) -> Problem:
    return Problem(422, "nul_character", f"The {place} holds a NUL character. Remove it.")


def install_guards(app: FastAPI, limits: Limits) -> None:
    app.add_middleware(RequestGuard, limits=limits)
