"""The two routes that decide, as plain ASGI in front of FastAPI.

FastAPI's routing and dependencies would cost a third of the throughput. The same routes are
declared in `routes`, which describes them in OpenAPI and takes any request not matched here.
"""

import asyncio
import re

import orjson
from fastapi import FastAPI
from pydantic import ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from whytree.service.context import Service
from whytree.service.decisions.orders import Order, Outcome
from whytree.service.errors import Problem
from whytree.service.guards import parse_json, too_large
from whytree.service.problems import (
    DATABASE_FAILURES,
    invalid_request,
    problem_document,
    problem_response,
)
from whytree.service.schemas.decisions import BatchRequest, PredictRequest

_PATH = re.compile(r"/v1/models/([A-Za-z0-9][A-Za-z0-9_.-]{0,99})/predict(/batch)?")
KEY_PATTERN = r"[ -~]{1,255}"
_KEY = re.compile(KEY_PATTERN.encode())
_JSON = (b"content-type", b"application/json")
REPEATED = (b"idempotent-replayed", b"true")


def render(order: Order, outcome: Outcome) -> bytes:
    """The response's body. A single row's refusal is raised."""
    if order.is_batch:
        items = [
            item if isinstance(item, bytes) else orjson.dumps({"error": problem_document(item)})
            for item in outcome.results
        ]
        return b'{"results":[%b]}' % b",".join(items)
    (result,) = outcome.results
    if isinstance(result, Problem):
        raise result
    return result


class PredictShortcut:
    def __init__(self, api: FastAPI, service: Service) -> None:
        self.api = api
        self._recorder = service.recorder
        self._grants = service.recorder.grants
        self._limits = service.settings.limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = scope.get("method") == "POST" and _PATH.fullmatch(scope["path"])
        if not route:
            return await self.api(scope, receive, send)
        headers = dict(reversed(scope["headers"]))  # of two with one name the first counts
        key = headers.get(b"idempotency-key")
        if key is not None and not _KEY.fullmatch(key):
            return await self.api(scope, receive, send)
        try:
            order = await self._read_order(route[1], bool(route[2]), headers, receive)
            outcome = await self._recorder.decide(order)
            body = render(order, outcome)
        except (Problem, *DATABASE_FAILURES) as error:
            return await problem_response(error)(scope, receive, send)
        except ClientDisconnect:
            return None
        except Exception as error:
            await problem_response(error)(scope, receive, send)
            raise  # for the server to log
        fields = [_JSON, (b"content-length", b"%d" % len(body))]
        if outcome.is_repeat:
            fields.append(REPEATED)
        await send({"type": "http.response.start", "status": 200, "headers": fields})
        return await send({"type": "http.response.body", "body": body})

    async def _read_order(
        self, model: str, is_batch: bool, headers: dict[bytes, bytes], receive: Receive
    ) -> Order:
        authorization = headers.get(b"authorization", b"").decode("latin-1")
        is_known = self._grants.knows(authorization, model)
        if not is_known:  # no stranger's body is read
            await asyncio.to_thread(self._grants.admit, authorization, model)
        try:
            limit = "body_bytes" if is_batch else "row_bytes"
            body = self._parse(await self._read_body(limit, headers, receive), is_batch)
        except Problem:
            if is_known:  # a key that has just been revoked hears that, and nothing else
                await asyncio.to_thread(self._grants.admit, authorization, model)
            raise
        key = headers.get(b"idempotency-key")
        return Order.of(body, model, authorization, key.decode() if key else None)

    async def _read_body(self, limit: str, headers: dict[bytes, bytes], receive: Receive) -> bytes:
        room = getattr(self._limits, limit)
        if int(headers.get(b"content-length", 0)) > room:
            raise too_large(limit, self._limits)
        parts = []
        while True:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            parts.append(message.get("body", b""))
            room -= len(parts[-1])
            if room < 0:
                raise too_large(limit, self._limits)
            if not message.get("more_body"):
                return b"".join(parts)

    def _parse(self, body: bytes, is_batch: bool) -> PredictRequest | BatchRequest:
        document = parse_json(body, self._limits)
        try:
            return (BatchRequest if is_batch else PredictRequest).model_validate(document)
        except ValidationError as error:
            raise invalid_request(error) from None
