"""Decisions as they are on record, with the overrides and outcomes that followed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from whytree.service.auth.caller import Caller
from whytree.service.auth.visibility import criteria_for, find_decision
from whytree.service.log import alarm, chain, integrity, lookup, search
from whytree.service.log.cases import Case, cases_of, traffic_of
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.schemas.audit import ALARM_NOTICE
from whytree.service.schemas.common import Page
from whytree.service.schemas.decisions import Answer, DecisionFilter, DecisionQuery

# Plain dicts, so that an answer comes back exactly as it was given.
Document = dict[str, Any]

_ALWAYS_ANSWERED = [name for name, field in Answer.model_fields.items() if field.is_required()]
_ERASED: Document = {"reference": None, "row": None, "answer": dict.fromkeys(_ALWAYS_ANSWERED)}


def get(conn: Connection, caller: Caller, identifier: str) -> Document:
    (case,) = cases = cases_of(conn, [find_decision(conn, caller, identifier)])
    integrity.require_unaltered(conn, [*case.overrides, *case.outcomes])
    return documents_of(conn, cases)[0]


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
    return documents_of(conn, cases_of(conn, decisions))


def documents_of(conn: Connection, cases: Sequence[Case]) -> list[Document]:
    """A case with an altered record keeps its place in a list, but shows nothing personal."""
    altered = integrity.altered(conn, [record for case in cases for record in case.records])
    notice = dict(ALARM_NOTICE) if alarm.is_raised(conn) else None
    return [
        _document(case, any(record.seq in altered for record in case.records)) | {"alarm": notice}
        for case in cases
    ]


def _document(case: Case, is_altered: bool) -> Document:
    case = Case(case.record) if is_altered else case
    record, outcomes = case.record, [follow_up(outcome) for outcome in case.outcomes]
    content = _ERASED if record.content is None or is_altered else case.content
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
        "created_at": lookup.time_of(record),
        "traffic": "live" if is_altered else traffic_of(record),
        "standing": None if is_altered else case.standing,
        "last_change": case.latest.seq,
        "overrides": [follow_up(override) for override in case.overrides],
        "outcome": outcomes[-1] if outcomes else None,
        "superseded_outcomes": outcomes[:-1],
        "erased": record.content is None and not is_altered,
        "altered": is_altered,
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
