"""From an uploaded file to a stored dataset, without holding up decisions."""

import logging
import os
import pickle
import signal
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import IO, Any

import polars as pl

from whytree.core.errors import DataError
from whytree.service.datasets import packing, reader_process, reading, store
from whytree.service.datasets.reading import ParsedTable, decoding, raw_table
from whytree.service.datasets.reading.reader import Kinds
from whytree.service.infra import child_process
from whytree.service.infra.database import Database
from whytree.service.infra.limits import MIB
from whytree.service.infra.settings import Settings
from whytree.service.schemas.datasets import Contents, Dataset, ReadOptions
from whytree.service.schemas.problem import Problem

logger = logging.getLogger("whytree")

SMALL_BYTES = 256 << 10  # plain text up to this size is read sooner than a process starts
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
    expanded = raw_table.allowance(decoding.size_of(file), settings.limits)
    memory = BASE_MEMORY + MEMORY_PER_BYTE * expanded
    with child_process.start(
        f"{reader_process.__name__}:main",
        (file.fileno(), memory, options, settings.limits, known),
        settings.worker_niceness,
        pass_fds=[file.fileno()],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # a parser that fails may quote the file
    ) as process:
        assert process.stdout is not None
        try:
            yield _receive(process.stdout), _blocks(process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise _cause_of_death(process.wait()) from None
        finally:
            process.kill()


def _receive(pipe: IO[bytes]) -> Any:
    message = pickle.load(pipe)
    if isinstance(message, DataError):
        raise message
    if isinstance(message, str):
        logger.warning("Reading an upload failed:\n%s", message)
        raise DataError("The file is damaged, or is not a table. Save it again.", "unreadable_file")
    return message


def _blocks(pipe: IO[bytes]) -> Iterator[packing.Block]:
    """Each is packed and fetched while the one before it is being stored."""
    with ThreadPoolExecutor(1) as fetcher:
        coming = fetcher.submit(_receive, pipe)
        while block := coming.result():
            coming = fetcher.submit(_receive, pipe)
            yield block


def _cause_of_death(status: int) -> Problem:
    logger.warning("The process that read an upload ended with status %d", status)
    if status == reader_process.DISK_FULL:
        return disk_full()
    if -status in (signal.SIGKILL, signal.SIGABRT) or status == reader_process.OUT_OF_MEMORY:
        detail = "Reading this file takes more memory than it may have. Send a smaller table."
        return Problem(413, "too_large", detail)
    return Problem(503, "reader_stopped", "The process that read the file was stopped. Retry.")
