"""The aggregate cache: a stored tally for each block of the log, so that few records are reread.

A stored tally is only ever added to. An erasure deletes it, and a corrected outcome has its block
aggregated afresh.
"""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import orjson
from sqlalchemy import (
    Connection,
    Row,
    bindparam,
    delete,
    func,
    insert,
    literal_column,
    select,
    update,
)

from whytree.service.infra.database import Database
from whytree.service.infra.limits import KIB
from whytree.service.log import audit_log, chain
from whytree.service.log.audit_log import Locked
from whytree.service.log.cases import cases_at, cases_in
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.log.search import first_records
from whytree.service.log.tables import IS_EVENT, is_only, records
from whytree.service.monitoring.aggregation import Aggregator, Tally
from whytree.service.monitoring.tables import challenge_changes, tallies
from whytree.service.registry.tables import versions

BLOCK = 8192  # records of the log to a tally. Stored tallies depend on it
PAGE = 512
WORTH_SAVING = 500  # records read. Rereading fewer is cheaper than taking the lock to save them
BYTES_PER_RECORD = 8 * KIB  # for `has_more_than`


def mark_behind(conn: Locked, model: str, seqs: Collection[int]) -> None:
    """Note that these decisions have a new follow-up: an outcome or an override."""
    theirs = tallies.c.block.in_(_blocks_of(seqs)), tallies.c.model == model
    conn.execute(update(tallies).where(*theirs, ~tallies.c.is_behind).values(is_behind=True))


def forget(conn: Locked, seqs: Collection[int]) -> None:
    """Delete all that monitoring derived from these records, which are being erased."""
    conn.execute(delete(tallies).where(tallies.c.block.in_(_blocks_of(seqs))))
    conn.execute(delete(challenge_changes).where(challenge_changes.c.seq.in_(seqs)))


