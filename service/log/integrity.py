"""Checks on a part of the log, cheap enough to make before signing it or acting on it."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from hashlib import sha256
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Text, cast, func, literal, select

from whytree.service.infra.database import Database
from whytree.service.log import chain
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record, id_of
from whytree.service.log.tables import records
from whytree.service.schemas.problem import Problem

# What reading a column of the wrong type or shape can raise.
MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)
LINKS_PER_READ = 2000

as_text = partial(str, errors="backslashreplace")  # of bytes

_LINKED = ("seq", "at", *chain.HEADER_COLUMNS, "commitment")
# One value a record is far quicker to fetch than ten. PostgreSQL's text cannot hold the NUL
# between them, so another control character stands in. No field can hold that one either.
_SEPARATOR = "\x1f"
_KIND = _LINKED.index("kind")
_FIELDS: list[ColumnElement[str]] = [
    func.coalesce(cast(records.c[name], Text), "") for name in _LINKED
]
_LINKED_TEXT = reduce(lambda text, field: text + literal(_SEPARATOR) + field, _FIELDS)


class Fault(Exception):
    """Something is not as the log says. `seq` is the record where that shows."""

    def __init__(self, seq: int, reason: str) -> None:
        super().__init__(reason)
        self.seq = seq
        self.reason = reason


class Position(NamedTuple):
    seq: int
    hash: str

    def __str__(self) -> str:
        """As `--receipt` takes it."""
        return f"{self.seq}:{self.hash}"


START = Position(0, chain.START_HASH)


@contextmanager
def read_as_is(db: Database) -> Iterator[Connection]:
    """SQLite can hold text that is not UTF-8. Such a record is to be found, not to end a check."""
    with db.read() as conn:
        driver = conn.connection.driver_connection
        if not isinstance(driver, sqlite3.Connection):
            yield conn
            return
        driver.text_factory = as_text
        try:
            yield conn
        finally:
            driver.text_factory = str


def _linked_texts(conn: Connection, after: int, last: int) -> Iterator[Sequence[str]]:
    """Pages of what each record adds to the chain: its linked fields, with NUL between them."""
    query = select(_LINKED_TEXT).order_by(records.c.seq)
    for start in range(after + 1, last + 1, LINKS_PER_READ):
        span = records.c.seq.between(start, min(start + LINKS_PER_READ - 1, last))
        yield [text.replace(_SEPARATOR, "\0") for text in conn.scalars(query.where(span)).all()]


def _hash_after(previous: str, texts: Sequence[str]) -> str:
    for text in texts:
        previous = sha256(f"{previous}\0{text}".encode()).hexdigest()
    return previous


def follow(conn: Connection, start: Position, last: int) -> Position:
    """Where the records after `start` lead. It relies on no hash that the database holds."""
    return Position(last, reduce(_hash_after, _linked_texts(conn, start.seq, last), start.hash))


def events_between(
    conn: Connection, start: Position, end: Position, kinds: Collection[str]
) -> Iterator[dict[str, str]]:
    """The linked fields of every record of these kinds, which no edit can hide as from a query.

    Rely on none until the last: it then raises a `Fault` unless the records lead to `end`.
    """
    reached = start.hash
    for page in _linked_texts(conn, start.seq, end.seq):
        reached = _hash_after(reached, page)
        for text in page:
            if text.split("\0", _KIND + 1)[_KIND] in kinds:
                yield dict(zip(_LINKED, text.split("\0"), strict=False))
    if reached != end.hash:
        raise broken_chain(start)


def broken_chain(start: Position) -> Fault:
    reason = f"The records after {start.seq} do not form a chain: one was changed or removed."
    return Fault(start.seq + 1, reason)


def previous_hashes(conn: Connection, found: Sequence[Record]) -> dict[int, str]:
    """By the seq of each record, the hash of the one before it."""
    hashes = {0: chain.START_HASH} | {record.seq: record.hash for record in found}
    if wanted := [record.seq - 1 for record in found if record.seq - 1 not in hashes]:
        query = select(records.c.seq, records.c.hash).where(records.c.seq.in_(wanted))
        hashes |= {row.seq: row.hash for row in conn.execute(query)}
    return {record.seq: hashes.get(record.seq - 1, "") for record in found}


def altered(conn: Connection, found: Sequence[Record]) -> set[int]:
    """The seqs of those that do not match their own hash, or that no erasure accounts for."""
    previous, erasures = previous_hashes(conn, found), {}
    if wanted := {record.erased_by for record in found} - {None}:
        query = select(records.c.seq, records.c.details).filter_by(kind=EventKind.ERASURE)
        rows = conn.execute(query.where(records.c.seq.in_(wanted)))
        erasures = {row.seq: row.details for row in rows}
    return {
        record.seq
        for record in found
        if not _is_whole(record, previous[record.seq], erasures.get(record.erased_by, ""))
    }


def require_unaltered(conn: Connection, found: Sequence[Record]) -> None:
    if seqs := altered(conn, found):
        raise altered_record(min(seqs))


def altered_record(seq: int) -> Problem:
    detail = (
        f"Record {seq} was altered in the database, and will not be used. "
        "Run `whytree audit verify`, and restore a backup."
    )
    return Problem(409, "record_altered", detail, seq=seq)


def _is_whole(record: Record, previous: str, erasure: str) -> bool:
    try:
        header = chain.Header(*[getattr(record, name) for name in chain.HEADER_COLUMNS])
        if chain.link(previous, record.seq, record.at, header, record.commitment) != record.hash:
            return False
        if record.content is None:
            return record.commitment is None or id_of(record) in erasure
        return bool(chain.commit_to(record.salt, record.content) == record.commitment)
    except MALFORMED:
        return False
