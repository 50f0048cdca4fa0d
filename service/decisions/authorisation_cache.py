"""Remembers who may decide with which version, so that deciding reads no table.

Another replica may revoke the key or move the alias at any moment, and a failover may put another
history in the log's place. So an entry is only a guess. It carries the log's mark of its latest
such change, which is drawn from that record's hash, and counts only if the mark is the same under
the chain's lock. Refusals are never remembered: each comes from the database as it is now.
"""

from typing import NamedTuple

from sqlalchemy import Connection

from whytree.service.auth.caller import Caller
from whytree.service.auth.keyring import authenticate
from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.log import audit_log
from whytree.service.registry import rollouts
from whytree.service.registry.catalog import (
    Catalog,
    LoadedVersion,
    VersionKey,
    deciding_version,
    key_of,
)
from whytree.service.registry.store import LIVE, find_version
from whytree.service.schemas.release import Rollout

CAPACITY = 4096


class Asked(NamedTuple):
    authorization: str | None
    """The header of that name."""
    model: str
    ref: str
    """A version's number or an alias."""


class Authorisation(NamedTuple):
    caller: Caller
    served: LoadedVersion
    changes: int
    rollout: Rollout | None = None
    rolled_out: LoadedVersion | None = None
    """The version that decides the rows which `rollout` takes."""

    @property
    def is_quick(self) -> bool:
        return self.served.is_quick and (self.rolled_out is None or self.rolled_out.is_quick)


class _Entry(NamedTuple):
    """An authorisation that only names its version, so that only the catalog holds models."""

    caller: Caller
    version: VersionKey
    changes: int
    rollout: Rollout | None
    rolled_out: VersionKey | None


class AuthorisationCache:
    """Safe to share between threads. Only `cached`, `knows` and `forget` read no table."""

    def __init__(self, db: Database, catalog: Catalog) -> None:
        self._db = db
        self._catalog = catalog
        self._entries: dict[Asked, _Entry] = {}
        self._admitted: set[tuple[str | None, str]] = set()

    def knows(self, authorization: str | None, model: str) -> bool:
        """Whether the key was allowed to predict when last seen: enough to read its request."""
        return (authorization, model) in self._admitted

    def admit(self, authorization: str | None, model: str) -> Caller:
        """The caller, if the database says that it may predict with `model`."""
        with self._db.read() as conn:
            return self._admit(conn, authorization, model)

    def cached(self, asked: Asked) -> Authorisation | None:
        entry = self._current(asked)
        if entry is None or (served := self._catalog.held(entry.version)) is None:
            return None
        if entry.rolled_out is None:
            return Authorisation(entry.caller, served, entry.changes)
        if (other := self._catalog.held(entry.rolled_out)) is None:
            return None
        return Authorisation(entry.caller, served, entry.changes, entry.rollout, other)

    def forget(self, asked: Asked) -> None:
        self._entries.pop(asked, None)

    def load(self, asked: Asked) -> Authorisation:
        with self._db.read() as conn:
            entry = self._read(conn, asked)
            served = self._catalog.open(conn, asked.model, entry.version.number)
            rollout = entry.rollout
            other = (
                self._catalog.open_beside(conn, asked.model, rollout.version) if rollout else None
            )
        return Authorisation(entry.caller, served, entry.changes, rollout, other)

    def still_holds(self, asked: Asked, authorised: Authorisation, changes: int) -> bool:
        """At that mark. It loads no model, since a commit waits for it."""
        entry = self._current(asked)
        if entry is None or entry.changes != changes:
            with self._db.read() as conn:
                entry = self._read(conn, asked)
        caller, served, _, rollout, other = authorised
        return entry == (caller, served.key, changes, rollout, other and other.key)

    def _current(self, asked: Asked) -> _Entry | None:
        entry = self._entries.get(asked)
        if entry and entry.caller.expires_at and entry.caller.expires_at <= now():
            return None
        return entry

    def _read(self, conn: Connection, asked: Asked) -> _Entry:
        self.forget(asked)
        caller = self._admit(conn, asked.authorization, asked.model)
        if asked.ref != LIVE:
            caller.require("read")
        version = key_of(conn, deciding_version(conn, asked.model, asked.ref))
        rollout = rollouts.in_force(conn, asked.model) if asked.ref == LIVE else None
        other = key_of(conn, find_version(conn, asked.model, rollout.version)) if rollout else None
        entry = _Entry(caller, version, audit_log.head(conn).changes, rollout, other)
        if len(self._entries) >= CAPACITY:
            self._entries.clear()
        self._entries[asked] = entry
        return entry

    def _admit(self, conn: Connection, authorization: str | None, model: str) -> Caller:
        try:
            caller = authenticate(conn, authorization)
            caller.require("predict", model)
        except Exception:
            self._admitted.discard((authorization, model))
            raise
        if len(self._admitted) >= CAPACITY:
            self._admitted.clear()
        self._admitted.add((authorization, model))
        return caller
