"""The caller of a request, for the guard and for the routes."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from whytree.service.auth.caller import Caller
from whytree.service.auth.keyring import authenticate, bearer_key
from whytree.service.db import Database


async def identify(request: Request, db: Database) -> Caller:
    """The caller, read from the database once a request, so that a revocation holds at once."""
    header = request.headers.get("authorization")

    def look_up() -> Caller:
        with db.read() as conn:
            return authenticate(conn, header)

    if not hasattr(request.state, "caller"):
        bearer_key(header)  # a request without a key costs the database nothing
        request.state.caller = await run_in_threadpool(look_up)
    caller: Caller = request.state.caller
    return caller
