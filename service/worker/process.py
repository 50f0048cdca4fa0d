"""The worker process: it runs jobs, takes over those of dead workers, and does the chores."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from dbos import DBOS
from sqlalchemy import select

from whytree.service.compliance import retention
from whytree.service.datasets import store as datasets
from whytree.service.infra.database import Database
from whytree.service.infra.errors import DATABASE_FAILURES
from whytree.service.infra.settings import Settings
from whytree.service.jobs import heartbeat
from whytree.service.jobs.engine import QUEUES, WORKFLOW, Dispatcher, worker_config
from whytree.service.jobs.queue import JobQueue
from whytree.service.jobs.tables import jobs
from whytree.service.schemas.jobs import UNFINISHED
from whytree.service.training import schedules
from whytree.service.worker.jit_warmup import warm_up
from whytree.service.worker.runner import run_job

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.2
# The engine's own look at a queue takes SQLite's write lock, and so holds up decisions.
ENGINE_POLL_SECONDS = 5.0
BEATS_PER_LEASE = 6
SWEEP_SECONDS = 60.0

_UNFINISHED = select(*jobs.c["id", "kind", "status", "worker"]).where(jobs.c.status.in_(UNFINISHED))


class Worker:
    """There can be one in a process, because the engine is a singleton."""

    def __init__(self, settings: Settings, worker_id: str) -> None:
        self._id = worker_id
        self._db = Database(settings)
        self._limits = settings.limits
        self._lease = settings.worker_timeout_seconds
        self._stopping = threading.Event()
        self._suspicious_from = 0.0

    def start(self) -> None:
        threading.Thread(target=warm_up, daemon=True).start()
        self._beat()  # before it takes work, or others would take that work away
        self._launch_engine()
        queue = JobQueue(self._db, self._limits)
        self._every(self._lease / BEATS_PER_LEASE, self._beat)
        self._every(self._lease / BEATS_PER_LEASE, self._take_over)
        self._every(POLL_SECONDS, self._wake_queues)
        self._every(SWEEP_SECONDS, self._enqueue_missing)
        self._every(1.0, partial(schedules.fire_due, self._db, queue))
        for sweep in (retention.sweep, datasets.sweep, heartbeat.drop_expired):
            self._every(SWEEP_SECONDS, partial(sweep, self._db))
        logger.info("Worker %s is ready.", self._id)

    def stop(self) -> None:
        """Hand running jobs back. The process must then exit: a thread cannot be interrupted."""
        self._stopping.set()
        with suppress(*DATABASE_FAILURES):  # then the lease runs out instead
            heartbeat.retire(self._db, self._id, on_purpose=True)

    def _launch_engine(self) -> None:
        DBOS(config=worker_config(self._db, self._id))

        @DBOS.step()
        def attempt(job_id: str) -> None:
            if self._stopping.is_set():
                threading.Event().wait()  # until exit, which leaves the job to another worker
            run_job(self._db, self._limits, job_id, self._id)
            for name in set(QUEUES.values()):  # the next job need not wait for the next poll
                threading.Timer(POLL_SECONDS / 10, DBOS.wake_queue, [name]).start()

        # `run_job` counts the attempts itself, so that it can tell the user when it gives up.
        @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None)
        def workflow(job_id: str) -> None:
            attempt(job_id)

        DBOS.launch()
        for name in set(QUEUES.values()):
            DBOS.register_queue(
                name, worker_concurrency=1, polling_interval_sec=ENGINE_POLL_SECONDS
            )

    def _wake_queues(self) -> None:
        """Those in which a job waits, unless this worker is busy with another of their jobs."""
        with self._db.read() as conn:
            found = conn.execute(_UNFINISHED).all()
        waiting = {QUEUES[job.kind] for job in found if job.status == "queued"}
        ours = [job for job in found if job.status == "running" and job.worker == self._id]
        for name in waiting - {QUEUES[job.kind] for job in ours}:
            DBOS.wake_queue(name)

    def _enqueue_missing(self) -> None:
        """Our table says which jobs wait. The engine lacks any queued in another schema."""
        with self._db.read() as conn:
            alive, found = heartbeat.alive(conn), conn.execute(_UNFINISHED).all()
        waiting = {j.id: j.kind for j in found if j.status == "queued" or j.worker not in alive}
        if not waiting:
            return
        known = DBOS.list_workflows(workflow_ids=list(waiting), load_input=False, load_output=False)
        for workflow in known:
            if workflow.status in ("SUCCESS", "ERROR"):
                DBOS.delete_workflow(workflow.workflow_id)
            else:
                del waiting[workflow.workflow_id]
        dispatcher = Dispatcher(self._db)
        for job_id in sorted(waiting):
            with self._db.write() as conn:
                dispatcher.enqueue(conn, waiting[job_id], job_id)

    def _beat(self) -> None:
        try:
            heartbeat.beat(self._db, self._id, self._lease)
        except DATABASE_FAILURES:
            # The others could not renew their leases either. Give them time to.
            self._suspicious_from = time.monotonic() + self._lease
            raise

    def _take_over(self) -> None:
        if time.monotonic() < self._suspicious_from:
            return
        # In this order: a worker that took a job had its lease before.
        running = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        with self._db.read() as conn:
            alive = heartbeat.alive(conn) | {self._id}
        for dead in {job.executor_id for job in running if job.executor_id} - alive:
            logger.warning("Worker %s is gone. Its jobs go back to the queue.", dead)
            heartbeat.retire(self._db, dead)
            DBOS.recover_workflows([dead])

    def _every(self, seconds: float, chore: Callable[[], object]) -> None:
        """Each chore has its own thread, so that a slow one never delays a heartbeat."""

        def repeat() -> None:
            while not self._stopping.is_set():
                try:
                    chore()
                except DATABASE_FAILURES:
                    logger.debug("A chore will wait for the database.")
                except Exception:
                    logger.exception("A chore failed, and will be tried again.")
                self._stopping.wait(seconds)

        threading.Thread(target=repeat, daemon=True).start()