class AggregateCache:
    """Reads one version's records, and keeps the stored tallies of their blocks.

    Each page is read in a transaction of its own, so that no erasure or checkpoint of the database
    waits for a long read. `rest` is called after each, and after catching up on a block.
    """

    def __init__(
        self, db: Database, model: str, version: int, rest: Callable[[], None] = lambda: None
    ) -> None:
        self._db, self._rest = db, rest
        self._key = {"model": model, "version": version}
        # Written so that both databases' planners use the index on model, version and seq.
        self._query = (
            select(records.c.seq)
            .where(is_only(records.c.model, model), is_only(records.c.version, version))
            .where(records.c.seq >= bindparam("start"), records.c.seq < bindparam("stop"))
            .order_by(records.c.model, records.c.version, records.c.seq)
        )
        self._first = self._query.limit(1)
        self._stored = select(tallies).filter_by(**self._key, block=bindparam("block"))

    def has_more_than(self, count: int, span: range) -> bool:
        """Whether the span holds more than `count` records, or more bytes than so many should."""
        sizes = self._query.with_only_columns(func.coalesce(func.length(records.c.content), 0))
        with self._db.read() as conn:
            found = conn.scalars(sizes.limit(count + 1), _bounds(span)).all()
        return len(found) > count or sum(found) > count * BYTES_PER_RECORD

    def due(self) -> Iterator[range]:
        """The seqs of each block whose tally is missing or behind, and would be worth saving."""
        query = select(*tallies.c["block", "as_of"]).filter_by(**self._key, is_behind=False)
        with self._db.read() as conn:
            counted_to = {row.block: row.as_of for row in conn.execute(query)}
            last = audit_log.head(conn).seq
        block = 0
        while True:
            while counted_to.get(block, 0) >= _seqs_of(block)[-1]:
                block += 1
            with self._db.read() as conn:
                first = conn.scalar(self._first, {"start": block * BLOCK, "stop": last + 1})
            if first is None:
                return
            seqs = _seqs_of(block := first // BLOCK)
            unread = range(max(seqs.start, counted_to.get(block, 0) + 1), seqs.stop)
            if unread and (seqs[-1] <= last or self._is_worth_saving(unread)):
                yield seqs
            block += 1

    def _is_worth_saving(self, unread: range) -> bool:
        with self._db.read() as conn:
            query = self._first.offset(WORTH_SAVING - 1)
            return conn.scalar(query, _bounds(unread)) is not None

    def tally(self, aggregator: Aggregator, span: range) -> Tally:
        total, remaining = Tally(), span
        while True:
            with self._db.read() as conn:
                if (first := conn.scalar(self._first, _bounds(remaining))) is None:
                    return total
            seqs = _seqs_of(block := first // BLOCK)
            wanted = range(max(seqs.start, span.start), min(seqs.stop, span.stop))
            total.add(self._aggregate(aggregator, wanted, block if wanted == seqs else None))
            remaining = range(seqs.stop, span.stop)

    def _aggregate(self, aggregator: Aggregator, seqs: range, block: int | None) -> dict[str, Any]:
        """The tally of `seqs` as of the log's head, which is saved if that is worth it.

        `block` is None if `seqs` is only part of a block, which is never cached.
        """
        tally, start = Tally(), seqs.start
        with self._db.read() as conn:
            stored = None if block is None else conn.execute(self._stored, {"block": block}).first()
            if stored and not stored.is_behind and stored.as_of >= seqs[-1]:
                return dict(stored.tally)
            head = audit_log.head(conn)
            if stored and (caught_up := self._catch_up(conn, aggregator, seqs, stored)):
                tally, start = caught_up, stored.as_of + 1
        if stored and stored.is_behind:
            self._rest()
        read = self._add_pages(tally, aggregator, range(start, min(seqs.stop, head.seq + 1)), head)
        is_full = head.seq >= seqs[-1]  # no more records will join the block
        is_worth_it = read >= WORTH_SAVING or is_full or bool(stored and stored.is_behind)
        if block is not None and is_worth_it:
            self._save(block, tally.document, head)
        return tally.document

    def _add_pages(
        self, tally: Tally, aggregator: Aggregator, seqs: range, as_of: chain.Head
    ) -> int:
        """Returns how many records it read."""
        read, has_more = 0, bool(seqs)
        while has_more:
            with self._db.read() as conn:
                page, has_more = first_records(conn, self._query.params(_bounds(seqs)), PAGE)
                cases = cases_in(conn, page, as_of.seq)
            aggregator.add_page(tally, page, cases)
            aggregator.add_follow_ups(tally, cases)
            read += len(page)
            if has_more:
                seqs = range(page[-1].seq + 1, seqs.stop)
            self._rest()
        return read

    def _catch_up(
        self, conn: Connection, aggregator: Aggregator, seqs: range, stored: Row[Any]
    ) -> Tally | None:
        """The stored tally with the follow-ups that came since, or None if one is a correction."""
        tally, as_of = Tally().add(stored.tally), stored.as_of
        if not stored.is_behind:
            return tally
        counted = records.c.subject.between(seqs.start, min(seqs[-1], as_of))
        # With the + 0, the planner takes the index on subject, and so reads only this block.
        late = conn.scalars(select(records.c.subject).where(counted, records.c.seq + 0 > as_of))
        subjects = sorted(set(late))
        for start in range(0, len(subjects), PAGE):
            found = cases_at(conn, subjects[start : start + PAGE])
            cases = [case for case in found if self._is_ours(case.record)]
            if any(c.outcomes and c.outcomes[0].seq <= as_of < c.outcomes[-1].seq for c in cases):
                return None
            aggregator.add_follow_ups(tally, cases, after=as_of)
        return tally

    def _is_ours(self, record: Record) -> bool:
        key = {"model": record.model, "version": record.version}
        return bool(record.kind == chain.DECISION and key == self._key)

    def _save(self, block: int, document: dict[str, Any], as_of: chain.Head) -> None:
        """Erasures and follow-ups since `as_of` found no tally to update, so apply them here."""
        values = {**self._key, "block": block, "as_of": as_of.seq, "tally": document}
        with audit_log.change(self._db) as conn:
            if audit_log.hash_at(conn, as_of.seq) != as_of.hash:
                return  # a failover has replaced the records that were aggregated
            erased, followed = _changed_blocks(conn, as_of.seq)
            if block in erased or not conn.scalar(select(versions.c.seq).filter_by(**self._key)):
                return
            conn.execute(delete(tallies).filter_by(**self._key, block=block))
            conn.execute(insert(tallies), {**values, "is_behind": block in followed})


def _changed_blocks(conn: Connection, after: int) -> tuple[list[int], list[int]]:
    """The blocks where a record was erased after that seq, and those where one got a follow-up."""
    query = select(*records.c["kind", "subject", "details"]).where(records.c.seq > after)
    events = conn.execute(query.where(literal_column(IS_EVENT))).all()
    erased = [
        chain.seq_in(identifier) or 0
        for event in events
        if event.kind == EventKind.ERASURE
        for identifier in orjson.loads(event.details)["ids"]
    ]
    followed = [event.subject for event in events if event.subject is not None]
    return _blocks_of(erased), _blocks_of(followed)


def _seqs_of(block: int) -> range:
    return range(max(block * BLOCK, 1), (block + 1) * BLOCK)


def _blocks_of(seqs: Collection[int]) -> list[int]:
    return sorted({seq // BLOCK for seq in seqs})


def _bounds(seqs: range) -> dict[str, int]:
    return {"start": seqs.start, "stop": seqs.stop}
