"""Signing in and out, and the files that every page loads."""

import re
from importlib.resources import files
from typing import Literal

from fastapi import APIRouter, Request, Response

from whytree.service.auth.keyring import digest
from whytree.service.console import sign_ins
from whytree.service.console.forms import Form
from whytree.service.console.gate import COOKIE, SIGN_IN, OpenPage
from whytree.service.console.rendering import page, see_other
from whytree.service.http.context import ServiceDep
from whytree.service.schemas.problem import Problem

router = APIRouter(route_class=OpenPage)

Asset = Literal[
    "console.css", "figures.css", "forms.css", "console.js", "forms.js", "lists.js", "icon.svg"
]
MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
OUR_PAGE = re.compile(r"/console/[!-~]*")


@router.get("/console/static/{name}")
def get_console_asset(request: Request, name: Asset) -> Response:
    content = (files("whytree.service.console") / "static" / name).read_text("utf-8")
    headers = {"Cache-Control": "no-cache", "ETag": f'"{digest(content)}"'}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(None, 304, headers)
    return Response(content, 200, headers, MEDIA_TYPES[name.rpartition(".")[2]])


@router.get(SIGN_IN)
def show_sign_in(request: Request, next: str | None = None, ended: bool = False) -> Response:
    return page(request, "sign_in", next=next, ended=ended, problem=None)


@router.post(SIGN_IN)
def sign_in(request: Request, form: Form, service: ServiceDep, next: str = "/") -> Response:
    try:
        cookie = sign_ins.begin(service.db, str(form.get("key", "")))
    except Problem as problem:
        return page(request, "sign_in", 401, next=next, ended=False, problem=problem)
    response = see_other(next if OUR_PAGE.fullmatch(next) else "/")
    # The Origin header shows HTTPS even behind a proxy that does not forward the scheme.
    is_secure = request.headers.get("origin", str(request.url)).startswith("https:")
    response.set_cookie(COOKIE, cookie, httponly=True, samesite="lax", secure=is_secure)
    return response


@router.post("/console/sign-out")
def sign_out(request: Request, service: ServiceDep) -> Response:
    sign_ins.end(service.db, request.cookies.get(COOKIE, ""))
    response = see_other(SIGN_IN)
    response.delete_cookie(COOKIE, httponly=True)
    return response
