"""Where a request is authorised: its key is looked up, and checked for the scopes of its route."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool

from whytree.service.auth.caller import Caller
from whytree.service.auth.keyring import authenticate, bearer_key
from whytree.service.http.context import ServiceDep
from whytree.service.schemas.keys import Scope

# It only describes the header in OpenAPI; `identify` reads it.
bearer = HTTPBearer(scheme_name="bearer", auto_error=False)


def needs(*scopes: Scope) -> Callable[..., Awaitable[Caller]]:
    """A dependency that admits a key with any one of `scopes`, for the model in the path."""

    async def admit(
        request: Request, service: ServiceDep, _scheme: Annotated[object, Depends(bearer)]
    ) -> Caller:
        caller = await identify(request)
        if not any(map(caller.has, scopes)):
            raise caller.lacks(*scopes)
        if "model" in request.path_params:
            caller.require_model(request.path_params["model"])
        return caller

    return admit


Reader = Annotated[Caller, Depends(needs("read"))]
Trainer = Annotated[Caller, Depends(needs("train"))]
Promoter = Annotated[Caller, Depends(needs("promote"))]
Reviewer = Annotated[Caller, Depends(needs("review"))]
CaseReader = Annotated[Caller, Depends(needs("read", "review"))]
Auditor = Annotated[Caller, Depends(needs("audit"))]
EvidenceReader = Annotated[Caller, Depends(needs("read", "audit"))]
Admin = Annotated[Caller, Depends(needs("admin"))]


async def identify(request: Request, header: str | None = None) -> Caller:
    """The caller, read from the database once a request, so that a revocation holds at once.

    It also notes whether the alarm stands, which the response then tells the caller.
    """
    header, service = header or request.headers.get("authorization"), request.app.state.service

    def look_up() -> Caller:
        with service.db.read() as conn:
            caller = authenticate(conn, header)
            request.state.alarm = service.signer.is_alarmed(conn)
            return caller

    if not hasattr(request.state, "caller"):
        bearer_key(header)  # a request without a key costs the database nothing
        request.state.caller = await run_in_threadpool(look_up)
    caller: Caller = request.state.caller
    return caller
