"""Reads and answers a request for decisions straight from ASGI, for the fast path."""

import asyncio
import re
from collections.abc import Awaitable, Callable

import orjson
from fastapi import Request, Response
from pydantic import ValidationError

from whytree.service.decisions.request import DecisionRequest, Results, check_batch_size
from whytree.service.http.bodies import Body, Headers, parse_json
from whytree.service.http.context import Service
from whytree.service.http.problems import invalid_request
from whytree.service.schemas.decisions import BatchRequest, PredictRequest
from whytree.service.schemas.problem import Problem, problem_document

KEY_PATTERN = r"[ -~]{1,255}"
_KEY = re.compile(KEY_PATTERN)
REPEATED = (b"idempotent-replayed", b"true")

Reply = tuple[bytes, bool]  # the body, and whether it repeats an earlier answer


def render(request: DecisionRequest, results: Results) -> bytes:
    """The response's body. A single row's refusal is raised."""
    if request.is_batch:
        items = [
            item if isinstance(item, bytes) else orjson.dumps({"error": problem_document(item)})
            for item in results.rows
        ]
        return b'{"results":[%b]}' % b",".join(items)
    (result,) = results.rows
    if isinstance(result, Problem):
        raise result
    return result


def idempotency_key(headers: Headers) -> str | None:
    key = headers.get(b"idempotency-key")
    return None if key is None else checked_key(key.decode("latin-1"))


def checked_key(key: str) -> str:
    if not _KEY.fullmatch(key):
        fault = {"field": "header.idempotency-key", "message": "send 1 to 255 ASCII characters"}
        raise Problem(422, "invalid_request", "{field}: {message}".format(**fault), errors=[fault])
    return key


async def through_fastapi(request: Request, answer: Callable[[Body], Awaitable[Reply]]) -> Response:
    """The same answer for a request that did not take the fast path, as under a path prefix."""
    sent: Body = request.scope["body"]
    body, is_repeat = await answer(Body(sent.headers, sent.replay()))
    response = Response(body, media_type="application/json")
    if is_repeat:
        response.raw_headers.append(REPEATED)
    return response


class Endpoint:
    """What the routes that decide have in common."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._recorder = service.recorder
        self._authorisations = service.recorder.authorisations
        self._limits = service.settings.limits

    async def _read(self, authorization: str, model: str, limit: str, body: Body) -> bytes:
        if not self._authorisations.knows(authorization, model):  # no stranger's body is read
            await asyncio.to_thread(self._authorisations.admit, authorization, model)
        try:
            return await body.read(limit, self._limits)
        except Problem as error:
            raise await self._refusal(error, authorization, model) from None

    async def _refusal(self, error: Exception, authorization: str, model: str) -> Exception:
        """The answer to a malformed request. A key that was just revoked hears only that."""
        await asyncio.to_thread(self._authorisations.admit, authorization, model)
        return invalid_request(error) if isinstance(error, ValidationError) else error


class PredictEndpoint(Endpoint):
    async def answer(self, model: str, is_batch: bool, body: Body) -> Reply:
        headers = body.headers
        authorization = headers.get(b"authorization", b"").decode("latin-1")
        limit = "body_bytes" if is_batch else "row_bytes"
        content = await self._read(authorization, model, limit, body)
        try:
            document = parse_json(content, self._limits)
            if is_batch and type(document) is dict and type(rows := document.get("rows")) is list:
                check_batch_size(len(rows), self._limits)  # before anything is spent on them
            parsed = (BatchRequest if is_batch else PredictRequest).model_validate(document)
            request = DecisionRequest.of(parsed, model, authorization, idempotency_key(headers))
        except (Problem, ValidationError) as error:
            raise await self._refusal(error, authorization, model) from None
        results = await self._recorder.decide(request)
        return render(request, results), results.is_repeat
