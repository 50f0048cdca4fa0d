"""Adds up the processes of one server, since a scrape reaches only one of them.

Each keeps its readings in a file of its own. The file outlives it, so no counter ever goes back.
"""

import asyncio
import fcntl
import logging
import os
import shutil
import tempfile
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import orjson

from whytree.service.infra.ids import new_id
from whytree.service.metrics.meter import Meter, Reading

logger = logging.getLogger(__name__)

FOLDER_VARIABLE = "_WHYTREE_METRICS_FOLDER"  # from `serve` to its processes: it is no setting
PREFIX = "whytree-metrics-"
CLAIMED = "claimed"  # a file, made once the folder is locked, so that a new one is never removed
INTERVAL_SECONDS = 1


@contextmanager
def shared_folder() -> Iterator[None]:
    """The server processes that start inside this block report their metrics together."""
    _remove_abandoned_folders()
    with tempfile.TemporaryDirectory(prefix=PREFIX) as folder, _locked(folder):
        Path(folder, CLAIMED).touch()
        os.environ[FOLDER_VARIABLE] = folder
        yield


def _remove_abandoned_folders() -> None:
    """A server that was killed could not remove its folder, but its lock died with it."""
    for mark in list(Path(tempfile.gettempdir()).glob(f"{PREFIX}*/{CLAIMED}")):
        with suppress(OSError), _locked(mark.parent):  # it is in use, or another user's
            shutil.rmtree(mark.parent)


@contextmanager
def _locked(folder: str | Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


class ServerMeters:
    def __init__(self, own: Meter) -> None:
        folder = os.environ.get(FOLDER_VARIABLE)
        self._own = own
        self._file = Path(folder, f"{new_id()}.json") if folder else None
        self._writing = threading.Lock()

    def read(self) -> list[Reading]:
        """This process as it is now, and the others as they were a moment ago."""
        if self._file is None:
            return self._own.read()
        self._publish(self._file)
        return [
            (name, tuple(labels), numbers)
            for file in self._file.parent.glob("*.json")
            for name, labels, numbers in orjson.loads(file.read_bytes())
        ]

    @asynccontextmanager
    async def publishing(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._keep_publishing())
        yield
        task.cancel()
        if self._file:
            self._publish(self._file)

    async def _keep_publishing(self) -> None:
        while self._file:
            await asyncio.sleep(INTERVAL_SECONDS)
            await asyncio.to_thread(self._publish, self._file)

    def _publish(self, file: Path) -> None:
        temporary = file.with_suffix(".part")
        try:
            with self._writing:
                temporary.write_bytes(orjson.dumps(self._own.read()))
                temporary.replace(file)
        except OSError as error:
            logger.warning("The metrics of this process are out of date: %s", error)
