"""Finds one record by its id, and opens its personal part."""

from typing import Any

import orjson
from sqlalchemy import Connection, Row, select

from whytree.service.auth.caller import Caller
from whytree.service.log import chain
from whytree.service.log.tables import records
from whytree.service.schemas.problem import Problem

Record = Row[*tuple[Any, ...]]


def id_of(record: Record) -> str:
    return chain.record_id(record.seq, record.at, record.hash)


def receipt_of(record: Record) -> dict[str, Any]:
    return {"seq": record.seq, "hash": record.hash}


def at_seq(conn: Connection, seq: int) -> Record:
    return conn.execute(select(records).where(records.c.seq == seq)).one()


def find_decision(
    conn: Connection, caller: Caller, identifier: str, or_refusal: bool = False
) -> Record:
    identifier = identifier.lower()
    query = select(records).where(records.c.seq == (chain.seq_in(identifier) or 0))
    record = conn.execute(query).first()
    is_a_row = record is not None and record.kind in (chain.DECISION, chain.REFUSAL)
    if record is None or not is_a_row or id_of(record) != identifier:
        raise Problem(404, "decision_not_found", f"There is no decision {identifier[:80]!r}.")
    caller.require_model(record.model)
    if record.kind == chain.REFUSAL and not or_refusal:
        detail = "That row was refused, not decided. See /v1/audit/events?kind=refusal."
        raise Problem(404, "decision_not_found", detail)
    return record


def content_of(record: Record) -> dict[str, Any]:
    """The personal part, for a use that cannot do without it."""
    if record.content is None:
        raise Problem(410, "erased", f"The decision {id_of(record)} has been erased.")
    content: dict[str, Any] = orjson.loads(record.content)
    return content
