"""Decisions together with what followed them: overrides and outcomes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import orjson
from sqlalchemy import Connection, select

from whytree.service.log import lookup
from whytree.service.log.chain import DECISION
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.log.search import first_records
from whytree.service.log.tables import records
from whytree.service.schemas.decisions import Traffic


def traffic_of(record: Record) -> Traffic:
    """Of a decision or a refusal. A trial is not a case: its request named a version but `live`."""
    return traffic_in(record.details)


@lru_cache(maxsize=64)
def traffic_in(details_text: str) -> Traffic:
    details = orjson.loads(details_text)
    if details["asked"] != "live":
        return "trial"
    return "rollout" if "rollout" in details else "live"


@dataclass
class Case:
    record: Record
    overrides: list[Record] = field(default_factory=list)
    outcomes: list[Record] = field(default_factory=list)
    """Oldest first. The last supersedes the others."""

    @cached_property
    def content(self) -> dict[str, Any]:
        return lookup.content_of(self.record)

    @property
    def is_real(self) -> bool:
        return traffic_of(self.record) != "trial"

    @property
    def records(self) -> list[Record]:
        return [self.record, *self.overrides, *self.outcomes]

    @property
    def latest(self) -> Record:
        """The record that gave the decision that stands."""
        return self.overrides[-1] if self.overrides else self.record

    @property
    def standing(self) -> str | None:
        """The decision that stands. None if it was erased, or if the version only predicts."""
        if self.record.content is None:
            return None
        said = lookup.content_of(self.latest) if self.overrides else self.content["answer"]
        decision: str | None = said["decision"]
        return decision

    @property
    def outcome(self) -> Any:
        return orjson.loads(self.outcomes[-1].content)["value"] if self.outcomes else None


def cases_of(conn: Connection, decisions: Sequence[Record], as_of: int | None = None) -> list[Case]:
    """With `as_of`, whatever came after that seq is left out."""
    cases = {record.seq: Case(record) for record in decisions}
    query = select(records).where(records.c.subject.in_(list(cases)))
    for record in sorted(conn.execute(query), key=lambda record: record.seq):
        if record.content is None or (as_of is not None and record.seq > as_of):
            continue
        if record.kind == EventKind.OVERRIDE:
            cases[record.subject].overrides.append(record)
        elif record.kind == EventKind.OUTCOME:
            cases[record.subject].outcomes.append(record)
    return list(cases.values())


def cases_in(conn: Connection, page: Sequence[Record], as_of: int | None = None) -> list[Case]:
    """Of the decisions among these records that have not been erased."""
    kept = [record for record in page if record.kind == DECISION and record.content is not None]
    return cases_of(conn, kept, as_of)


def cases_at(conn: Connection, seqs: Iterable[int], as_of: int | None = None) -> Iterator[Case]:
    """The decisions at `seqs` that have not been erased, oldest first. Few are held at a time."""
    unread = sorted(set(seqs))
    while unread:
        query = select(records.c.seq).where(records.c.seq.in_(unread)).order_by(records.c.seq)
        page, has_more = first_records(conn, query, len(unread))
        yield from cases_of(conn, [record for record in page if record.content], as_of)
        unread = unread[unread.index(page[-1].seq) + 1 :] if has_more else []
