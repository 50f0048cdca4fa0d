"""The front of the API. It answers the routes that decide as plain ASGI, and passes on the rest.

FastAPI's routing and dependencies would cost a third of the throughput. The same routes are also
declared to FastAPI, which describes them in OpenAPI and takes any request not matched here.
"""

import re
from time import perf_counter

from fastapi import FastAPI
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from whytree.service.http.background import Background
from whytree.service.http.bodies import Body
from whytree.service.http.context import Service
from whytree.service.http.middleware import ABANDONED, ID_HEADER, MOVED, RequestMiddleware
from whytree.service.http.predict import REPEATED, PredictEndpoint
from whytree.service.http.problems import problem_response
from whytree.service.http.protocol import SEND_WHOLE
from whytree.service.inference.endpoint import InferEndpoint
from whytree.service.infra.errors import DATABASE_FAILURES
from whytree.service.infra.weight import CAN_MOVE, TooHeavy
from whytree.service.schemas.problem import Problem

_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"
_PREDICT = re.compile(rf"/v1/models/({_NAME})/predict(/batch)?")
_INFER = re.compile(rf"/v2/models/({_NAME})(?:/versions/({_NAME}))?/infer")
_JSON = (b"content-type", b"application/json")


class FastPath:
    """With a `background`, it relays there each request that turns out to be too heavy."""

    def __init__(self, api: FastAPI, service: Service, background: Background | None) -> None:
        self.api = api
        self.meter = service.meter
        self._background = background
        self._middleware = RequestMiddleware(service.meter, service.settings)
        self._predict = PredictEndpoint(service).answer
        self._infer = InferEndpoint(service).answer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.api(scope, receive, send)
        # A redirect to the bare path would name http:// behind a proxy that speaks HTTPS.
        scope["path"] = scope["path"].rstrip("/") or "/"
        headers = dict(reversed(scope["headers"]))  # of two with one name the first counts
        body = Body(headers, receive)
        CAN_MOVE.set(self._background is not None)
        try:
            return await self._answer(scope, body, receive, send)
        except TooHeavy:
            assert self._background
        try:
            await self._background.relay(scope, body.replay(), send)
        except Problem as problem:
            await self._middleware.run(problem_response(problem, scope), scope, receive, send)

    async def _answer(self, scope: Scope, sent: Body, receive: Receive, send: Send) -> None:
        started, path = perf_counter(), scope["path"] if scope["method"] == "POST" else ""
        if found := _PREDICT.fullmatch(path):
            route = "predict_batch" if found[2] else "predict"
            answering = self._predict(found[1], bool(found[2]), sent)
        elif found := _INFER.fullmatch(path):
            route = "infer_with_version" if found[2] else "infer"
            answering = self._infer(found[1], found[2], sent)
        else:
            # In a copy, since the body refers to the original and a cycle is freed late.
            return await self._middleware.run(self.api, {**scope, "body": sent}, receive, send)

        identifier, status = self._middleware.begin(sent.headers.get(ID_HEADER)), ABANDONED
        try:
            body, is_repeat = await answering
        except ClientDisconnect:
            return None
        except TooHeavy:
            status = MOVED
            raise
        except Exception as error:
            response = problem_response(error, scope)
            response.raw_headers.append(identifier)
            status = response.status_code
            await response(scope, receive, send)
            if not isinstance(error, (Problem, *DATABASE_FAILURES)):
                raise  # for the server to log
            return None
        else:
            status, fields = 200, [_JSON, (b"content-length", b"%d" % len(body)), identifier]
            if is_repeat:
                fields.append(REPEATED)
            send_whole = scope.get("state", {}).get(SEND_WHOLE)
            if send_whole and send_whole(scope, fields, body):
                return None
            await send({"type": "http.response.start", "status": status, "headers": fields})
            return await send({"type": "http.response.body", "body": body})
        finally:
            self._middleware.end(scope, route, status, started)
