"""Answers an inference request through the recorder, as `/v1` answers a batch."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import orjson
from pydantic import ValidationError

from whytree.service.decisions.authorisation_cache import Asked
from whytree.service.decisions.request import DecisionRequest, PendingRecords, Results
from whytree.service.http.bodies import Body
from whytree.service.http.predict import Endpoint, Reply, idempotency_key
from whytree.service.inference.inputs import Inputs, read_inputs
from whytree.service.inference.outputs import chosen_outputs, response_body
from whytree.service.infra.process_log import REQUEST_ID
from whytree.service.registry.catalog import LoadedVersion
from whytree.service.registry.store import LIVE
from whytree.service.schemas.problem import Problem

# Up to these sizes, the work takes the event loop less time than a thread's start would.
BRIEF_BYTES, BRIEF_ROWS = 16_384, 50

Result = TypeVar("Result")


class InferEndpoint(Endpoint):
    async def answer(self, model: str, ref: str | None, body: Body) -> Reply:
        headers = body.headers
        authorization = headers.get(b"authorization", b"").decode("latin-1")
        content = await self._read(authorization, model, "body_bytes", body)
        is_brief = len(content) <= BRIEF_BYTES and b"content-encoding" not in headers
        try:
            key = idempotency_key(headers)
            inputs = await _run(partial(read_inputs, content, headers, self._limits), is_brief)
        except (Problem, ValidationError) as error:
            raise await self._refusal(error, authorization, model) from None
        asked = Asked(authorization, model, ref or LIVE)
        request = DecisionRequest(asked, inputs.rows, inputs.references, True, key, inputs.metadata)
        request.check = partial(_check_pending, inputs)
        if authorised := self._authorisations.cached(request.asked):
            try:
                _check_fit(inputs, request.asked.ref, authorised.served)
            except Problem:  # a remembered version is no reason to refuse: its alias may have moved
                self._authorisations.forget(request.asked)
        results = await self._recorder.decide(request)
        served = results.served or await asyncio.to_thread(self._open, model, results)
        render = partial(_render, served, inputs, results)
        return await _run(render, len(request.rows) <= BRIEF_ROWS), results.is_repeat

    def _open(self, model: str, results: Results) -> LoadedVersion:
        """The version that gave an answer which is being repeated."""
        with self._service.db.read() as conn:
            version = orjson.loads(_decisions(results)[0])["version"]
            return self._service.catalog.open(conn, model, version)


def _check_fit(inputs: Inputs, ref: str, served: LoadedVersion) -> None:
    if inputs.outputs:
        chosen_outputs(served.model, inputs.outputs)
    is_matrix = bool(inputs.rows) and type(inputs.rows[0]) is tuple
    if is_matrix and served.is_reordered and not ref.isdecimal():
        detail = (
            f"{ref!r} is version {served.version}, whose features are not in an earlier version's "
            "order, so a matrix could be misread. Send named columns. A trial may name the version."
        )
        raise Problem(422, "ambiguous_matrix", detail)


def _check_pending(inputs: Inputs, pending: PendingRecords) -> None:
    """Keeps off the record any decision that was misread, or that the response could not carry."""
    _check_fit(inputs, pending.request.asked.ref, pending.authorised.served)
    pending.keep_only_refusals()  # the protocol has no place for one row's error


async def _run(work: Callable[[], Result], is_brief: bool) -> Result:
    return work() if is_brief else await asyncio.to_thread(work)


def _decisions(results: Results) -> list[bytes]:
    decisions = []
    for result in results.rows:
        if isinstance(result, Problem):
            raise result
        decisions.append(result)
    return decisions


def _render(served: LoadedVersion, inputs: Inputs, results: Results) -> bytes:
    request_id = REQUEST_ID.get().decode() if inputs.id is None else inputs.id
    return response_body(served, request_id, inputs.outputs, _decisions(results))
