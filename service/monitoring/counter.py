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
REST = 8  # times as long as counting a block had to wait, so that busy decisions keep the core


class BlockCounter:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._counted: Head | None = None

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
        cache, aggregator = AggregateCache(self._db, name, number), None
        for seqs in cache.due():
            started, worked = time.monotonic(), time.thread_time()
            aggregator = aggregator or self._aggregator(name, number)
            cache.tally(aggregator, seqs)
            waited = time.monotonic() - started - (time.thread_time() - worked)
            time.sleep(REST * max(waited, 0))

    def _aggregator(self, name: str, number: int) -> Aggregator:
        with self._db.read() as conn:
            model = registry.load_model(conn, registry.find_version(conn, name, number))
            return Aggregator(model, baselines.load(conn, name, number))
