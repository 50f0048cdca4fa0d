"""The records of the log that a caller may see."""

from typing import Any

from sqlalchemy import Connection, select

from whytree.service.auth.caller import Caller
from whytree.service.log import chain, search
from whytree.service.log.integrity import require_unaltered
from whytree.service.log.lookup import Record, id_of
from whytree.service.log.tables import records
from whytree.service.schemas.audit import LogFilter
from whytree.service.schemas.problem import Problem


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
    if not or_refusal:  # erasing and holding must work on a record that was altered
        require_unaltered(conn, [record])
    return record


def criteria_for(
    caller: Caller, wanted: LogFilter, newest_first: bool, **columns: Any
) -> search.Criteria:
    """`wanted`, and `columns` that are not None, among the models that `caller` may see."""
    if wanted.model is not None:
        caller.require_model(wanted.model)
    columns |= {"model": wanted.model, "version": wanted.version, "actor": wanted.actor}
    columns["reference_key"] = wanted.reference and chain.reference_key(wanted.reference)
    return search.Criteria(
        equal={name: value for name, value in columns.items() if value is not None},
        events_only=columns["kind"] != chain.DECISION,
        models=caller.models,
        since=wanted.since,
        until=wanted.until,
        newest_first=newest_first,
    )
