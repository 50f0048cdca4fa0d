"""The rows that the log implies for each table. `state` compares them with the database.

To add a table, write a function that replays its events into `rows`. A fact is compared if the
table has a column of that name, or if `fingerprint` or the projection's `measure` yields it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, Text, select, type_coerce

from whytree.service.auth.tables import api_keys
from whytree.service.compliance.tables import retention_periods
from whytree.service.datasets import chunks
from whytree.service.datasets.tables import datasets
from whytree.service.infra.columns import has_table
from whytree.service.jobs.tables import jobs
from whytree.service.log.kinds import EventKind
from whytree.service.registry import store
from whytree.service.registry.integrity import DESCRIPTION, description_digest
from whytree.service.registry.tables import (
    alias_moves,
    aliases,
    held_out_summaries,
    models,
    versions,
)
from whytree.service.schemas.jobs import UNFINISHED
from whytree.service.training.tables import schedules
from whytree.service.webhooks import store as webhook_store
from whytree.service.webhooks.tables import webhooks

Facts = dict[str, Any]
Key = tuple[Any, ...]


class Event(NamedTuple):
    seq: int
    at: datetime
    kind: str
    actor: str
    model: str | None
    version: int | None
    details: Facts


class Rows:
    """One table as the log has it. A fact is a value, or a function that accepts a value."""

    def __init__(self, table: Table) -> None:
        self.facts: dict[Key, Facts] = {}
        self.seqs: dict[Key, int] = {}
        """The last event about each row."""
        self._key = table.primary_key.columns.keys()

    def key_of(self, row: Mapping[str, Any]) -> Key:
        return tuple(row[name] for name in self._key)

    def put(self, event: Event, /, **facts: Any) -> None:
        """Add a row, or add to what is known of it. `facts` include its primary key."""
        self.facts.setdefault(key := self.key_of(facts), {}).update(facts)
        self.seqs[key] = event.seq

    def drop(self, **key: Any) -> None:
        self.facts.pop(self.key_of(key), None)


Replay = Callable[[Rows, Event], None]
Measure = Callable[[Connection, Mapping[str, Any]], Facts]


@dataclass(frozen=True)
class Projection:
    noun: str
    table: Table
    kinds: tuple[str, ...]
    """The kinds of event that `replay` is given, or how they begin."""
    replay: Replay
    measure: Measure | None
    """Digests of what a row owns in other tables."""


PROJECTIONS: list[Projection] = []


def projection(
    noun: str, table: Table, *kinds: str, measure: Measure | None = None
) -> Callable[[Replay], Replay]:
    def register(replay: Replay) -> Replay:
        PROJECTIONS.append(Projection(noun, table, kinds, replay, measure))
        return replay

    return register


def _time(text: str | None) -> datetime | None:
    return None if text is None else datetime.fromisoformat(text)


@projection("key", api_keys, "key.")
def _keys(rows: Rows, event: Event) -> None:
    details = event.details
    if event.kind == EventKind.KEY_CREATED:
        facts = details | {"expires_at": _time(details["expires_at"]), "revoked_at": None}
        rows.put(event, **facts, id=details["key_id"], created_by=event.actor)
    else:  # earlier releases did not record the time, and then any will do
        rows.put(event, id=details["key_id"], revoked_at=_time(details.get("revoked_at")) or bool)


@projection("retention period", retention_periods, EventKind.RETENTION_SET)
def _retention_periods(rows: Rows, event: Event) -> None:
    rows.put(event, model=event.model, days=event.details["days"])
    if event.details["days"] is None:
        rows.drop(model=event.model)


@projection("model", models, EventKind.VERSION_CREATED, "model.")
def _models(rows: Rows, event: Event) -> None:
    known = rows.facts.get((event.model,), {})
    if event.kind == EventKind.VERSION_CREATED:
        rows.put(event, name=event.model, last_version=event.version)
    if event.kind == EventKind.MODEL_SUSPENDED:
        reason = event.details.get("reason")
        reason = known.get("suspension_reason") if reason is None else reason
        rows.put(event, name=event.model, suspended=True, suspension_reason=reason)
    elif event.kind == EventKind.MODEL_RESUMED or not known:
        rows.put(event, name=event.model, suspended=False, suspension_reason=None)


def _measure_version(conn: Connection, row: Mapping[str, Any]) -> Facts:
    key = {"model": row["model"], "version": row["version"]}
    texts = select(*(type_coerce(versions.c[name], Text) for name in DESCRIPTION))
    documents = conn.execute(texts.select_from(versions).filter_by(**key)).one()
    actual = store.digest_of(store.stored_bytes(conn, **key))
    held_out = None
    if has_table(conn, held_out_summaries):
        held_out = conn.scalar(select(held_out_summaries.c.content).filter_by(**key))
    vouched = row["summary"].get("held_out_digest")  # and the summary is vouched for in turn
    return {
        "held_out_summary": vouched == (store.digest_of(held_out) if held_out else None),
        "digest": actual if actual == row["digest"] else None,
        "description_digest": description_digest(*(str(each).encode() for each in documents)),
    }


@projection(
    "version",
    versions,
    EventKind.VERSION_CREATED,
    EventKind.VERSION_DELETED,
    measure=_measure_version,
)
def _versions(rows: Rows, event: Event) -> None:
    key = {"model": event.model, "version": event.version}
    if event.kind == EventKind.VERSION_CREATED:
        rows.put(
            event, **event.details | key, seq=event.seq, created_at=event.at, held_out_summary=True
        )
    else:
        rows.drop(**key)


@projection("alias", aliases, EventKind.ALIAS_MOVED)
def _aliases(rows: Rows, event: Event) -> None:
    rows.put(event, model=event.model, alias=event.details["alias"], version=event.version)
    if event.version is None:
        rows.drop(model=event.model, alias=event.details["alias"])


@projection("alias move", alias_moves, EventKind.ALIAS_MOVED)
def _alias_moves(rows: Rows, event: Event) -> None:
    rows.put(event, **event.details | event._asdict())


@projection("schedule", schedules, "schedule.")
def _schedules(rows: Rows, event: Event) -> None:
    rows.drop(model=event.model, name=event.details["name"])
    if event.kind == EventKind.SCHEDULE_SAVED:
        rows.put(event, **event.details, model=event.model, author=event.actor, seq=event.seq)


@projection("job", jobs, "job.")
def _jobs(rows: Rows, event: Event) -> None:
    job_id = event.details["job_id"]
    if event.kind == EventKind.JOB_SUBMITTED:
        facts = {"model": event.model, "actor": event.actor, "status": UNFINISHED.__contains__}
        rows.put(event, **event.details, **facts, id=job_id)
    else:
        rows.put(event, id=job_id, status=event.kind.removeprefix("job."))


def _measure_dataset(conn: Connection, row: Mapping[str, Any]) -> Facts:
    return {"chunks_digest": chunks.digest_of(conn, row["id"])}


@projection("dataset", datasets, "dataset.", measure=_measure_dataset)
def _datasets(rows: Rows, event: Event) -> None:
    if event.kind == EventKind.DATASET_UPLOADED:
        rows.put(event, **event.details, id=event.details["dataset_id"])
    else:
        rows.drop(id=event.details["dataset_id"])


def _measure_webhook(_conn: Connection, row: Mapping[str, Any]) -> Facts:
    return {"digest": webhook_store.digest_of(row["url"], row["events"], row["secret"])}


@projection("webhook", webhooks, "webhook.", measure=_measure_webhook)
def _webhooks(rows: Rows, event: Event) -> None:
    key = {"id": event.details["webhook_id"]}
    if event.kind == EventKind.WEBHOOK_CREATED:
        rows.put(event, **event.details | key, seq=event.seq)
    else:
        rows.drop(**key)
