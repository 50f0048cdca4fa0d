"""Verifies the log in the database, or an export of it."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from sqlalchemy import Connection, func, select

from whytree.service.compliance import clock, queue_checks, retention
from whytree.service.compliance.chain_checks import ChainCheck, check_search_columns
from whytree.service.compliance.decision_checks import DecisionCheck
from whytree.service.compliance.state import State
from whytree.service.infra.columns import has_table
from whytree.service.infra.database import Database
from whytree.service.log import alarm, audit_log, chain, search
from whytree.service.log.chain import Head
from whytree.service.log.export import read_line, scan
from whytree.service.log.integrity import MALFORMED, Fault, read_as_is
from whytree.service.log.tables import records
from whytree.service.schemas.audit import Receipt, Verification
from whytree.service.signing import store
from whytree.service.signing.checkpoint import Checkpoint, in_force
from whytree.service.signing.notes import PublicKey
from whytree.service.signing.tables import checkpoints as checkpoint_table
from whytree.service.signing.trust import Trust


def verify_database(
    db: Database,
    receipts: Sequence[Receipt] = (),
    progress: Callable[[float], None] | None = None,
    checkpoints: Sequence[Checkpoint] = (),
    public_keys: Sequence[PublicKey] = (),
) -> Verification:
    """Check the chain, its checkpoints and the tables, while the service runs on.

    The data folder's checkpoint and keys are used too. If `public_keys` are given, one of them must
    have signed a checkpoint: whoever rewrites a log would delete them all, or change the folder.
    A check that fails is repeated if an acknowledgement came meanwhile, which may have settled it.
    """
    while True:
        acknowledged = _last_acknowledgement(db)
        found = _verify_once(db, receipts, progress, checkpoints, public_keys)
        if found.ok or _last_acknowledgement(db) == acknowledged:
            return found


def _last_acknowledgement(db: Database) -> int:
    with read_as_is(db) as conn:
        return alarm.last_acknowledgement(conn)


def _verify_once(
    db: Database,
    receipts: Sequence[Receipt],
    progress: Callable[[float], None] | None,
    checkpoints: Sequence[Checkpoint],
    public_keys: Sequence[PublicKey],
) -> Verification:
    check = ChainCheck(())
    try:
        trust = Trust(db.settings, public_keys)
        with read_as_is(db) as conn:
            first_hash = audit_log.hash_at(conn, 1)
        outside = [*checkpoints, *trust.kept(first_hash)]  # first, so none is ahead of the head
        with read_as_is(db) as conn:
            head = audit_log.head(conn)
            last_seq = conn.scalar(select(func.max(records.c.seq))) or 0
            is_current = has_table(conn, checkpoint_table)
            inside = store.every(conn, trust.trusted_keys()) if is_current else ()
            signed = in_force([*outside, *inside])
        check = ChainCheck(receipts, head.seq, signed)
        state = State()
        decisions = DecisionCheck(state, signed[-1].epoch.seq if signed else 0)
        for page in scan(db, last_seq):
            for record in page:
                check.see(record)
                if is_current:  # an earlier release's backup has its own, until it is migrated
                    check_search_columns(record)
                seq, _, _, kind, actor, model, version, _, _, details = record[:10]
                if seq == head.seq:
                    _check_head(check, head)
                if kind in (chain.DECISION, chain.REFUSAL):
                    decisions.see_decision(seq, actor, model, version, details)
                elif event := state.see(record):
                    decisions.see_event(event)
            if progress:
                progress(min(check.seq / last_seq, 1.0))
        if last_seq > head.seq:
            raise Fault(head.seq + 1, f"Record {head.seq + 1} lies beyond the log's head.")
        if check.seq < head.seq or (head.seq == 0 and head.hash != check.hash):
            raise Fault(check.seq + 1, f"The log ends at {check.seq}, but once reached {head.seq}.")
        check.finish()
        with read_as_is(db) as conn:
            _check_tables(conn, state, decisions, check.seq)
            is_alarmed = alarm.is_raised(conn)
    except Fault as fault:
        return _failed(check, fault)
    return _passed(check, signed, public_keys).model_copy(update={"alarm": is_alarmed})


def verify_export(
    lines: Iterable[bytes],
    receipts: Sequence[Receipt] = (),
    checkpoints: Sequence[Checkpoint] = (),
    public_keys: Sequence[PublicKey] = (),
) -> Verification:
    signed = in_force(checkpoints)
    check = ChainCheck(receipts, checkpoints=signed)
    try:
        for line in lines:
            _see_line(check, line)
        if check.seq == 0:
            raise Fault(1, "The export holds no records.")
        check.finish()
    except Fault as fault:
        return _failed(check, fault)
    return _passed(check, signed, public_keys)


def report(db: Database, found: Verification, actor: str) -> None:
    """Sound the alarm if the database has failed, and not just what the caller gave."""
    if found.first_bad_seq is not None and found.reason:
        alarm.sound(db, Fault(found.first_bad_seq, found.reason), actor)


def _check_head(check: ChainCheck, head: Head) -> None:
    if (check.hash, check.at) != (head.hash, head.at):
        other = "time" if check.hash == head.hash else "hash"
        raise Fault(head.seq, f"The log's head has another {other} than record {head.seq}.")


def _see_line(check: ChainCheck, line: bytes) -> None:
    seq = check.seq + 1
    try:
        identifier, record = read_line(line)
        check.see(record)
        if identifier != chain.record_id(seq, check.at, check.hash):
            raise Fault(seq, f"Record {seq} has an id that is not its own.")
    except MALFORMED:
        raise Fault(seq, f"Line {seq} is not a record of the log.") from None


def _check_tables(conn: Connection, state: State, decisions: DecisionCheck, seen: int) -> None:
    """The tables are as of now, so first catch up on the events since the scan."""
    state.seq = seen
    state.catch_up(conn)
    faults = [*state.faults(conn), *decisions.faults()]
    faults = faults or [*retention.faults(conn), *queue_checks.faults(conn)]
    if faults:
        raise min(faults, key=lambda fault: (fault.seq, fault.reason))
    # The next record takes on an edited time of the head, and then agrees with it.
    if (found := clock.read(conn)).is_ahead:
        first = search.first_since(conn, found.server_time + clock.TOLERANCE, seen)
        reason = (
            f"The log's time is {chain.timestamp(found.log_time)}, in the future: the head's time "
            "was changed, or a clock was wrong. See `whytree audit clock`."
        )
        raise Fault(min(first, seen), reason)


def _passed(
    check: ChainCheck, signed: Sequence[Checkpoint], keys: Sequence[PublicKey]
) -> Verification:
    """The log is in order. What the caller gave may still be wrong, and then no record is bad."""
    last = next((each for each in reversed(signed) if not keys or each.is_by(keys)), None)
    wrong_key = "No checkpoint of the log is signed by the public key." if keys else None
    if reason := check.receipts.slip() or (None if last else wrong_key):
        return Verification(ok=False, checked=check.seq, reason=reason)
    return Verification(
        ok=True,
        checked=check.seq,
        head=Receipt(seq=check.seq, hash=check.hash),
        signed=Receipt(**last.head._asdict()) if last else None,
        signed_at=datetime.fromisoformat(last.time) if last else None,
        acknowledgements=check.acknowledgements,
    )


def _failed(check: ChainCheck, fault: Fault) -> Verification:
    """A receipt may locate the change more closely."""
    fault = min([fault, *check.receipts.faults(check.seq)], key=lambda each: each.seq)
    return Verification(ok=False, checked=check.seq, first_bad_seq=fault.seq, reason=fault.reason)
