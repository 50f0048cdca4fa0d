"""How a route says who may call it."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from whytree.service.auth.caller import Caller, Scope
from whytree.service.auth.identity import identify
from whytree.service.context import ServiceDep

# It only describes the header in OpenAPI; `identify` reads it.
bearer = HTTPBearer(scheme_name="bearer", auto_error=False)


def needs(*scopes: Scope) -> Callable[..., Awaitable[Caller]]:
    """A dependency that admits a key with any one of `scopes`, for the model in the path."""

    async def admit(
        request: Request, service: ServiceDep, _scheme: Annotated[object, Depends(bearer)]
    ) -> Caller:
        caller = await identify(request, service.db)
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
Auditor = Annotated[Caller, Depends(needs("audit"))]
Admin = Annotated[Caller, Depends(needs("admin"))]
