"""Filtered pages of the log.

Records become visible in order of seq, and a cursor is a seq, so pages lose and repeat nothing
while writes go on. A page is bounded in bytes as well as in records, so a short one need not be the
last.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    asc,
    column,
    desc,
    exists,
    func,
    literal_column,
    select,
    text,
)

from whytree.service.infra.database import Database
from whytree.service.infra.paging import count_fitting
from whytree.service.log import audit_log, chain
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.log.tables import IS_EVENT, IS_FALLBACK, IS_OVERRIDE, is_only, records
from whytree.service.schemas.common import Page

Read = TypeVar("Read")
Query = Select[*tuple[Any, ...]]

STREAMED_PAGE = 500
_PROBE_DEPTH = 1000

# The conditions that each index can serve. Among equals, the earlier is the better.
_INDEXES = {
    "reference": ("reference_key",),
    "kind": ("kind", "is_event"),
    "event": ("is_event",),
    "fallback": ("is_fallback",),
    "version": ("model", "version"),
    "decision": ("decision",),
    "actor": ("actor",),
    "model": ("model",),
}


@dataclass(frozen=True)
class Criteria:
    """`equal` maps columns to their wanted values. `since` is inclusive and `until` is not."""

    equal: Mapping[str, Any]
    events_only: bool = False
    models: frozenset[str] | None = None
    since: datetime | None = None
    until: datetime | None = None
    newest_first: bool = False
    followed_by: Mapping[str, bool] = field(default_factory=dict)
    """By kind, whether a record of that kind must be about the match, or must not."""
    standing: str | None = None
    """The decision key of a decision's latest override, or else its own."""
    history_of: str | None = None
    """A reference key. It matches the records that have it, and those about them."""


def page(conn: Connection, criteria: Criteria, cursor: int | None, limit: int) -> Sequence[Record]:
    """The first matches beyond the seq `cursor`: at most `limit`, and one if there is any."""
    return _fetch(conn, criteria, _beyond(span_of(conn, criteria), cursor, criteria), limit)[0]


def listing(
    conn: Connection,
    criteria: Criteria,
    cursor: int | None,
    limit: int,
    read: Callable[[Connection, Sequence[Record]], list[Read]],
) -> Page[Read]:
    """`read` of the same matches, with the cursor of the next page."""
    span = _beyond(span_of(conn, criteria), cursor, criteria)
    found, has_more = _fetch(conn, criteria, span, limit)
    return Page(items=read(conn, found), next=str(found[-1].seq) if has_more else None)


def stream(
    db: Database, criteria: Criteria, read: Callable[[Connection, Sequence[Record]], Read]
) -> Iterator[Read]:
    """`read` of each page of the matches that are on record now, a transaction to a page."""
    with db.read() as conn:
        span = span_of(conn, criteria)
    while True:
        with db.read() as conn:
            found, has_more = _fetch(conn, criteria, span, STREAMED_PAGE)
            opened = read(conn, found)
        yield opened
        if not has_more:
            return
        span = _beyond(span, found[-1].seq, criteria)


def first_records(conn: Connection, seqs: Query, limit: int) -> tuple[Sequence[Record], bool]:
    """As many of the records at `seqs` as fit a page, in order, and whether more follow.

    Both databases know the length of a content without reading it.
    """
    sized = conn.execute(seqs.add_columns(_size()).limit(limit + 1)).all()
    found = _fitting(conn, sized[:limit])
    return found, len(sized) > len(found)


def records_at(conn: Connection, seqs: Sequence[int]) -> list[Record]:
    """As many of the first of these records as fit a page, in the order given."""
    query = select(records.c.seq, _size()).where(records.c.seq.in_(seqs))
    sized = {row.seq: row for row in conn.execute(query)}
    return _fitting(conn, [sized[seq] for seq in seqs])


def run_of_records(conn: Connection, seqs: Query) -> Sequence[Record]:
    """A streamed page, for `seqs` that rise and skip no record. A range is quicker than a list."""
    if not (sized := conn.execute(seqs.add_columns(_size()).limit(STREAMED_PAGE)).all()):
        return []
    last = sized[count_fitting([size for _, size in sized]) - 1]
    query = select(records).where(records.c.seq.between(sized[0].seq, last.seq))
    return conn.execute(query.order_by(records.c.seq)).all()


