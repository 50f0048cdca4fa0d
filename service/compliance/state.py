"""Replays the log into the state that it implies, and compares that with the tables."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import Any

import orjson
from sqlalchemy import Connection, Table, literal_column, select, text

from whytree.service.compliance.projections import PROJECTIONS, Event, Facts, Key, Projection, Rows
from whytree.service.infra.columns import has_table
from whytree.service.log import audit_log, search
from whytree.service.log.audit_log import Locked
from whytree.service.log.fingerprints import fingerprint
from whytree.service.log.integrity import MALFORMED, Fault
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.log.tables import IS_EVENT, records

ROWS_PER_ADOPTION = 500


class State:
    """Show it every record in order, then ask for the faults in the same snapshot."""

    def __init__(self) -> None:
        self.seq = 0
        self._rows = {each.table.name: Rows(each.table) for each in PROJECTIONS}

    def of(self, table: Table) -> Mapping[Key, Facts]:
        return self._rows[table.name].facts

    def see(self, record: Record) -> Event | None:
        """Returns the record as an event, unless it is about a person: those change no table."""
        self.seq = record.seq
        if record.commitment is not None:
            return None
        try:
            at, details = datetime.fromisoformat(record.at), orjson.loads(record.details)
            about = record.kind, record.actor, record.model, record.version
            event = Event(record.seq, at, *about, details)
            if event.kind == EventKind.STATE_ADOPTED:
                self._adopt(details)
            for each in PROJECTIONS:
                if event.kind.startswith(each.kinds):
                    each.replay(self._rows[each.table.name], event)
        except MALFORMED:
            raise Fault(record.seq, f"Record {record.seq} is malformed.") from None
        return event

    def catch_up(self, conn: Connection) -> None:
        """See the events that have come since the last record that was shown."""
        query = select(records).where(literal_column(IS_EVENT), records.c.commitment.is_(None))
        query = query.order_by(records.c.seq).limit(search.STREAMED_PAGE)
        while page := conn.execute(query.where(records.c.seq > self.seq)).all():
            for record in page:
                self.see(record)

    def faults(self, conn: Connection) -> Iterator[Fault]:
        """Each is at the event that a table contradicts, or else at the last record."""
        for each in PROJECTIONS:
            try:
                yield from self._compare(each, _stored(conn, each))
            except MALFORMED:
                yield Fault(self.seq, f"The table {each.table.name} holds a malformed value.")

    def unvouched(self, conn: Connection, projection: Projection) -> Iterator[tuple[Key, Facts]]:
        """The digests of each row that its events lack."""
        rows = self._rows[projection.table.name]
        for row in _stored(conn, projection):
            logged = rows.facts.get(key := rows.key_of(row), row)
            if lacking := {name: row[name] for name in row if _is_lacking(name, logged)}:
                yield key, lacking

    def _adopt(self, details: Facts) -> None:
        """What an earlier event has vouched for stands."""
        facts = self._rows[details["table"]].facts
        for key, digests in details["rows"]:
            if tuple(key) in facts:
                facts[tuple(key)] = digests | facts[tuple(key)]

    def _compare(self, projection: Projection, stored: Iterator[Facts]) -> Iterator[Fault]:
        rows = self._rows[projection.table.name]
        unseen = dict(rows.facts)

        def name(key: Key) -> str:
            return f"The {projection.noun} {'/'.join(map(str, key))}"

        for row in stored:
            if (facts := unseen.pop(key := rows.key_of(row), None)) is None:
                yield Fault(self.seq, f"{name(key)} is in the database, but not on the log.")
            elif changed := [c for c in facts if c in row and not _agrees(facts[c], row[c])]:
                reason = f"{name(key)} was altered in the database: {', '.join(changed)}."
                yield Fault(rows.seqs[key], reason)
        for key in unseen:
            yield Fault(rows.seqs[key], f"{name(key)} is on the log, but gone from the database.")


def adopt(conn: Locked) -> None:
    """On an upgrade: put on the log the digests that earlier releases left out of their events."""
    state = State()
    try:
        state.catch_up(conn)
        lacking = [
            (each.table.name, iter(list(state.unvouched(conn, each)))) for each in PROJECTIONS
        ]
    except (Fault, *MALFORMED):
        return  # verification reports the damage, and the upgrade must not stop at it
    for table, rows in lacking:
        while some := list(islice(rows, ROWS_PER_ADOPTION)):
            details = {"table": table, "rows": some}
            audit_log.append_event(conn, EventKind.STATE_ADOPTED, "system", details)


def _stored(conn: Connection, projection: Projection) -> Iterator[Facts]:
    """Each row with its digests. A backup by an earlier release lacks the later columns."""
    if not has_table(conn, table := projection.table):
        return
    present = conn.execute(select(text("*")).select_from(table).limit(0)).keys()
    query = select(*(column for column in table.c if column.name in present))
    for key in _batches(conn, table):
        for row in conn.execute(query.where(key)).all():
            facts = row._asdict()
            measured = projection.measure(conn, facts) if projection.measure else {}
            yield facts | fingerprint(table, facts) | measured


def _batches(conn: Connection, table: Table) -> Iterator[Any]:
    """Conditions that each select a few rows, since a job's result can be large."""
    first = table.primary_key.columns[0]
    values = conn.scalars(select(first).distinct()).all()
    for start in range(0, len(values), search.STREAMED_PAGE):
        yield first.in_(values[start : start + search.STREAMED_PAGE])


def _agrees(fact: Any, value: Any) -> bool:
    return bool(fact(value) if callable(fact) else fact == value)


def _is_lacking(name: str, logged: Mapping[str, Any]) -> bool:
    return name.endswith("_digest") and name not in logged
