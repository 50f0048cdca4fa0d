"""The models that this process has in memory, so that deciding reads no table."""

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


class Catalog:
    """Versions never change and stay cached. What a reference points at is kept until `forget`."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._versions: dict[tuple[str, int], Served] = {}
        self._references: dict[tuple[str, int | str], Served] = {}
        self._lock = threading.Lock()

    def cached(self, model: str, ref: int | str) -> Served | None:
        """What `load` last gave. It touches only memory, so the event loop may call it."""
        return self._references.get((model, ref))

    def load(self, conn: Connection, model: str, ref: int | str) -> Served:
        """The version that may decide for `ref`, remembered until `forget`.

        Call it while holding the log's lock. An older snapshot could bring back a target
        that has just been forgotten.
        """
        found = store.find_model(conn, model)
        if found.suspended:
            detail = f"Model {model!r} is suspended and makes no decisions until it is resumed."
            raise Problem(409, "model_suspended", detail, reason=found.suspension_reason)
        served = self.open(conn, model, ref)
        self._references[model, ref] = served
        return served

    def open(self, conn: Connection, model: str, ref: int | str) -> Served:
        """The version that `ref` stands for in this transaction, suspended or not."""
        version = store.find_version(conn, model, ref)
        served = self._versions.get((model, version.version))
        if served is None:
            served = Served(model, version.version, version.hash, store.load_model(conn, version))
            self._keep(served)
        return served

    def forget(self) -> None:
        self._references = {}

    def _keep(self, served: Served) -> None:
        with self._lock:
            if len(self._versions) >= self._capacity:
                del self._versions[next(iter(self._versions))]
                self.forget()
            self._versions[served.name, served.version] = served
