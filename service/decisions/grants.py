"""Remembers who may decide with which version, so that deciding reads no table.

Another replica may revoke the key or move the alias at any moment, so a grant is only a guess. It
carries the log's count of such changes, and counts only if that is unmoved under the chain's lock.
Refusals are never remembered: each comes from the database as it is now.
"""

from typing import NamedTuple

from whytree.service.audit import log
from whytree.service.auth.caller import Caller
from whytree.service.auth.keyring import authenticate
from whytree.service.db import Database
from whytree.service.decisions.orders import Order
from whytree.service.registry.catalog import Catalog, Served
from whytree.service.registry.store import LIVE, alias_target
from whytree.service.tables import now

CAPACITY = 4096


class Grant(NamedTuple):
    caller: Caller
    served: Served
    changes: int


class Grants:
    """Safe to share between threads. Only `cached`, `knows` and `forget` read no table."""

    def __init__(self, db: Database, catalog: Catalog) -> None:
        self._db = db
        self._catalog = catalog
        self._grants: dict[tuple[str | None, str, str], Grant] = {}
        self._admitted: set[tuple[str | None, str]] = set()

    def knows(self, authorization: str | None, model: str) -> bool:
        """Whether the key was allowed to predict when last seen: enough to read its request."""
        return (authorization, model) in self._admitted

    def admit(self, authorization: str | None, model: str) -> Caller:
        """The caller, if the database says that it may predict with `model`."""
        try:
            with self._db.read() as conn:
                caller = authenticate(conn, authorization)
            caller.require("predict", model)
        except Exception:
            self._admitted.discard((authorization, model))
            raise
        if len(self._admitted) >= CAPACITY:
            self._admitted.clear()
        self._admitted.add((authorization, model))
        return caller

    def cached(self, order: Order) -> Grant | None:
        grant = self._grants.get((order.authorization, order.model, order.ref))
        if grant and grant.caller.expires_at and grant.caller.expires_at <= now():
            return None
        return grant

    def forget(self, order: Order) -> None:
        self._grants.pop((order.authorization, order.model, order.ref), None)

    def load(self, order: Order) -> Grant:
        self.forget(order)
        with self._db.read() as conn:
            changes = log.head(conn).changes
            caller = authenticate(conn, order.authorization)
            caller.require("predict", order.model)
            if order.ref != LIVE:
                caller.require("read")
            grant = Grant(caller, self._catalog.load(conn, order.model, order.ref), changes)
        if len(self._grants) >= CAPACITY:
            self._grants.clear()
        self._grants[order.authorization, order.model, order.ref] = grant
        return grant

    def still_serves(self, order: Order, version: int, changes: int) -> bool:
        """Whether `version` answers the order, for one who holds the chain's lock.

        It never loads another version, which could keep every replica waiting for seconds.
        """
        grant = self.cached(order)
        if grant is None or grant.changes != changes:
            if not order.ref.isdigit() and self._alias_target(order) != version:
                self.forget(order)
                return False
            grant = self.load(order)
        return grant.served.version == version

    def _alias_target(self, order: Order) -> int | None:
        with self._db.read() as conn:
            return alias_target(conn, order.model, order.ref)
