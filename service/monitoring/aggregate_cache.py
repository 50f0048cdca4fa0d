"""Tallies a stretch of the log block by block, reading only what no stored tally has counted.

A stored tally is brought up to date by adding to it. Nothing is ever taken out of one: after an
erasure it is gone, and after a correction its block is counted afresh.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, Row, bindparam, delete, func, insert, literal_column, select

from whytree.service.infra.database import Database
from whytree.service.infra.paging import PAGE_BYTES
from whytree.service.log import audit_log, chain
from whytree.service.log.cases import cases_at, cases_of
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.log.search import first_records
from whytree.service.log.tables import IS_EVENT, is_only, records
from whytree.service.monitoring import derived
from whytree.service.monitoring.aggregation import Gauge
from whytree.service.monitoring.tables import tallies
from whytree.service.monitoring.tally import Tally
from whytree.service.registry.tables import versions

PAGE = 512
WORTH_SAVING = 500  # records read. Reading fewer again is cheaper than taking the lock to save them


class Counted(NamedTuple):
    document: dict[str, Any]
    as_of: chain.Head | None
    """The head when it was counted, if it is worth saving."""


class Ledger:
    """Reads one version's records, and keeps the stored tallies of their blocks."""

    def __init__(self, db: Database, model: str, version: int) -> None:
        self._db = db
        self._key = {"model": model, "version": version}
        # Spelt so that every planner walks the index on model, version and seq.
        self._query = (
            select(records.c.seq)
            .where(is_only(records.c.model, model), is_only(records.c.version, version))
            .where(records.c.seq >= bindparam("start"), records.c.seq < bindparam("stop"))
            .order_by(records.c.model, records.c.version, records.c.seq)
        )
        self._first = self._query.limit(1)
        self._stored = select(tallies).filter_by(**self._key, block=bindparam("block"))

    def has_more_than(self, count: int, span: range) -> bool:
        """Than `count` records, or than a page of bytes."""
        sizes = self._query.with_only_columns(func.coalesce(func.length(records.c.content), 0))
        with self._db.read() as conn:
            found = conn.scalars(sizes.limit(count + 1), _bounds(span)).all()
        return len(found) > count or sum(found) > PAGE_BYTES

    def tally(self, gauge: Gauge, span: range) -> Tally:
        """Each block has a transaction of its own, so that no erasure waits for a long read."""
        total, rest = Tally(), span
        while True:
            with self._db.read() as conn:
                if (first := conn.scalar(self._first, _bounds(rest))) is None:
                    return total
                block = first // derived.BLOCK
                seqs = range(max(block * derived.BLOCK, 1), (block + 1) * derived.BLOCK)
                wanted = range(max(seqs.start, span.start), min(seqs.stop, span.stop))
                counted = self._count(conn, gauge, wanted, block if wanted == seqs else None)
            if counted.as_of:
                self._save(block, counted.document, counted.as_of)
            total.add(counted.document)
            rest = range(seqs.stop, span.stop)

    def _count(self, conn: Connection, gauge: Gauge, seqs: range, block: int | None) -> Counted:
        """`block` is None for part of one, which no stored tally describes."""
        stored = None if block is None else conn.execute(self._stored, {"block": block}).first()
        if stored and not stored.is_behind and stored.as_of >= seqs[-1]:
            return Counted(stored.tally, None)
        tally, unread = Tally(), seqs
        if stored and (caught_up := self._catch_up(conn, gauge, seqs, stored)):
            tally, unread = caught_up, range(stored.as_of + 1, seqs.stop)
        read = 0
        for page in self._pages(conn, unread):
            read += len(page)
            decisions = [r for r in page if r.kind == chain.DECISION and r.content is not None]
            cases = cases_of(conn, decisions)
            gauge.add_headers(tally, page)
            gauge.add_decisions(tally, cases)
            gauge.add_sequels(tally, cases)
        head = audit_log.head(conn)
        is_settled = head.seq >= seqs[-1]  # no more records will join the block
        is_worth_it = read >= WORTH_SAVING or is_settled or bool(stored and stored.is_behind)
        return Counted(tally.document, head if block is not None and is_worth_it else None)

    def _catch_up(
        self, conn: Connection, gauge: Gauge, seqs: range, stored: Row[Any]
    ) -> Tally | None:
        """The stored tally with the sequels that came since, or None if one is a correction."""
        tally, as_of = Tally().add(stored.tally), stored.as_of
        if not stored.is_behind:
            return tally
        counted = records.c.subject.between(seqs.start, min(seqs[-1], as_of))
        # With the + 0, the planner takes the index on subject, and reads one block's sequels.
        late = conn.scalars(select(records.c.subject).where(counted, records.c.seq + 0 > as_of))
        subjects = sorted(set(late))
        for start in range(0, len(subjects), PAGE):
            found = cases_at(conn, subjects[start : start + PAGE])
            cases = [case for case in found if self._is_ours(case.record)]
            if any(c.outcomes and c.outcomes[0].seq <= as_of < c.outcomes[-1].seq for c in cases):
                return None
            gauge.add_sequels(tally, cases, after=as_of)
        return tally

    def _is_ours(self, record: Record) -> bool:
        key = {"model": record.model, "version": record.version}
        return bool(record.kind == chain.DECISION and key == self._key)

    def _pages(self, conn: Connection, seqs: range) -> Iterator[Sequence[Record]]:
        while page := first_records(conn, self._query.params(_bounds(seqs)), PAGE)[0]:
            yield page
            seqs = range(page[-1].seq + 1, seqs.stop)

    def _save(self, block: int, document: dict[str, Any], as_of: chain.Head) -> None:
        """What was appended while we counted found no tally to mark, so we look for it here."""
        values = {**self._key, "block": block, "as_of": as_of.seq, "tally": document}
        with audit_log.change(self._db) as conn:
            if (
                audit_log.hash_at(conn, as_of.seq) != as_of.hash
            ):  # a failover: we counted another log
                return
            erased, followed = _changed_blocks(conn, as_of.seq)
            if block in erased or not conn.scalar(select(versions.c.seq).filter_by(**self._key)):
                return
            conn.execute(delete(tallies).filter_by(**self._key, block=block))
            conn.execute(insert(tallies), {**values, "is_behind": block in followed})


def _changed_blocks(conn: Connection, after: int) -> tuple[list[int], list[int]]:
    """Those in which a record was erased after that seq, and those in which one got a sequel."""
    query = select(*records.c["kind", "subject", "details"]).where(records.c.seq > after)
    events = conn.execute(query.where(literal_column(IS_EVENT))).all()
    erased = [
        chain.seq_in(identifier) or 0
        for event in events
        if event.kind == EventKind.ERASURE
        for identifier in orjson.loads(event.details)["ids"]
    ]
    followed = [event.subject for event in events if event.subject is not None]
    return derived.blocks_of(erased), derived.blocks_of(followed)


def _bounds(seqs: range) -> dict[str, int]:
    return {"start": seqs.start, "stop": seqs.stop}
