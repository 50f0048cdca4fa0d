"""From an uploaded file to a stored dataset, without holding up decisions."""

import logging
import os
import pickle
import signal
import socket
import subprocess
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import Empty, Full, Queue
from typing import IO, Any, ClassVar

import polars as pl

from whytree.core.errors import DataError
from whytree.service.auth.caller import Caller
from whytree.service.datasets import packing, reader_process, reading, store
from whytree.service.datasets.reading import ParsedTable, decoding, raw_table
from whytree.service.datasets.reading.reader import Kinds, retyped
from whytree.service.infra import child_process
from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.infra.limits import MIB
from whytree.service.infra.settings import Settings
from whytree.service.schemas.datasets import Contents, Dataset, Kind, ReadOptions
from whytree.service.schemas.problem import Problem

logger = logging.getLogger("whytree")

SMALL_BYTES = 256 << 10  # plain text up to this size is read sooner than a process starts
KEPT_BYTES, KEPT_CELLS = 4 * MIB, 250_000  # a reader that has read more is not used again
BASE_MEMORY = (512 + 64 * (os.cpu_count() or 1)) * MIB
MEMORY_PER_BYTE = 8  # of what the file may expand to

Packed = tuple[Contents, Iterator[packing.Block]]


def ingest(
    db: Database,
    settings: Settings,
    file: IO[bytes],
    options: ReadOptions,
    name: str | None,
    actor: str,
) -> Dataset:
    with _packed(file, options, settings, None) as packed:
        file.close()  # it has been read, and its room on disk and in memory can go to the dataset
        return store.save_blocks(db, *packed, name, actor)


def dated(name: str) -> str:
    """A name for a dataset that nobody named. It has the time, so that no schedule waits for it."""
    stem = name.partition(" · ")[0][:100] or "Table"
    return f"{stem} · {now():%Y-%m-%d %H:%M:%S}"


def retype(
    db: Database,
    dataset: Dataset,
    column: str,
    kind: Kind,
    missing: Sequence[str],
    name: str | None,
    caller: Caller,
) -> Dataset:
    """A new dataset, since one never changes."""
    name = name or dated(dataset.name or "")
    table = ParsedTable(store.load_whole(db, dataset), dataset.notices, dataset.readings)
    table = retyped(table, column, kind, missing)
    contents = packing.contents(table.frame, table.notices, table.readings)
    return store.save_blocks(db, contents, packing.blocks(table.frame), name, caller.name)


def read(settings: Settings, file: IO[bytes], options: ReadOptions, known: Kinds) -> ParsedTable:
    """A table that is not to be stored, with the columns of `known` read as those kinds."""
    with _packed(file, options, settings, known) as (contents, blocks):
        frame = pl.concat(packing.unpack(block.data) for block in blocks)
        return ParsedTable(frame, contents.notices, contents.readings)


@contextmanager
def _packed(
    file: IO[bytes], options: ReadOptions, settings: Settings, known: Kinds | None
) -> Iterator[Packed]:
    is_small = decoding.size_of(file) <= SMALL_BYTES and not decoding.can_expand(file)
    try:
        with (_read_here if is_small else _read_apart)(file, options, settings, known) as packed:
            yield packed
    except DataError as error:
        if error.code == "too_large":
            raise Problem(413, error.code, error.message) from None
        raise


def disk_full() -> Problem:
    return Problem(503, "disk_full", "The server's temporary folder has no room for this upload.")


@contextmanager
def _read_here(
    file: IO[bytes], options: ReadOptions, settings: Settings, known: Kinds | None
) -> Iterator[Packed]:
    table = reading.read_file(file, options, settings.limits, known)
    yield packing.contents(table.frame, table.notices, table.readings), packing.blocks(table.frame)


@contextmanager
def _read_apart(
    file: IO[bytes], options: ReadOptions, settings: Settings, known: Kinds | None
) -> Iterator[Packed]:
    size = decoding.size_of(file)
    memory = BASE_MEMORY + MEMORY_PER_BYTE * raw_table.allowance(size, settings.limits)
    reader, is_small = _Reader.take(settings.worker_niceness), False
    try:
        reader.send(file, memory, options, settings.limits, known)
        contents: Contents = _receive(reader.output)
        is_small = size <= KEPT_BYTES and contents.rows * len(contents.columns) <= KEPT_CELLS
        yield contents, reader.blocks()
    except (EOFError, pickle.UnpicklingError):
        raise _cause_of_death(reader.process.wait()) from None
    finally:
        reader.give_back(is_small)


class _Reader:
    """A reader process. Starting one takes several times as long as reading a small file.

    So one is kept for the next upload, if it has read a small table to its end. Any other is
    killed, which is the one sure way to get its memory back.
    """

    _spare: ClassVar["Queue[_Reader]"] = Queue(maxsize=1)

    def __init__(self, niceness: int) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            self.process = child_process.start(
                f"{reader_process.__name__}:main",
                (theirs.fileno(),),
                niceness,
                pass_fds=[theirs.fileno()],
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # a parser that fails may quote the file
            )
        assert self.process.stdout is not None
        self.output = self.process.stdout
        self._is_idle = False

    @classmethod
    def take(cls, niceness: int) -> "_Reader":
        with suppress(Empty):
            if (reader := cls._spare.get_nowait()).process.poll() is None:
                return reader
            reader._end()
        return cls(niceness)

    def send(self, file: IO[bytes], *arguments: Any) -> None:
        self._is_idle = False
        with suppress(ConnectionError):  # it has just died, which reading its output will find
            socket.send_fds(self._control, [b"."], [file.fileno()])
            self._control.sendall(pickle.dumps(arguments))

    def blocks(self) -> Iterator[packing.Block]:
        """Each is packed and fetched while the one before it is being stored."""
        with ThreadPoolExecutor(1) as fetcher:
            coming = fetcher.submit(_receive, self.output)
            while block := coming.result():
                coming = fetcher.submit(_receive, self.output)
                yield block
        self._is_idle = True

    def give_back(self, was_small: bool) -> None:
        if was_small and self._is_idle:
            with suppress(Full):
                self._spare.put_nowait(self)
                return
        self._end()

    def _end(self) -> None:
        with self._control, self.process:
            self.process.kill()


def _receive(pipe: IO[bytes]) -> Any:
    message = pickle.load(pipe)
    if isinstance(message, DataError):
        raise message
    if isinstance(message, str):
        logger.warning("Reading an upload failed:\n%s", message)
        raise DataError("The file is damaged, or is not a table. Save it again.", "unreadable_file")
    return message


def _cause_of_death(status: int) -> Problem:
    logger.warning("The process that read an upload ended with status %d", status)
    if status == reader_process.DISK_FULL:
        return disk_full()
    if -status in (signal.SIGKILL, signal.SIGABRT) or status == reader_process.OUT_OF_MEMORY:
        detail = "Reading this file takes more memory than it may have. Send a smaller table."
        return Problem(413, "too_large", detail)
    return Problem(503, "reader_stopped", "The process that read the file was stopped. Retry.")
