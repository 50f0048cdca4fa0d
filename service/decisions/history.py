"""Decisions as they are on record, with the overrides and outcomes that followed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from whytree.core.data.features import quoted
from whytree.core.model.policy import Policy
from whytree.service.auth.caller import Caller
from whytree.service.compliance.events import criteria_for
from whytree.service.decisions import retries
from whytree.service.decisions.orders import stored_key
from whytree.service.infra.database import Database
from whytree.service.log import audit_log, chain, lookup, search
from whytree.service.log.cases import Case, cases_of
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.monitoring import derived
from whytree.service.registry.store import find_version
from whytree.service.schemas.common import Page
from whytree.service.schemas.decisions import Answer, DecisionFilter, DecisionQuery, OverrideRequest
from whytree.service.schemas.problem import Problem

# Plain dicts, so that an answer comes back exactly as it was given.
Document = dict[str, Any]

_ALWAYS_ANSWERED = [name for name, field in Answer.model_fields.items() if field.is_required()]
_ERASED: Document = {"reference": None, "row": None, "answer": dict.fromkeys(_ALWAYS_ANSWERED)}


def get(conn: Connection, caller: Caller, identifier: str) -> Document:
    return documents(conn, [lookup.find_decision(conn, caller, identifier)])[0]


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
    sequels = {EventKind.OVERRIDE: wanted.overridden, EventKind.OUTCOME: wanted.has_outcome}
    return replace(columns, followed_by={k: has for k, has in sequels.items() if has is not None})


def documents(conn: Connection, decisions: Sequence[Record]) -> list[Document]:
    return [_decision(case) for case in cases_of(conn, decisions)]


def override(
    db: Database,
    caller: Caller,
    identifier: str,
    request: OverrideRequest,
    idempotency_key: str | None = None,
) -> Document:
    """Append a person's decision, unless this is a retry. The original stays as it is."""
    content = request.model_dump()
    with audit_log.change(db) as conn:
        decision = lookup.find_decision(conn, caller, identifier)
        lookup.content_of(decision)  # nothing personal may be added to what has been erased
        _require_known_decision(conn, decision, request.decision)
        (case,) = cases_of(conn, [decision])
        retry_key = stored_key(caller.name, f"override:{decision.seq}", idempotency_key)
        if earlier := retries.repeated_override(case, caller.name, content, retry_key):
            return sequel(earlier)
        entry = audit_log.follow_up(decision, EventKind.OVERRIDE, caller.name, content, retry_key)
        receipt = audit_log.append(conn, [entry])
        derived.note_sequels(conn, decision.model, [decision.seq])
        return sequel(lookup.at_seq(conn, receipt.seq))


def _require_known_decision(conn: Connection, record: Record, wanted: str) -> None:
    """Any text passes if the version has one final decision: its opposite then has no name."""
    summary = find_version(conn, record.model, record.version).summary
    policy = Policy.of(summary["policy"]) or Policy()
    final = [name for name in policy.decisions(summary["classes"]) if name != policy.on_fallback]
    known = [*final, policy.on_fallback]
    if len(final) > 1 and wanted not in known:
        detail = f"decision must be one of this version's: {known[:20]}; got {quoted(wanted)}."
        raise Problem(422, "unknown_decision", detail)


def _decision(case: Case) -> Document:
    record, outcomes = case.record, [sequel(outcome) for outcome in case.outcomes]
    content = _ERASED if record.content is None else case.content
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
        "overrides": [sequel(override) for override in case.overrides],
        "outcome": outcomes[-1] if outcomes else None,
        "superseded_outcomes": outcomes[:-1],
        "erased": record.content is None,
    }


def sequel(record: Record) -> Document:
    """An override or an outcome."""
    return {
        "id": lookup.id_of(record),
        **lookup.content_of(record),
        "actor": record.actor,
        "created_at": record.at,
        "audit": lookup.receipt_of(record),
    }
