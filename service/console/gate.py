"""Route classes for every page: authentication, CSRF checks, refusals and security headers."""

import secrets
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from whytree.core.errors import WhytreeError
from whytree.service.console import sign_ins
from whytree.service.console.plain_words import NEXT_STEPS, slips_of
from whytree.service.console.rendering import link, page, see_other
from whytree.service.http.authorisation import identify
from whytree.service.http.problems import HEADERS, invalid_request, problem_response
from whytree.service.infra.errors import DATABASE_FAILURES, as_problem
from whytree.service.log import alarm
from whytree.service.log.integrity import Fault
from whytree.service.schemas.problem import Problem

COOKIE = "whytree_sign_in"
SIGN_IN = "/console/sign-in"
SENT_BY_SCRIPT = "whytree-form"  # the header of a form that forms.js sends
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
                if isinstance(error, Problem) and error.code == "record_altered":
                    await run_in_threadpool(report_altered, request, error.members["seq"])
                response = _refusal(request, error)
            return _finished(request, response)

        return guarded

    async def admit(self, request: Request) -> None:
        """Authenticate the request. An open page needs no key."""


class ClosedPage(OpenPage):
    """A route for a caller with a key or a sign-in. Its scopes are declared as the API's are."""

    async def admit(self, request: Request) -> None:
        await _authenticate(request)
        if request.method == "POST" and hasattr(request.state, "form_token"):
            _require_token(request)


def install_error_pages(app: FastAPI) -> None:
    """Outside the API's addresses, a browser gets a page for a wrong address or a failure."""

    async def handle(request: Request, error: Exception) -> Response:
        is_api = request.url.path.startswith(("/v1/", "/v2"))
        if is_api or "text/html" not in request.headers.get("accept", ""):
            return problem_response(error, request.scope)
        if isinstance(error, HTTPException):
            error = Problem(error.status_code, "no_such_page", "There is no page at this address.")
            with suppress(Problem, *DATABASE_FAILURES):
                await _authenticate(request)  # only to show the navigation
        return _finished(request, _refusal(request, error))

    for status in (404, 405, 500):
        app.add_exception_handler(status, handle)


def closed_router(prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, route_class=ClosedPage)


def report_altered(request: Request, seq: int) -> None:
    """Raise the log's alarm, so that undoing the edit does not hide that it was seen."""
    fault = Fault(seq, f"Record {seq} did not match its hash when it was opened.")
    with suppress(*DATABASE_FAILURES):  # the page still says what it found
        alarm.sound(request.app.state.service.db, fault, request.state.caller.name)
    request.state.alarm = True


async def _authenticate(request: Request) -> None:
    cookie = request.cookies.get(COOKIE)
    if not cookie or "authorization" in request.headers:
        request.state.authorization = request.headers.get("authorization")
        await identify(request)
        return
    key = await run_in_threadpool(sign_ins.key_of, request.app.state.service.db, cookie)
    if key is None:
        raise Problem(401, "sign_in_ended", "This sign-in has ended.")
    request.state.authorization = f"Bearer {key}"
    await identify(request, request.state.authorization)
    request.state.form_token = sign_ins.form_token(cookie)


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
        detail = (
            "This form is not from this sign-in, so nothing was done. "
            "Check who is signed in, and send it again."
        )
        raise Problem(403, "bad_form_token", detail)


def _finished(request: Request, response: Response) -> Response:
    """A script would follow a redirect unseen, so it is told the address and goes there itself."""
    if response.status_code == 303 and SENT_BY_SCRIPT in request.headers:
        response.status_code = 200
    for name, value in SECURITY_HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _refusal(request: Request, error: Exception) -> Response:
    """A page, from which forms.js takes the words to put in the form that was refused."""
    problem = problem_of(error)
    if problem.status == 401 and "authorization" not in request.headers:
        return _to_sign_in(request)
    data = {"slips": slips_of(error, problem), "step": _next_step(request, problem)}
    response = page(request, "problem", problem.status, problem=problem, **data)
    response.headers.update(HEADERS.get(problem.status, {}))
    return response


def _next_step(request: Request, problem: Problem) -> tuple[str, str] | None:
    """The text and the address of a link."""
    if problem.code not in NEXT_STEPS:
        is_stale = problem.status == 409 or problem.code == "bad_form_token"
        origin = _page_of_form(request) if is_stale and request.method == "POST" else None
        return ("See the page as it is now", origin) if origin else None
    text, address, scope = NEXT_STEPS[problem.code]
    known = problem.members | request.path_params
    if not request.state.caller.has(scope) or ("{model}" in address and "model" not in known):
        return None
    return text, link(address.format_map(known), version=problem.members.get("version"))


def _page_of_form(request: Request) -> str | None:
    origin = urlsplit(request.headers.get("referer", ""))
    is_ours = origin.path.startswith("/console/")
    return f"{origin.path}?{origin.query}".rstrip("?") if is_ours else None


def _to_sign_in(request: Request) -> Response:
    if SENT_BY_SCRIPT in request.headers:
        return page(request, "sign_in", 401, next=None, ended=True, problem=None)
    here = f"{request.url.path}?{request.url.query}".rstrip("?")
    wanted = here if request.method == "GET" else _page_of_form(request)
    ended = "true" if COOKIE in request.cookies else None
    response = see_other(link(SIGN_IN, ended=ended, next=None if wanted == "/" else wanted))
    response.delete_cookie(COOKIE, httponly=True)
    return response
