"""From an uploaded file to a stored dataset, without holding up decisions."""

import json
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import IO

import polars as pl

from whytree.core.errors import DataError
from whytree.service.datasets import child, packing, reading, store
from whytree.service.datasets.reading import decoding, raw_table
from whytree.service.datasets.reading.reader import Kinds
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


def read(settings: Settings, file: IO[bytes], options: ReadOptions, known: Kinds) -> pl.DataFrame:
    """A table that is not to be stored, with the columns of `known` read as those kinds."""
    with _packed(file, options, settings, known) as (_, blocks):
        return pl.concat(packing.unpack(block.data) for block in blocks)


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
    frame, notices = reading.read_file(file, options, settings.limits, known)
    yield packing.contents(frame, notices), packing.blocks(frame)


@contextmanager
def _read_apart(
    file: IO[bytes], options: ReadOptions, settings: Settings, known: Kinds | None
) -> Iterator[Packed]:
    memory = BASE_MEMORY + MEMORY_PER_BYTE * raw_table.allowance(
        decoding.size_of(file), settings.limits
    )
    request = json.dumps([options.model_dump(), settings.limits.model_dump(), known])
    arguments = [str(settings.worker_niceness), str(memory), request]
    # A parser that fails may quote the file, so its complaints stay out of the process log.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", child.__name__, *arguments],
        env=os.environ | child.ENVIRONMENT,
        stdin=file,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdout is not None
        try:
            yield _contents(process.stdout), _blocks(process.stdout)
        except EOFError:
            raise _cause_of_death(process.wait()) from None
        finally:
            process.kill()


def _contents(pipe: IO[bytes]) -> Contents:
    line = pipe.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    answer = json.loads(line)
    if "refusal" in answer:
        raise DataError(*answer["refusal"])
    if "failure" in answer:
        logger.warning("Reading an upload failed:\n%s", answer["failure"])
        raise DataError("The file is damaged, or is not a table. Save it again.", "unreadable_file")
    return Contents(**answer["contents"])


def _blocks(pipe: IO[bytes]) -> Iterator[packing.Block]:
    """Each is packed and fetched while the one before it is being stored."""
    with ThreadPoolExecutor(1) as fetcher:
        coming = fetcher.submit(_next_block, pipe)
        while (block := coming.result()).data:
            coming = fetcher.submit(_next_block, pipe)
            yield block


def _next_block(pipe: IO[bytes]) -> packing.Block:
    first_row, length = child.BLOCK_HEADER.unpack(_exactly(pipe, child.BLOCK_HEADER.size))
    return packing.Block(first_row, _exactly(pipe, length))


def _exactly(pipe: IO[bytes], length: int) -> bytes:
    data = pipe.read(length)
    if len(data) < length:
        raise EOFError
    return data


def _cause_of_death(status: int) -> Problem:
    logger.warning("The process that read an upload ended with status %d", status)
    if status == child.DISK_FULL:
        return disk_full()
    if -status in (signal.SIGKILL, signal.SIGABRT) or status == child.OUT_OF_MEMORY:
        detail = "Reading this file takes more memory than it may have. Send a smaller table."
        return Problem(413, "too_large", detail)
    return Problem(503, "reader_stopped", "The process that read the file was stopped. Retry.")