def _size() -> ColumnElement[Any]:
    return func.length(_column("details")) + func.coalesce(func.length(_column("content")), 0)


def _fitting(conn: Connection, sized: Sequence[Record]) -> list[Record]:
    wanted = [seq for seq, _ in sized[: count_fitting([size for _, size in sized])]]
    query = select(records).where(records.c.seq.in_(wanted))
    found = {record.seq: record for record in conn.execute(query).all()}
    return [found[seq] for seq in wanted]


def last_correction_before(conn: Connection, moment: datetime) -> int:
    """Its seq, or 0. All records up to it were made before `moment`, whatever time they bear."""
    query = select(records.c.seq).where(is_only(records.c.kind, EventKind.CLOCK_CORRECTED))
    query = query.where(literal_column(IS_EVENT), records.c.at < chain.timestamp(moment))
    return conn.scalar(query.order_by(records.c.kind.desc(), records.c.seq.desc()).limit(1)) or 0


def first_since(conn: Connection, moment: datetime, last_seq: int) -> int:
    """The seq of the first record made at or after `moment`, by bisection.

    A record counts as made no later than any correction of the clock that follows it. Counted so,
    time rises with seq.
    """

    def time_at(seq: int) -> str:
        query = select(records.c.at).where(records.c.seq >= seq).order_by(records.c.seq)
        return conn.scalar(query.limit(1)) or ""

    start = last_correction_before(conn, moment) + 1
    return start + bisect_left(range(start, last_seq + 1), chain.timestamp(moment), key=time_at)


def stamped_late(conn: Connection) -> Iterator[tuple[range, str]]:
    """Each run of seqs that bear a later time than they count as made at, and that time."""
    query = select(*records.c["seq", "at"]).where(literal_column(IS_EVENT))
    for seq, at in conn.execute(query.where(records.c.kind == EventKind.CLOCK_CORRECTED)).all():
        yield range(first_since(conn, datetime.fromisoformat(at), seq), seq), at


def span_of(conn: Connection, criteria: Criteria) -> range:
    """The seqs that lie within the times of `criteria`."""
    last = audit_log.head(conn).seq
    start = first_since(conn, criteria.since, last) if criteria.since else 1
    return range(start, first_since(conn, criteria.until, last) if criteria.until else last + 1)


def _beyond(span: range, cursor: int | None, criteria: Criteria) -> range:
    if cursor is None:
        return span
    if criteria.newest_first:
        return range(span.start, min(span.stop, cursor))
    return range(max(span.start, cursor + 1), span.stop)


def _fetch(
    conn: Connection, criteria: Criteria, span: range, limit: int
) -> tuple[Sequence[Record], bool]:
    queries = _Scan(conn, criteria, span).queries()
    if criteria.standing is None and criteria.history_of is None:
        return first_records(conn, queries[0], limit)
    merged = {seq for query in queries for seq in conn.scalars(query.limit(limit + 1))}
    found = records_at(conn, sorted(merged, reverse=criteria.newest_first)[:limit])
    return found, len(merged) > len(found)


