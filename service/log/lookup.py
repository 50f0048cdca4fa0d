"""Finds one record by its seq, and opens its personal part."""

from typing import Any

import orjson
from sqlalchemy import Connection, Row, select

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


def content_of(record: Record) -> dict[str, Any]:
    """The personal part, for a use that cannot do without it."""
    if record.content is None:
        raise Problem(410, "erased", f"The decision {id_of(record)} has been erased.")
    content: dict[str, Any] = orjson.loads(record.content)
    return content
