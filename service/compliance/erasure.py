"""Destroys the personal part of records. The chain covers only a commitment to it, and holds."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select, update

from whytree.core.notices import Notice
from whytree.service.auth.caller import Caller
from whytree.service.auth.visibility import find_decision
from whytree.service.compliance.holds import Holds
from whytree.service.decisions import queue
from whytree.service.infra.database import Database
from whytree.service.infra.paging import count_fitting
from whytree.service.log import audit_log, chain, lookup
from whytree.service.log.audit_log import Locked
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.log.tables import is_only, records
from whytree.service.monitoring import aggregate_cache
from whytree.service.registry.store import find_model
from whytree.service.schemas.audit import Erasure, ErasureRequest, Receipt
from whytree.service.schemas.problem import Problem

RECORDS_PER_STEP = 500

# Enough of a record to name it and to tell whether it is held.
_OUTLINE = select(*records.c["seq", "at", "hash", "model", "reference_key", "salt"])
_SIZE = func.coalesce(func.length(records.c.content), 0).label("size")
_BLANK = dict.fromkeys(("salt", "content", *chain.SEARCH_COLUMNS))
_DATASETS_NOT_SEARCHED = Notice(
    code="datasets_not_searched",
    message="Uploaded datasets were not searched. If one holds this person, delete it with "
    "DELETE /v1/datasets/{id}: the versions trained on it keep only its hash. A version that "
    "learned from these rows through include_outcomes keeps no copy of them, but does keep its "
    "thresholds, ranges, category names and counts. Retrain and promote to stop using them.",
)

_OLD_ROW_VERSIONS = Notice(
    code="old_row_versions",
    message="The records are erased, but PostgreSQL keeps their old bytes in its "
    "files, its write-ahead log and any standby. To remove them, see "
    "'Scrubbing PostgreSQL' in docs/audit.md.",
)


def erase(db: Database, caller: Caller, request: ErasureRequest) -> Erasure:
    with db.read() as conn:
        wanted, model = _scope(conn, caller, request)
        unerased = _OUTLINE.where(wanted, records.c.salt.is_not(None))
        unerased = unerased.order_by(records.c.reference_key, records.c.seq)
        holds = Holds(conn)
        for part in conn.execute(unerased).partitions(RECORDS_PER_STEP):
            _refuse_if_held(holds, part)

    details = {"by": "decision_id" if request.reference is None else "reference"}
    ids: list[str] = []
    is_done = False
    while not is_done:
        with audit_log.paced(db), audit_log.change(db) as conn:
            found = conn.execute(unerased.add_columns(_SIZE).limit(RECORDS_PER_STEP + 1)).all()
            count = count_fitting([record.size for record in found[:RECORDS_PER_STEP]])
            is_done = count == len(found)
            _refuse_if_held(Holds(conn), found)  # one may have been placed just now
            erased, receipt = blank(conn, found[:count], caller.name, model, details)
        ids += erased
    if not db.purge_files():
        detail = "The records are erased, but a long read keeps their old bytes on disk. Retry."
        raise Problem(503, "erasure_incomplete", detail)
    audit = Receipt(seq=receipt.seq, hash=receipt.hash)
    notices = [_DATASETS_NOT_SEARCHED] + ([] if db.is_sqlite else [_OLD_ROW_VERSIONS])
    return Erasure(erased=len(ids), ids=ids, notices=notices, audit=audit)


def blank(
    conn: Locked,
    targets: Sequence[Record],
    actor: str,
    model: str | None,
    details: Mapping[str, Any],
) -> tuple[list[str], audit_log.Appended]:
    """Erase `targets` and the records about them, under an event that names their ids.

    A row is emptied in place, never deleted. SQLite then zeroes the old bytes and moves no
    neighbour, so it leaves no stray copy of a record that is to be erased later.
    """
    is_about = records.c.subject.in_([record.seq for record in targets])
    about = conn.execute(_OUTLINE.where(is_about)).all()
    ids = {record.seq: lookup.id_of(record) for record in (*targets, *about) if record.salt}
    named = {**details, "ids": list(ids.values())}
    receipt = audit_log.append_event(conn, EventKind.ERASURE, actor, named, model)
    emptied = update(records).values(**_BLANK, erased_by=receipt.seq)
    conn.execute(emptied.where(records.c.seq.in_(list(ids))))
    aggregate_cache.forget(conn, [record.seq for record in targets])
    for name in {record.model for record in targets if record.model}:
        queue.remove(conn, name, list(ids))
    return list(ids.values()), receipt


def _scope(
    conn: Connection, caller: Caller, request: ErasureRequest
) -> tuple[ColumnElement[bool], str | None]:
    """The records that the request means, and their model if they have just one."""
    if request.reference is None:
        decision = find_decision(conn, caller, request.decision_id or "", or_refusal=True)
        return records.c.seq == decision.seq, decision.model
    wanted = is_only(records.c.reference_key, chain.reference_key(request.reference))
    if request.model is None:
        caller.require_all_models()
        return wanted, None
    caller.require_model(request.model)
    find_model(conn, request.model)
    # Spelt so that no planner prefers the model's index to the reference's.
    return wanted & (records.c.model + "" == request.model), request.model


def _refuse_if_held(holds: Holds, targets: Sequence[Record]) -> None:
    for record in targets:
        if hold := holds.covering(record):
            hold_id = lookup.id_of(hold)
            detail = f"A legal hold blocks this erasure. Release it: DELETE /v1/holds/{hold_id}."
            raise Problem(409, "legal_hold", detail, hold_id=hold_id)
