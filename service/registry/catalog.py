"""The versions that this process holds in memory, so that each is parsed once."""

import gc
import sys
import threading
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from sqlalchemy import Connection, Row

from whytree.core.model.model import Model
from whytree.service.log import audit_log
from whytree.service.registry import store
from whytree.service.schemas.problem import Problem


class VersionKey(NamedTuple):
    """A restored database may reuse a version's number, but never the hash of its record."""

    number: int
    digest: str
    record_hash: str | None


@dataclass(frozen=True, slots=True)
class LoadedVersion:
    name: str
    version: int
    hash: str
    model: Model
    key: VersionKey
    is_reordered: bool = False
    """Whether an earlier version had as many features, but others or in another order."""
    is_quick: bool = True
    """Whether any row takes so little time that the event loop may decide it."""


def key_of(conn: Connection, version: Row[Any]) -> VersionKey:
    return VersionKey(version.version, version.digest, audit_log.hash_at(conn, version.seq))


def deciding_version(conn: Connection, model: str, ref: int | str) -> Row[Any]:
    """The version that may make decisions for `ref`, a number or an alias."""
    found = store.find_model(conn, model)
    if found.suspended:
        detail = f"Model {model!r} is suspended and makes no decisions until it is resumed."
        raise Problem(409, "model_suspended", detail, reason=found.suspension_reason)
    return store.find_version(conn, model, ref)


class Catalog:
    """Versions never change, so they are kept. Aliases and suspension are read every time."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._versions: OrderedDict[VersionKey, LoadedVersion] = OrderedDict()
        """The least recently used is first."""
        self._loading: WeakValueDictionary[VersionKey, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def load(self, conn: Connection, model: str, ref: int | str) -> LoadedVersion:
        """The version that may make decisions for `ref`, a number or an alias."""
        return self._open(conn, deciding_version(conn, model, ref))

    def open(self, conn: Connection, model: str, ref: int | str) -> LoadedVersion:
        """The version that `ref` stands for, to look at, even while the model is suspended."""
        return self._open(conn, store.find_version(conn, model, ref))

    def open_beside(self, conn: Connection, model: str, version: int) -> LoadedVersion:
        """A rollout's version. It decides with the one just opened, so there is room for both."""
        return self._open(conn, store.find_version(conn, model, version), fewest_kept=2)

    def held(self, key: VersionKey) -> LoadedVersion | None:
        """The version, if it is in memory."""
        try:  # each step is atomic, so a decision takes no lock
            self._versions.move_to_end(key)
            return self._versions[key]
        except KeyError:
            return None

    def _open(self, conn: Connection, version: Row[Any], fewest_kept: int = 1) -> LoadedVersion:
        key = key_of(conn, version)
        with self._lock:
            loading = self._loading.setdefault(key, threading.Lock())
        with loading:  # the callers of a new version all arrive at once, and one loads it
            if served := self.held(key):
                return served
            model, modules = store.load_model(conn, version), len(sys.modules)
            model.prepare()
            if len(sys.modules) > modules:  # numba, which would add 80 ms to each full collection
                gc.freeze()
            is_reordered = store.is_reordered(conn, version, list(model.inputs.input_names))
            served = LoadedVersion(
                version.model,
                version.version,
                version.hash,
                model,
                key,
                is_reordered,
                model.predictor.is_quick,
            )
            with self._lock:
                self._versions[key] = served
                while len(self._versions) > max(self._capacity, fewest_kept):
                    self._versions.popitem(last=False)
            return served
