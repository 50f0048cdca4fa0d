"""Turns new records of the log, and its checkpoints, into deliveries.

A webhook's place in the log moves in the same commit that adds its deliveries, so a crash loses
none. Decisions pay nothing for it.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import orjson
from sqlalchemy import Connection, Row, delete, func, insert, literal_column, select, update

from whytree.service.decisions import queue
from whytree.service.infra.database import Database
from whytree.service.jobs.leases import database_time
from whytree.service.log import audit_log, lookup, search
from whytree.service.log.tables import IS_EVENT, records
from whytree.service.signing.checkpoint import Checkpoint
from whytree.service.webhooks.store import CASE_OPENED, CHECKPOINT, types_in
from whytree.service.webhooks.tables import deliveries, webhooks

Message = dict[str, Any]

STRIDE = 2000  # records of the log to a commit
MOST_PENDING = 10_000  # beyond so many, news waits on the log until the receiver catches up
BETWEEN_CHECKPOINTS = timedelta(minutes=1)

# Besides ids. Anything else may be free text, such as a reason.
_TOLD = {"alias", "cause", "code", "kind", "previous", "share", "features", "surges"}


def feed(db: Database, webhook_id: str) -> bool:
    """Take one stride along the log. True if more of it is left."""
    with db.read() as conn:
        hook = conn.execute(select(webhooks).filter_by(id=webhook_id)).first()
        head = audit_log.head(conn).seq
        if hook is None or (fed_to := _place(conn, hook, head)) >= head or _is_full(conn, hook):
            return False
        last = min(fed_to + STRIDE, head)
        place = {"fed_to": last, "fed_at": _time_of(conn, last) or hook.fed_at}
        messages = list(_messages(conn, types_in(hook.events), fed_to + 1, last))
    if not messages and last - fed_to < STRIDE:
        return False  # looking again costs less than a commit
    with db.write() as conn:
        unmoved = update(webhooks).filter_by(id=webhook_id, fed_to=hook.fed_to, fed_at=hook.fed_at)
        if conn.execute(unmoved.values(place)).rowcount and messages:
            _enqueue(conn, webhook_id, messages)
    return last < head


def announce(db: Database, webhook_id: str, checkpoint: Checkpoint) -> None:
    """Pass on the latest checkpoint, if the head has moved and the last one is not too recent."""
    with db.read() as conn:
        hook = conn.execute(select(webhooks).filter_by(id=webhook_id)).first()
        if hook is None or hook.announced_hash == checkpoint.head.hash:
            return
        moment = database_time(conn)
        is_recent = hook.announced_at and abs(moment - hook.announced_at) < BETWEEN_CHECKPOINTS
        if is_recent or CHECKPOINT not in types_in(hook.events) or _is_full(conn, hook):
            return
    data = {**checkpoint.head._asdict(), "note": checkpoint.note}
    with db.write() as conn:
        unmoved = update(webhooks).filter_by(id=webhook_id, announced_at=hook.announced_at)
        if conn.execute(unmoved.values(announced_hash=data["hash"], announced_at=moment)).rowcount:
            message = {"type": CHECKPOINT, "timestamp": checkpoint.time, "data": data}
            _enqueue(conn, webhook_id, [message])


def _place(conn: Connection, hook: Row[Any], head: int) -> int:
    """After a cut of the log, other records take the seqs that were fed. They are later in time."""
    fed_to: int = hook.fed_to
    if _time_of(conn, fed_to) == hook.fed_at:
        return fed_to
    return min(fed_to, search.first_since(conn, hook.fed_at, head) - 1)


def _time_of(conn: Connection, seq: int) -> datetime | None:
    at = conn.scalar(select(records.c.at).filter_by(seq=seq))
    return datetime.fromisoformat(at) if at else None


def _enqueue(conn: Connection, webhook_id: str, messages: list[Message]) -> None:
    """One that is waiting already starts again."""
    by_id = {_id_of(each): each for each in messages}
    own = delete(deliveries).filter_by(webhook_id=webhook_id)
    conn.execute(own.where(deliveries.c.id.in_(by_id)))
    due = {"webhook_id": webhook_id, "attempts": 0, "next_attempt_at": database_time(conn)}
    conn.execute(insert(deliveries), [due | {"id": key, "message": by_id[key]} for key in by_id])


def _is_full(conn: Connection, hook: Row[Any]) -> bool:
    own = deliveries.c.webhook_id == hook.id, deliveries.c.next_attempt_at.is_not(None)
    return conn.execute(select(func.count()).where(*own)).scalar_one() >= MOST_PENDING


def _messages(conn: Connection, types: set[str], first: int, last: int) -> Iterator[Message]:
    within = records.c.seq.between(first, last)
    header = select(*records.c["seq", "at", "hash", "kind", "model", "version", "details"])
    for event in conn.execute(
        header.where(within, literal_column(IS_EVENT), records.c.kind.in_(types))
    ):
        details = orjson.loads(event.details)
        told = {name: details[name] for name in details if name in _TOLD or name.endswith("_id")}
        yield _message(event.kind, event, told)
    if CASE_OPENED in types:
        seqs = select(records.c.seq).where(within, records.c.decision == queue.REVIEW)
        for record in (lookup.at_seq(conn, seq) for seq in conn.scalars(seqs).all()):
            if queue.opens_case(conn, record):
                decision = lookup.at_seq(conn, record.subject) if record.subject else record
                yield _message(CASE_OPENED, record, {"decision_id": lookup.id_of(decision)})


def _message(kind: str, record: Row[*tuple[Any, ...]], told: Message) -> Message:
    about = {**lookup.receipt_of(record), "model": record.model, "version": record.version}
    return {"type": kind, "timestamp": record.at, "data": told | about}


def _id_of(message: Message) -> str:
    """With the hash, a record that took the same seq after a failover is not taken for a repeat."""
    data = message["data"]
    return f"msg_{data['seq']:012}_{data['hash'][:16]}_{message['type'].replace('.', '_')}"
