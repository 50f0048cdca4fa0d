"""Turns new records of the log into deliveries.

A webhook's place in the log moves in the same commit that adds its deliveries, so a crash loses
none. Decisions pay nothing for it.
"""

from collections.abc import Iterator
from typing import Any

import orjson
from sqlalchemy import Connection, Row, func, insert, literal_column, select, update

from whytree.service.decisions import queue
from whytree.service.infra.database import Database
from whytree.service.jobs.leases import database_time
from whytree.service.log import audit_log, lookup
from whytree.service.log.tables import IS_EVENT, records
from whytree.service.webhooks.store import CASE_OPENED, types_in
from whytree.service.webhooks.tables import deliveries, webhooks

Message = dict[str, Any]

STRIDE = 2000  # records of the log to a commit
MOST_PENDING = 10_000  # beyond so many, news waits on the log until the receiver catches up

# Besides ids. Anything else may be free text, such as a reason.
_TOLD = {"alias", "cause", "code", "kind", "previous", "share", "features", "surges"}


def feed(db: Database, webhook_id: str) -> bool:
    """Take one stride along the log. True if more of it is left."""
    with db.read() as conn:
        hook = conn.execute(select(webhooks).filter_by(id=webhook_id)).first()
        head = audit_log.head(conn).seq
        if hook is None or hook.fed_to >= head or _pending(conn, webhook_id) >= MOST_PENDING:
            return False
        last = min(hook.fed_to + STRIDE, head)
        messages = list(_messages(conn, types_in(hook.events), hook.fed_to + 1, last))
    if not messages and last - hook.fed_to < STRIDE:
        return False  # looking again costs less than a commit
    with db.write() as conn:
        unmoved = update(webhooks).filter_by(id=webhook_id, fed_to=hook.fed_to)
        if conn.execute(unmoved.values(fed_to=last)).rowcount and messages:
            due = {"webhook_id": webhook_id, "attempts": 0, "next_attempt_at": database_time(conn)}
            rows = [due | {"id": _id_of(each), "message": each} for each in messages]
            conn.execute(insert(deliveries), rows)
    return last < head


def _pending(conn: Connection, webhook_id: str) -> int:
    own = deliveries.c.webhook_id == webhook_id, deliveries.c.next_attempt_at.is_not(None)
    return conn.execute(select(func.count()).where(*own)).scalar_one()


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
