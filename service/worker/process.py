"""The worker process: it runs jobs, schedules, webhooks and monitoring."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from whytree.service.compliance import retention
from whytree.service.compliance.confirmation import Confirmation
from whytree.service.datasets import store as datasets
from whytree.service.infra.database import Database
from whytree.service.infra.errors import DATABASE_FAILURES
from whytree.service.infra.settings import Settings
from whytree.service.jobs import leases
from whytree.service.jobs.queue import JobQueue, next_waiting
from whytree.service.monitoring import counter
from whytree.service.monitoring.watch import Watcher
from whytree.service.schemas.jobs import JobKind
from whytree.service.signing.signer import Signer
from whytree.service.training import schedules
from whytree.service.webhooks.dispatcher import Dispatcher
from whytree.service.worker.jit_warmup import warm_up
from whytree.service.worker.runner import run_job

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.2  # a read, which holds up no decision
RENEWALS_PER_LEASE = 6
SWEEP_SECONDS = 60.0
# A worker runs one job from each queue at a time, so a long training holds up no check.
QUEUES: tuple[tuple[JobKind, ...], ...] = (
    ("train", "edit", "measure"),
    ("compare", "challenge", "verify"),
)


class Worker:
    def __init__(self, settings: Settings, worker_id: str) -> None:
        self._id = worker_id
        self._db = Database(settings)
        self._limits = settings.limits
        self._lease = settings.worker_timeout_seconds
        self._watch_seconds = settings.watch_seconds
        self._signer = Signer(self._db, settings, is_worker=True)
        self._stopping = threading.Event()
        self._trust_leases_from = 0.0

    def start(self) -> None:
        threading.Thread(target=warm_up, daemon=True).start()
        self._renew_lease()  # before it takes work, or others would take that work away
        self._every(self._lease / RENEWALS_PER_LEASE, self._renew_lease)
        self._every(self._lease / RENEWALS_PER_LEASE, self._requeue_orphans)
        for kinds in QUEUES:
            self._every(POLL_SECONDS, partial(self._run_jobs, kinds))
        self._every(1.0, partial(schedules.fire_due, self._db, JobQueue(self._db, self._limits)))
        self._every(POLL_SECONDS * 2, Dispatcher(self._db, self._signer).poll)
        self._every(self._watch_seconds, Watcher(self._db).poll)
        self._every(counter.POLL_SECONDS, counter.BlockCounter(self._db).poll)
        self._signer.start()
        self._every(SWEEP_SECONDS, partial(retention.sweep, self._db, self._signer, Confirmation()))
        for sweep in (datasets.sweep, leases.drop_expired):
            self._every(SWEEP_SECONDS, partial(sweep, self._db))
        logger.info("Worker %s is ready.", self._id)

    def stop(self) -> None:
        """Hand running jobs back. The process must then exit: a thread cannot be interrupted."""
        self._stopping.set()
        with suppress(*DATABASE_FAILURES):  # then the lease runs out instead
            leases.retire(self._db, self._id, on_purpose=True)
        self._signer.stop()

    def _run_jobs(self, kinds: tuple[JobKind, ...]) -> None:
        while True:
            with self._db.read() as conn:
                job_id = next_waiting(conn, kinds)
            if job_id is None or self._stopping.is_set():
                return
            run_job(self._db, self._limits, job_id, self._id)

    def _renew_lease(self) -> None:
        try:
            leases.renew(self._db, self._id, self._lease)
        except DATABASE_FAILURES:
            # The others could not renew their leases either. Give them time to.
            self._trust_leases_from = time.monotonic() + self._lease
            raise

    def _requeue_orphans(self) -> None:
        if time.monotonic() < self._trust_leases_from:
            return
        with self._db.read() as conn:
            dead = leases.lapsed(conn) - {self._id}
        for worker_id in dead:
            logger.warning("Worker %s is gone. Its jobs go back to the queue.", worker_id)
            leases.retire(self._db, worker_id)

    def _every(self, seconds: float, task: Callable[[], object]) -> None:
        """Each task has its own thread, so that a slow one never delays the lease's renewal."""

        def repeat() -> None:
            while not self._stopping.is_set():
                try:
                    task()
                except DATABASE_FAILURES:
                    logger.debug("A periodic task will wait for the database.")
                except Exception:
                    logger.exception("A periodic task failed, and will be tried again.")
                self._stopping.wait(seconds)

        threading.Thread(target=repeat, daemon=True).start()
