"""Keeps one worker process running beside the server."""

import logging
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from whytree.service.db import Database
from whytree.service.ids import new_id
from whytree.service.jobs import heartbeat
from whytree.service.problems import DATABASE_FAILURES
from whytree.service.settings import Settings

logger = logging.getLogger(__name__)

RESTART_SECONDS = 1.0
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


def _supervise(settings: Settings, stopping: threading.Event) -> None:
    while not stopping.is_set():
        worker_id = new_id()
        command = [sys.executable, "-P", "-m", "whytree.service.cli", "worker"]
        # The worker stops when its input closes, so it cannot outlive even a killed server.
        process = subprocess.Popen([*command, "--supervised", worker_id], stdin=subprocess.PIPE)
        while process.poll() is None and not stopping.wait(0.2):
            pass
        _stop(process)
        if not stopping.is_set():
            logger.error("The worker exited with status %s. Starting another.", process.returncode)
            with suppress(*DATABASE_FAILURES), closing(Database(settings)) as db:
                heartbeat.retire(db, worker_id)  # so that nobody waits for its lease to run out
            stopping.wait(RESTART_SECONDS)


def _stop(process: subprocess.Popen[bytes]) -> None:
    try:
        process.communicate(timeout=STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
