"""Keeps one worker process running beside the server."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from whytree.service.infra.database import Database
from whytree.service.infra.errors import DATABASE_FAILURES
from whytree.service.infra.ids import new_id
from whytree.service.infra.settings import Settings
from whytree.service.jobs import leases

logger = logging.getLogger(__name__)

SHORTEST_PAUSE, LONGEST_PAUSE = 0.5, 30.0  # seconds before a restart
STOP_SECONDS = 5.0


@contextmanager
def supervised_worker(settings: Settings) -> Iterator[None]:
    """The worker reads its settings from the environment, as this process did."""
    stopping = threading.Event()
    supervisor = threading.Thread(target=_supervise, args=(settings, stopping), daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()
        # The worker exits without closing. SQLite folds its log into the file on the last close.
        with suppress(*DATABASE_FAILURES), closing(Database(settings)) as db:
            if db.is_sqlite:
                db.writer.connect().close()


def _supervise(settings: Settings, stopping: threading.Event) -> None:
    pause = SHORTEST_PAUSE
    while not stopping.is_set():
        worker_id, started = new_id(), time.monotonic()
        command = [sys.executable, "-P", "-m", "whytree.service.cli", "worker"]
        # The worker stops when its input closes, so it cannot outlive even a killed server.
        process = subprocess.Popen([*command, "--supervised", worker_id], stdin=subprocess.PIPE)
        while process.poll() is None and not stopping.wait(0.2):
            pass
        _stop(process)
        if not stopping.is_set():
            logger.error("The worker exited with status %s. Starting another.", process.returncode)
            with suppress(*DATABASE_FAILURES), closing(Database(settings)) as db:
                leases.retire(db, worker_id)  # so that nobody waits for its lease to run out
            ran_long = time.monotonic() - started > LONGEST_PAUSE
            pause = SHORTEST_PAUSE if ran_long else min(2 * pause, LONGEST_PAUSE)
            stopping.wait(pause)


def _stop(process: subprocess.Popen[bytes]) -> None:
    try:
        process.communicate(timeout=STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
