"""Gives each request an id, counts it, and writes it to the process log if that is wanted."""

import logging
import re
import secrets
from itertools import count
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whytree.service.infra.process_log import REQUEST_ID
from whytree.service.infra.settings import Settings
from whytree.service.infra.weight import TooHeavy
from whytree.service.metrics.meter import Meter
from whytree.service.schemas.audit import ALARM_HEADER, ALARM_NOTICE

logger = logging.getLogger("whytree.requests")

ID_HEADER = b"x-request-id"
UNROUTED = "unrouted"  # no such path, or refused before a route was looked for
ABANDONED = 499  # the caller left before an answer began, as nginx counts it
MOVED = 0  # to the background process, which counts it

# A UUID, with or without its hyphens. Anything else might name a person.
_FROM_A_PROXY = re.compile(rb"(?i)[0-9a-f]{32}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ALARM = (ALARM_HEADER.lower().encode(), ALARM_NOTICE.message.encode())
_LOWEST_STATUS_LOGGED = {"all": 0, "failed": 400, "none": 1000}


class RequestMiddleware:
    def __init__(self, meter: Meter, settings: Settings) -> None:
        self._latencies = meter.requests
        self._lowest_logged = _LOWEST_STATUS_LOGGED[settings.log_requests]
        self._id_form = secrets.token_hex(10).encode() + b"%012x"
        self._numbers = count()

    def begin(self, given: bytes | None) -> tuple[bytes, bytes]:
        """The request's id, as a header. Whatever is logged on its behalf will carry it."""
        if given is None or not _FROM_A_PROXY.fullmatch(given):
            given = self._id_form % next(self._numbers)
        REQUEST_ID.set(given)
        return ID_HEADER, given

    def end(self, scope: Scope, route: str, status: int, started: float) -> None:
        if status == MOVED:
            return
        seconds = perf_counter() - started
        self._latencies[route, status].observe(seconds)
        if status >= self._lowest_logged:
            fields = {"route": route, "status": status, "duration_ms": round(1000 * seconds, 2)}
            fields["code"] = scope.get("problem_code")
            logger.info("%s answered %d.", route, status, extra={"fields": fields})

    async def run(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        """Let `app` answer a request, with an id, and count it."""
        started, status = perf_counter(), ABANDONED
        header = self.begin(dict(scope["headers"]).get(ID_HEADER))

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                added = [header, _ALARM] if scope.get("state", {}).get("alarm") else [header]
                message = {**message, "headers": [*message.get("headers", ()), *added]}
            await send(message)

        try:
            await app(scope, receive, send_with_id)
        except TooHeavy:
            status = MOVED
            raise
        finally:
            self.end(scope, getattr(scope.get("route"), "name", None) or UNROUTED, status, started)
