"""Verifies the log in the database, or an export of it."""

from collections.abc import Callable, Iterable, Sequence

import orjson
from sqlalchemy import Connection, func, select

from whytree.service.compliance.chain_checks import (
    MALFORMED,
    ChainCheck,
    Fault,
    check_search_columns,
)
from whytree.service.infra.database import Database
from whytree.service.log import audit_log, chain, search
from whytree.service.log.export import read_line, scan
from whytree.service.log.lookup import Record
from whytree.service.log.tables import records
from whytree.service.registry.integrity import RegistryCheck
from whytree.service.schemas.audit import Receipt, Verification


def verify_database(
    db: Database, receipts: Sequence[Receipt] = (), progress: Callable[[float], None] | None = None
) -> Verification:
    """Check the chain, the search columns and the stored models, while the service runs on."""
    with db.read() as conn:
        head = audit_log.head(conn)
        last_seq = conn.scalar(select(func.max(records.c.seq))) or 0
    check = ChainCheck([*receipts, Receipt.model_construct(seq=head.seq, hash=head.hash)], head.seq)
    registry = RegistryCheck()
    try:
        for page in scan(db, last_seq):
            for record in page:
                stored = record._mapping
                check.see(stored)
                check_search_columns(stored)
                if (record.seq, record.hash) == (head.seq, head.hash) and record.at != head.at:
                    raise Fault(
                        head.seq, f"The log's head has another time than record {head.seq}."
                    )
                _show(registry, record)
            if progress:
                progress(min(check.seq / last_seq, 1.0))
        if last_seq > head.seq:
            raise Fault(head.seq + 1, f"Record {head.seq + 1} lies beyond the log's head.")
        check.finish()
        with db.read() as conn:
            _check_registry(conn, registry, check.seq)
    except Fault as fault:
        return _failed(check, fault)
    return _passed(check)


def verify_export(lines: Iterable[bytes], receipts: Sequence[Receipt] = ()) -> Verification:
    check = ChainCheck(receipts)
    try:
        for line in lines:
            _see_line(check, line)
        if check.seq == 0:
            raise Fault(1, "The export holds no records.")
        check.finish()
    except Fault as fault:
        return _failed(check, fault)
    return _passed(check)


def _see_line(check: ChainCheck, line: bytes) -> None:
    seq = check.seq + 1
    try:
        record = read_line(line)
        check.see(record)
        if record["id"] != chain.record_id(seq, record["at"], record["hash"]):
            raise Fault(seq, f"Record {seq} has an id that is not its own.")
    except MALFORMED:
        raise Fault(seq, f"Line {seq} is not a record of the log.") from None


def _show(registry: RegistryCheck, record: Record) -> None:
    if record.commitment is None:  # no change to the registry has a personal part
        details = orjson.loads(record.details)
        registry.see(record.seq, record.kind, record.model, record.version, details)


def _check_registry(conn: Connection, registry: RegistryCheck, seen_seq: int) -> None:
    """The tables are as of now, so first catch up on the events since the scan."""
    events = search.Criteria({}, events_only=True)
    while page := search.page(conn, events, seen_seq, search.STREAMED_PAGE):
        for record in page:
            _show(registry, record)
        seen_seq = page[-1].seq
    if faults := registry.faults(conn):
        raise Fault(*min(faults))


def _passed(check: ChainCheck) -> Verification:
    return Verification(ok=True, checked=check.seq, head=Receipt(seq=check.seq, hash=check.hash))


def _failed(check: ChainCheck, fault: Fault) -> Verification:
    return Verification(ok=False, checked=check.seq, first_bad_seq=fault.seq, reason=fault.reason)
