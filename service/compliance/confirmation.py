"""What retention may rely on: the periods and holds of a log whose every link has been followed.

A table can be edited, and a hold's record deleted. Erasure cannot be undone, so it takes neither
from a query. The first call reads the whole log, and later calls only what is new.
"""

from collections.abc import Sequence

import orjson
from sqlalchemy import Connection

from whytree.service.compliance.chain_checks import check_search_columns
from whytree.service.compliance.holds import Holds
from whytree.service.infra.database import Database
from whytree.service.log import audit_log, integrity
from whytree.service.log.integrity import START, Fault, Position
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record

RECORDS_PER_TRANSACTION = 50_000

_WANTED = (EventKind.RETENTION_SET, EventKind.HOLD_PLACED, EventKind.HOLD_RELEASED)


class Confirmation:
    def __init__(self) -> None:
        self._at = START
        self._days: dict[str, int | None] = {}
        self._holds: set[int] = set()

    def catch_up(self, db: Database) -> None:
        """Outside the log's lock, so that `confirm` has little left to read."""
        with db.read() as conn:
            head = audit_log.head(conn)
            if self._at != START and audit_log.hash_at(conn, self._at.seq) != self._at.hash:
                self._at, self._days, self._holds = START, {}, set()  # a backup was restored
        while self._at.seq < head.seq:
            with db.read() as conn:
                self._follow(conn, min(head.seq, self._at.seq + RECORDS_PER_TRANSACTION))

    def confirm(
        self, conn: Connection, model: str, days: int, holds: Holds, due: Sequence[Record]
    ) -> None:
        """Raises a `Fault` unless the log bears out the period, the holds and the records."""
        self._follow(conn, audit_log.head(conn).seq)
        if self._days.get(model) != days:
            reason = f"The retention period of {model} is {days} days, but not by the log."
            raise Fault(self._at.seq, reason)
        if lost := self._holds - {hold.seq for hold in holds.records}:
            raise Fault(min(lost), f"The hold in record {min(lost)} is hidden from retention.")
        if altered := integrity.altered(conn, relied_on := [*holds.records, *due]):
            raise Fault(min(altered), f"Record {min(altered)} does not match its hash.")
        for record in relied_on:
            check_search_columns(record)

    def _follow(self, conn: Connection, last: int) -> None:
        end = Position(last, audit_log.hash_at(conn, last) or START.hash)
        for event in list(integrity.events_between(conn, self._at, end, _WANTED)):
            self._see(event)
        self._at = end

    def _see(self, event: dict[str, str]) -> None:
        if event["kind"] == EventKind.RETENTION_SET:
            self._days[event["model"]] = orjson.loads(event["details"])["days"]
        elif event["kind"] == EventKind.HOLD_PLACED:
            self._holds.add(int(event["seq"]))
        else:
            self._holds.discard(int(event["subject"]))
