"""Keeps the aggregate cache of each serving version current, so that no report reads much."""

import time
from contextlib import suppress

from whytree.service.infra.database import Database
from whytree.service.log import audit_log
from whytree.service.log.chain import Head
from whytree.service.monitoring import watch
from whytree.service.monitoring.aggregate_cache import AggregateCache
from whytree.service.monitoring.aggregation import Aggregator
from whytree.service.registry import baselines
from whytree.service.registry import store as registry
from whytree.service.schemas.problem import Problem

POLL_SECONDS = 5.0
REST = 8  # times as long as counting a page had to wait, so that busy decisions keep the core


class BlockCounter:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._counted: Head | None = None
        self._off_core = 0.0

    def poll(self) -> None:
        with self._db.read() as conn:
            if (head := audit_log.head(conn)) == self._counted:
                return
            serving = watch.serving(conn)
        for name, number in serving:
            with suppress(Problem):  # it has been deleted, or altered and so decides nothing
                self._count(name, number)
        self._counted = head

    def _count(self, name: str, number: int) -> None:
        cache, aggregator = AggregateCache(self._db, name, number, self._rest), None
        for seqs in cache.due():
            aggregator = aggregator or self._aggregator(name, number)
            self._off_core = _time_off_core()
            cache.tally(aggregator, seqs)

    def _rest(self) -> None:
        time.sleep(REST * max(_time_off_core() - self._off_core, 0))
        self._off_core = _time_off_core()

    def _aggregator(self, name: str, number: int) -> Aggregator:
        with self._db.read() as conn:
            model = registry.load_model(conn, registry.find_version(conn, name, number))
            return Aggregator(model, baselines.load(conn, name, number))


def _time_off_core() -> float:
    """A clock that runs only while this thread does not."""
    return time.monotonic() - time.thread_time()
