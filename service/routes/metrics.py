"""The route that Prometheus scrapes."""

from typing import Annotated

from fastapi import APIRouter, Depends
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from whytree.service.auth.caller import Caller
from whytree.service.http.authorisation import needs
from whytree.service.http.context import ServiceDep
from whytree.service.http.prometheus import exposition

router = APIRouter(tags=["health"])


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(
    caller: Annotated[Caller, Depends(needs("metrics", "read"))], service: ServiceDep
) -> PlainTextResponse:
    """Prometheus metrics, for all the processes of this server."""
    caller.require_all_models()
    with service.db.read() as conn:
        text = exposition(conn, service.meters.read(), service.signer)
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
