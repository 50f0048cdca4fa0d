"""Decisions as they are on record, with the overrides and outcomes that followed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from whytree.service.auth.caller import Caller
from whytree.service.auth.visibility import criteria_for, find_decision
from whytree.service.log import chain, lookup, search
from whytree.service.log.cases import Case, cases_of, traffic_of
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.schemas.common import Page
from whytree.service.schemas.decisions import Answer, DecisionFilter, DecisionQuery

# Plain dicts, so that an answer comes back exactly as it was given.
Document = dict[str, Any]

_ALWAYS_ANSWERED = [name for name, field in Answer.model_fields.items() if field.is_required()]
_ERASED: Document = {"reference": None, "row": None, "answer": dict.fromkeys(_ALWAYS_ANSWERED)}


def get(conn: Connection, caller: Caller, identifier: str) -> Document:
    return documents(conn, [find_decision(conn, caller, identifier)])[0]


def find(conn: Connection, caller: Caller, query: DecisionQuery) -> Page[Document]:
    wanted = criteria(caller, query, newest_first=query.order == "newest")
    return search.listing(conn, wanted, query.cursor, query.limit, documents)


def criteria(caller: Caller, wanted: DecisionFilter, newest_first: bool) -> search.Criteria:
    columns = criteria_for(
        caller,
        wanted,
        newest_first,
        kind=chain.DECISION,
        decision=wanted.decision and chain.decision_key(wanted.decision),
        leaf=wanted.leaf,
        fallback=None if wanted.fallback is None else int(wanted.fallback),
    )
    follow_ups = {EventKind.OVERRIDE: wanted.overridden, EventKind.OUTCOME: wanted.has_outcome}
    return replace(
        columns,
        standing=wanted.standing and chain.decision_key(wanted.standing),
        followed_by={k: has for k, has in follow_ups.items() if has is not None},
    )


def documents(conn: Connection, decisions: Sequence[Record]) -> list[Document]:
    return [document(case) for case in cases_of(conn, decisions)]


def document(case: Case) -> Document:
    record, outcomes = case.record, [follow_up(outcome) for outcome in case.outcomes]
    content = _ERASED if record.content is None else case.content
    return {
        "id": lookup.id_of(record),
        "model": record.model,
        "version": record.version,
        **content["answer"],
        "audit": lookup.receipt_of(record),
        "row": content["row"],
        "reference": content["reference"],
        "metadata": content.get("metadata"),
        "actor": record.actor,
        "created_at": record.at,
        "traffic": traffic_of(record),
        "standing": case.standing,
        "last_change": case.latest.seq,
        "overrides": [follow_up(override) for override in case.overrides],
        "outcome": outcomes[-1] if outcomes else None,
        "superseded_outcomes": outcomes[:-1],
        "erased": record.content is None,
    }


def follow_up(record: Record) -> Document:
    """An override or an outcome."""
    return {
        "id": lookup.id_of(record),
        **lookup.content_of(record),
        "actor": record.actor,
        "created_at": record.at,
        "audit": lookup.receipt_of(record),
    }
