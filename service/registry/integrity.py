"""Checks that the registry's tables say what the log says."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Text, select, type_coerce

from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import at_seq
from whytree.service.registry import store
from whytree.service.registry.tables import alias_moves, aliases, models, versions

DESCRIPTION = ("recipe", "summary", "metrics")

Fault = tuple[int, str]
Facts = dict[str, Any]


def description_digest(*documents: bytes) -> str:
    """The log holds only this of a version's recipe, summary and metrics, which may quote data."""
    return store.digest_of(b"\n".join(documents))


class RegistryCheck:
    """Show it every event in order, then ask for the faults in the same snapshot.

    A fault is the seq of the event that the tables contradict, or else the last seq seen.
    """

    def __init__(self) -> None:
        self._versions: dict[tuple[Any, ...], Facts] = {}
        self._moves: dict[tuple[Any, ...], Facts] = {}
        self._aliases: dict[tuple[Any, ...], Facts] = {}
        self._models: dict[tuple[Any, ...], Facts] = {}
        self._last_seq = 1

    def see(
        self, seq: int, kind: str, model: str | None, version: int | None, details: Facts
    ) -> None:
        self._last_seq = seq
        facts = {**details, "seq": seq, "model": model, "version": version}
        if kind == EventKind.VERSION_CREATED:
            self._versions[model, version] = facts
            self._models.setdefault((model,), {"seq": seq, "suspended": False})
        elif kind == EventKind.VERSION_DELETED:
            self._versions.pop((model, version), None)
        elif kind == EventKind.ALIAS_MOVED:
            self._moves[seq,] = self._aliases[model, details["alias"]] = facts
            if version is None:
                del self._aliases[model, details["alias"]]
        elif kind in (EventKind.MODEL_SUSPENDED, EventKind.MODEL_RESUMED):
            self._models[model,] = {"seq": seq, "suspended": kind == EventKind.MODEL_SUSPENDED}

    def faults(self, conn: Connection) -> list[Fault]:
        for facts in (*self._versions.values(), *self._moves.values()):
            event = at_seq(conn, facts["seq"])
            moment = datetime.fromisoformat(event.at)
            facts |= {"actor": event.actor, "at": moment, "created_at": moment}
        stored = [
            ("version", self._versions, ("model", "version"), _stored_versions(conn)),
            ("alias move", self._moves, ("seq",), conn.execute(select(alias_moves)).mappings()),
            ("alias", self._aliases, ("model", "alias"), conn.execute(select(aliases)).mappings()),
            ("model", self._models, ("name",), conn.execute(select(models)).mappings()),
        ]
        return [
            fault
            for noun, logged, key, rows in stored
            for fault in self._compare(noun, logged, {tuple(r[k] for k in key): r for r in rows})
        ]

    def _compare(
        self,
        noun: str,
        logged: Mapping[tuple[Any, ...], Facts],
        stored: Mapping[tuple[Any, ...], Mapping[str, Any]],
    ) -> Iterator[Fault]:
        for key in logged.keys() | stored.keys():
            name = f"The {noun} {'/'.join(map(str, key))}"
            if key not in logged:
                yield self._last_seq, f"{name} is in the database, but not on the log."
                continue
            facts = logged[key]
            if key not in stored:
                yield facts["seq"], f"{name} is on the log, but gone from the database."
            elif changed := [c for c in facts if stored[key].get(c, facts[c]) != facts[c]]:
                yield facts["seq"], f"{name} was altered in the database: {', '.join(changed)}."


def _stored_versions(conn: Connection) -> Iterator[Any]:
    """Each version's row, with digests of what is stored now in place of those it claims."""
    columns = [
        type_coerce(c, Text).label(c.name) if c.name in DESCRIPTION else c for c in versions.c
    ]
    for row in conn.execute(select(*columns)).all():
        facts = row._asdict()
        actual = store.digest_of(store.stored_bytes(conn, row.model, row.version))
        facts["digest"] = actual if actual == row.digest else None
        documents = (str(facts.pop(name)).encode() for name in DESCRIPTION)
        facts["description_digest"] = description_digest(*documents)
        yield facts
