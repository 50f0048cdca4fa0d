"""Answers monitoring queries. Any that would read much of the log is heavy."""

import threading
from contextlib import nullcontext

from whytree.service.infra.database import Database
from whytree.service.infra.weight import require_light
from whytree.service.monitoring.aggregate_cache import Ledger
from whytree.service.monitoring.report import Question, answer
from whytree.service.registry import store
from whytree.service.registry.catalog import Catalog
from whytree.service.schemas.monitoring import Monitoring, MonitoringQuery

MOST_RECORDS_READ_HERE = 500


class Monitor:
    def __init__(self, db: Database, catalog: Catalog) -> None:
        self._db, self._catalog = db, catalog
        self._turn = threading.Lock()  # a second long report finds the tallies that the first saved

    def report(self, model: str, query: MonitoringQuery) -> Monitoring:
        with self._db.read() as conn:
            question = Question.of(conn, model, query)
            store.require_light_model(conn, model, question.version)
        ledger = Ledger(self._db, model, question.version)
        is_short = not ledger.has_more_than(MOST_RECORDS_READ_HERE, question.span)
        require_light(is_short)
        with nullcontext() if is_short else self._turn:
            return answer(self._db, self._catalog, question)
