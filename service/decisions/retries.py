"""Answers a repeated request from the log.

No fingerprint of the request is stored, for it would outlive an erasure. A retry is compared with
the recorded rows themselves.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import orjson
from sqlalchemy import Connection, select

from whytree.core.data.nested import flatten
from whytree.core.errors import DataError
from whytree.service.decisions.request import DecisionRequest, Results, describe, result
from whytree.service.log.integrity import require_unaltered
from whytree.service.log.lookup import Record, content_of
from whytree.service.log.tables import records
from whytree.service.schemas.problem import Problem


def recall(conn: Connection, request: DecisionRequest, actor: str) -> Results | None:
    """What the request's idempotency key was answered with, or None if the key is new."""
    key = request.retry_key(actor)
    first = conn.execute(select(records).where(records.c.retry_key == key)).first()
    if first is None:
        return None
    if not describe(request).items() <= orjson.loads(first.details).items():
        raise key_reused()
    span = records.c.seq.between(first.seq, first.seq + len(request.rows) - 1)
    found = conn.execute(select(records).where(span).order_by(records.c.seq)).all()
    require_unaltered(conn, found)
    return Results(_answers(request, found), is_repeat=True)


def key_reused() -> Problem:
    detail = "This Idempotency-Key was used for a different request. Send a new key with a new one."
    return Problem(422, "idempotency_key_reused", detail)


def _answers(request: DecisionRequest, found: Sequence[Record]) -> list[bytes | Problem]:
    answers = []
    for at, (record, row) in enumerate(zip(found, request.rows, strict=True)):
        content = content_of(record)
        recorded = content["row"]
        if isinstance(row, tuple) and isinstance(recorded, dict):  # a matrix's row, since named
            recorded = list(recorded.values())
        then = content["reference"], content.get("metadata"), _flat(recorded)
        if _canonical(then) != _canonical(
            (request.references[at], request.metadata_of(at), _flat(row))
        ):
            raise key_reused()
        answer = orjson.dumps(content["answer"]) if "answer" in content else content["error"]
        answers.append(
            result(answer, record.model, record.version, record.seq, record.at, record.hash)
        )
    return answers


def _flat(row: Any) -> Any:
    """A row's nested inputs were recorded under their dotted names."""
    with suppress(DataError):
        return flatten(row) if isinstance(row, dict) else row
    return row


def _canonical(row: Any) -> bytes:
    """Compared as text, because Python takes `true` and `1` for equal."""
    return orjson.dumps(row, option=orjson.OPT_SORT_KEYS)
