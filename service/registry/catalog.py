"""The versions that this process holds in memory, so that each is parsed once."""

import threading
from dataclasses import dataclass

from sqlalchemy import Connection

from whytree.core.model import Model
from whytree.service.errors import Problem
from whytree.service.registry import store


@dataclass(frozen=True, slots=True)
class Served:
    name: str
    version: int
    hash: str
    model: Model
    is_reordered: bool = False
    """Whether an earlier version had as many features, but others or in another order."""


class Catalog:
    """Versions never change, so they are kept. Aliases and suspension are read every time."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._versions: dict[tuple[str, int, str], Served] = {}  # least recently used first
        self._lock, self._loading = threading.Lock(), threading.Lock()

    def load(self, conn: Connection, model: str, ref: int | str) -> Served:
        """The version that may make decisions for `ref`, a number or an alias."""
        found = store.find_model(conn, model)
        if found.suspended:
            detail = f"Model {model!r} is suspended and makes no decisions until it is resumed."
            raise Problem(409, "model_suspended", detail, reason=found.suspension_reason)
        return self.open(conn, model, ref)

    def open(self, conn: Connection, model: str, ref: int | str) -> Served:
        """The version that `ref` stands for, to look at, even while the model is suspended."""
        version = store.find_version(conn, model, ref)
        key = (model, version.version, version.digest)  # a restored database may reuse a number
        if not (served := self._versions.get(key)):
            with self._loading:  # the callers of a new version all arrive at once, and one loads it
                if not (served := self._versions.get(key)):
                    loaded = store.load_model(conn, version)
                    loaded.prepare()
                    is_reordered = store.is_reordered(conn, version, list(loaded.schema.positions))
                    served = Served(model, version.version, version.hash, loaded, is_reordered)
                return self._keep(key, served)
        return self._keep(key, served)

    def _keep(self, key: tuple[str, int, str], served: Served) -> Served:
        with self._lock:
            self._versions.pop(key, None)
            self._versions[key] = served
            if len(self._versions) > self._capacity:
                del self._versions[next(iter(self._versions))]
        return served