class _Scan:
    """Reads the log along an index of our choosing.

    Planners assume that values are spread evenly. In a log they come in runs, and one that looks
    for an old version's decisions from the newest record backwards reads everything in between.
    """

    def __init__(self, conn: Connection, criteria: Criteria, span: range) -> None:
        self._conn, self._criteria, self._span = conn, criteria, span
        self.conditions = {name: _column(name) == value for name, value in criteria.equal.items()}
        if criteria.equal.get("fallback"):
            self.conditions["is_fallback"] = literal_column(IS_FALLBACK)
        if criteria.events_only:
            self.conditions["is_event"] = literal_column(IS_EVENT)
        if criteria.models is not None and "model" not in self.conditions:
            self.conditions["model"] = _column("model").in_(sorted(criteria.models))
        for kind, is_wanted in criteria.followed_by.items():
            follows = _is_followed_by(kind)  # with `= false`, PostgreSQL would read all of the kind
            self.conditions[f"followed_by_{kind}"] = follows if is_wanted else ~follows

    def queries(self) -> list[Query]:
        """Ordered queries for seqs, which between them find every match."""
        criteria = self._criteria
        if criteria.history_of is not None:
            named = select(records.c.seq).where(records.c.reference_key == criteria.history_of)
            about = _about(named)
            return [self._among(seqs) for seqs in (named, about, _about(about))]
        if criteria.standing is None:
            return [self.along(self.best_index(), self.conditions)]
        unchanged = replace(
            criteria,
            standing=None,
            equal={**criteria.equal, "decision": criteria.standing},
            followed_by={**criteria.followed_by, EventKind.OVERRIDE: False},
        )
        queries = [self._among(_overridden_to(criteria.standing, self._few()))]
        is_own = criteria.equal.get("decision", criteria.standing) == criteria.standing
        if is_own and not criteria.followed_by.get(EventKind.OVERRIDE):
            queries += _Scan(self._conn, unchanged, self._span).queries()
        return queries

    def _few(self) -> Query | None:
        """The few records that can match, if a reference narrows them."""
        key = self._criteria.equal.get("reference_key")
        return None if key is None else select(records.c.seq).filter_by(reference_key=key)

    def _among(self, seqs: Query) -> Query:
        """Those of `seqs` that meet the conditions. They are read in order, and then looked up.

        The seq is the last column. Any before it are the same in every row, and choose the index.
        """
        labelled = (each.label(f"given_{at}") for at, each in enumerate(seqs.selected_columns))
        *_, given = order = list(seqs.with_only_columns(*labelled).subquery().c)
        hint = " NOT INDEXED" if self._conn.dialect.name == "sqlite" else ""
        is_match = exists().select_from(text(records.name + hint))
        is_match = is_match.where(_column("seq") == given, *self.conditions.values())
        is_in_span = given.between(self._span.start, self._span.stop - 1)
        direction = desc if self._criteria.newest_first else asc
        return select(given).where(is_in_span, is_match).order_by(*map(direction, order))

    def best_index(self) -> str | None:
        """Of those that apply, the sparsest: its first entries reach farthest into the span."""
        usable = [name for name, needs in _INDEXES.items() if set(needs) <= self.conditions.keys()]
        return max(usable, key=self._reach) if len(usable) > 1 else next(iter(usable), None)

    def along(self, index: str | None, conditions: Iterable[str]) -> Query:
        """The seqs that meet `conditions`, in order."""
        where = {name: self.conditions[name] for name in conditions}
        source, order = records.name, [_column("seq")]
        if index and self._conn.dialect.name == "sqlite":
            source += f" INDEXED BY ix_audit_log_{index}"
        elif index and (first := _INDEXES[index][0]) in self._criteria.equal:
            where[first] = is_only(_column(first), self._criteria.equal[first])
            order.insert(0, _column(first))
        query: Query = select(_column("seq")).select_from(text(source))
        is_in_span = _column("seq").between(self._span.start, self._span.stop - 1)
        direction = desc if self._criteria.newest_first else asc
        return query.where(is_in_span, *where.values()).order_by(*map(direction, order))

    def _reach(self, index: str) -> int:
        probe = self.along(index, _INDEXES[index]).offset(_PROBE_DEPTH).limit(1)
        seq: int | None = self._conn.scalar(probe)
        if seq is None:
            return len(self._span) + 1
        return self._span.stop - seq if self._criteria.newest_first else seq - self._span.start


def _about(seqs: Query) -> Query:
    later = records.alias()
    return select(later.c.seq).where(later.c.subject.in_(seqs))


def _overridden_to(decision: str, among: Query | None) -> Query:
    """The decisions whose latest override gives this one."""
    own, later = records.alias("own"), records.alias("later")
    # Spelt so that a planner looks for the later ones by their subject.
    is_later = later.c.kind + "" == EventKind.OVERRIDE, later.c.seq + 0 > own.c.seq
    query = select(own.c.decision, own.c.subject).where(
        literal_column(f"own.{IS_OVERRIDE}"),
        is_only(own.c.decision, decision),
        ~exists().where(later.c.subject == own.c.subject, *is_later),
    )
    return query if among is None else query.where(own.c.subject.in_(among))


def _is_followed_by(kind: str) -> ColumnElement[bool]:
    later = records.alias("later")
    is_about = later.c.subject == literal_column(f"{records.name}.seq")
    return exists().where(is_about, later.c.kind == kind, later.c.salt.is_not(None))


def _column(name: str) -> ColumnElement[Any]:
    """Bound to no table, so that the FROM clause can be written out."""
    return column(name, records.c[name].type)
