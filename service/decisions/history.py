"""Decisions as they are on record, with the overrides that followed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import orjson
from sqlalchemy import Connection, select

from whytree.service.audit import chain, log, lookup, search
from whytree.service.audit.events import criteria_for
from whytree.service.audit.lookup import Record
from whytree.service.audit.tables import records
from whytree.service.auth.caller import Caller
from whytree.service.db import Database
from whytree.service.schemas.common import Page, page_of
from whytree.service.schemas.decisions import Answer, DecisionFilter, DecisionQuery, OverrideRequest

# Plain dicts, so that an answer comes back exactly as it was given.
Document = dict[str, Any]

_ERASED: Document = {"reference": None, "row": None, "answer": dict.fromkeys(Answer.model_fields)}


def get(conn: Connection, caller: Caller, identifier: str) -> Document:
    return documents(conn, [lookup.find_decision(conn, caller, identifier)])[0]


def find(conn: Connection, caller: Caller, query: DecisionQuery) -> Page[Document]:
    wanted = criteria(caller, query, newest_first=query.order == "newest")
    found = documents(conn, search.page(conn, wanted, query.cursor, query.limit + 1))
    return page_of(found, query.limit, lambda document: document["audit"]["seq"])


def criteria(caller: Caller, wanted: DecisionFilter, newest_first: bool) -> search.Criteria:
    return criteria_for(
        caller,
        wanted,
        newest_first,
        kind=chain.DECISION,
        decision=wanted.decision and chain.decision_key(wanted.decision),
        leaf=wanted.leaf,
        fallback=None if wanted.fallback is None else int(wanted.fallback),
    )


def documents(conn: Connection, decisions: Sequence[Record]) -> list[Document]:
    query = select(records).where(records.c.subject.in_([record.seq for record in decisions]))
    overrides = defaultdict(list)
    for record in sorted(conn.execute(query), key=lambda record: record.seq):
        if record.kind == chain.OVERRIDE and record.content is not None:
            overrides[record.subject].append(_override(record))
    return [_decision(record, overrides[record.seq]) for record in decisions]


def override(db: Database, caller: Caller, identifier: str, request: OverrideRequest) -> Document:
    """Append a person's decision. The original stays as it is."""
    with db.write() as conn:
        log.lock(conn)
        decision = lookup.find_decision(conn, caller, identifier)
        lookup.content_of(decision)  # nothing personal may be added to what has been erased
        receipt = log.append_event(
            conn,
            chain.OVERRIDE,
            caller.name,
            {"decision_id": lookup.id_of(decision)},
            decision.model,
            decision.version,
            subject=decision.seq,
            content=request.model_dump(),
        )
        return _override(lookup.at_seq(conn, receipt.seq))


def _decision(record: Record, overrides: list[Document]) -> Document:
    content = _ERASED if record.content is None else orjson.loads(record.content)
    return {
        "id": lookup.id_of(record),
        "model": record.model,
        "version": record.version,
        **content["answer"],
        "audit": lookup.receipt_of(record),
        "row": content["row"],
        "reference": content["reference"],
        "actor": record.actor,
        "created_at": record.at,
        "overrides": overrides,
        "erased": record.content is None,
    }


def _override(record: Record) -> Document:
    return {
        "id": lookup.id_of(record),
        **lookup.content_of(record),
        "actor": record.actor,
        "created_at": record.at,
        "audit": lookup.receipt_of(record),
    }
