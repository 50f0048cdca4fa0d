"""Remembers who may decide with which version, so that deciding reads no table.

Another replica may revoke the key or move the alias at any moment, and a failover may put another
history in the log's place. So a grant is only a guess. It carries the log's mark of its latest such
change, which is drawn from that record's hash, and counts only if the mark is the same under the
chain's lock. Refusals are never remembered: each comes from the database as it is now.
"""

from typing import NamedTuple

from sqlalchemy import Connection

from whytree.service.auth.caller import Caller
from whytree.service.auth.keyring import authenticate
from whytree.service.decisions.orders import Order
from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.log import audit_log
from whytree.service.registry.catalog import Catalog, Served, VersionKey, deciding_version, key_of
from whytree.service.registry.store import LIVE

CAPACITY = 4096


class Grant(NamedTuple):
    caller: Caller
    served: Served
    changes: int


class _Entry(NamedTuple):
    """A grant that only names its version, so that the catalog alone keeps models in memory."""

    caller: Caller
    version: VersionKey
    changes: int


class Grants:
    """Safe to share between threads. Only `cached`, `knows` and `forget` read no table."""

    def __init__(self, db: Database, catalog: Catalog) -> None:
        self._db = db
        self._catalog = catalog
        self._entries: dict[tuple[str | None, str, str], _Entry] = {}
        self._admitted: set[tuple[str | None, str]] = set()

    def knows(self, authorization: str | None, model: str) -> bool:
        """Whether the key was allowed to predict when last seen: enough to read its request."""
        return (authorization, model) in self._admitted

    def admit(self, authorization: str | None, model: str) -> Caller:
        """The caller, if the database says that it may predict with `model`."""
        with self._db.read() as conn:
            return self._admit(conn, authorization, model)

    def cached(self, order: Order) -> Grant | None:
        entry = self._current(order)
        if entry is None or (served := self._catalog.held(entry.version)) is None:
            return None
        return Grant(entry.caller, served, entry.changes)

    def forget(self, order: Order) -> None:
        self._entries.pop((order.authorization, order.model, order.ref), None)

    def load(self, order: Order) -> Grant:
        with self._db.read() as conn:
            entry = self._read(conn, order)
            served = self._catalog.open(conn, order.model, entry.version.number)
        return Grant(entry.caller, served, entry.changes)

    def still_holds(self, order: Order, grant: Grant, changes: int) -> bool:
        """For one who holds the chain's lock. It loads no model, or every replica would wait."""
        entry = self._current(order)
        if entry is None or entry.changes != changes:
            with self._db.read() as conn:
                entry = self._read(conn, order)
        return entry == (grant.caller, grant.served.key, changes)

    def _current(self, order: Order) -> _Entry | None:
        entry = self._entries.get((order.authorization, order.model, order.ref))
        if entry and entry.caller.expires_at and entry.caller.expires_at <= now():
            return None
        return entry

    def _read(self, conn: Connection, order: Order) -> _Entry:
        self.forget(order)
        caller = self._admit(conn, order.authorization, order.model)
        if order.ref != LIVE:
            caller.require("read")
        version = key_of(conn, deciding_version(conn, order.model, order.ref))
        entry = _Entry(caller, version, audit_log.head(conn).changes)
        if len(self._entries) >= CAPACITY:
            self._entries.clear()
        self._entries[order.authorization, order.model, order.ref] = entry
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
