"""Route classes for every page: authentication, CSRF checks and security headers."""

import secrets
from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from whytree.core.errors import WhytreeError
from whytree.service.console import sign_ins
from whytree.service.console.rendering import page, see_other
from whytree.service.http.authorisation import identify
from whytree.service.http.problems import HEADERS, invalid_request
from whytree.service.infra.errors import DATABASE_FAILURES, as_problem
from whytree.service.schemas.problem import Problem

COOKIE = "whytree_sign_in"
SIGN_IN = "/console/sign-in"
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
REFUSALS = (Problem, WhytreeError, ValidationError, RequestValidationError, HTTPException)


def problem_of(error: Exception) -> Problem:
    if isinstance(error, ValidationError | RequestValidationError):
        return invalid_request(error)
    if isinstance(error, HTTPException):
        return Problem(error.status_code, "bad_form", error.detail)
    return as_problem(error)


class OpenPage(APIRoute):
    """A route that answers with a page, even when it refuses."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        answer = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                if request.method == "POST":
                    _require_same_site(request)
                await self.admit(request)
                response = await answer(request)
            except (*REFUSALS, *DATABASE_FAILURES) as error:
                response = _refusal(request, problem_of(error))
            for name, value in SECURITY_HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return guarded

    async def admit(self, request: Request) -> None:
        """Authenticate the request. An open page needs no key."""


class ClosedPage(OpenPage):
    """A route for a caller with a key or a sign-in. Its scopes are declared as the API's are."""

    async def admit(self, request: Request) -> None:
        db = request.app.state.service.db
        cookie = request.cookies.get(COOKIE)
        if not cookie or "authorization" in request.headers:
            request.state.authorization = request.headers.get("authorization")
            await identify(request)
            return
        key = await run_in_threadpool(sign_ins.key_of, db, cookie)
        if key is None:
            raise Problem(401, "sign_in_ended", "This sign-in has ended.")
        request.state.authorization = f"Bearer {key}"
        await identify(request, request.state.authorization)
        request.state.form_token = sign_ins.form_token(cookie)
        if request.method == "POST":
            _require_token(request)


def closed_router(prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, route_class=ClosedPage)


def _require_same_site(request: Request) -> None:
    """A browser says where a form was sent from, in a header that no page can set."""
    headers = request.headers
    if "sec-fetch-site" in headers:
        is_ours = headers["sec-fetch-site"] in ("same-origin", "none")
    else:
        origin = headers.get("origin")
        is_ours = origin is None or origin.partition("://")[2] == headers.get("host")
    if not is_ours:
        raise Problem(403, "cross_site", "This form was sent from another site. Nothing was done.")


def _require_token(request: Request) -> None:
    """The token is in the form's address, so that it is checked before any upload is read."""
    sent = request.query_params.get("token", "")
    if not secrets.compare_digest(sent.encode(), request.state.form_token.encode()):
        detail = "This form is not from this sign-in. Nothing was done: reload its page and retry."
        raise Problem(403, "bad_form_token", detail)


def _refusal(request: Request, problem: Problem) -> Response:
    if problem.status == 401 and "authorization" not in request.headers:
        return _to_sign_in(request)
    response = page(request, "problem", problem.status, problem=problem)
    response.headers.update(HEADERS.get(problem.status, {}))
    return response


def _to_sign_in(request: Request) -> Response:
    query = {"ended": "true"} if COOKIE in request.cookies else {}
    if request.method == "GET" and request.url.path != "/":
        query["next"] = f"{request.url.path}?{request.url.query}".rstrip("?")
    response = see_other(f"{SIGN_IN}?{urlencode(query)}".rstrip("?"))
    response.delete_cookie(COOKIE, httponly=True)
    return response
