"""From an uploaded file to a stored dataset, without holding up decisions."""

import logging
import subprocess
import sys
from collections.abc import Iterator
from typing import IO

import orjson

from whytree.core.errors import DataError
from whytree.service.datasets import child, reading, store
from whytree.service.datasets.packing import Block
from whytree.service.datasets.reading import sources
from whytree.service.db import Database
from whytree.service.errors import Problem
from whytree.service.limits import Limits
from whytree.service.schemas.datasets import Contents, Dataset, ReadOptions

logger = logging.getLogger("whytree")

SMALL_BYTES = 256 << 10  # plain text up to this size is read sooner than a process starts


def ingest(
    db: Database,
    file: IO[bytes],
    options: ReadOptions,
    limits: Limits,
    name: str | None,
    actor: str,
) -> Dataset:
    try:
        if sources.size_of(file) <= SMALL_BYTES and not sources.can_expand(file):
            frame, notices = reading.read_file(file, options, limits)
            return store.save(db, frame, name, actor, notices)
        return _ingest_apart(db, file, options, limits, name, actor)
    except DataError as error:
        if error.code == "too_large":
            raise Problem(413, error.code, error.message) from None
        raise


def _ingest_apart(
    db: Database,
    file: IO[bytes],
    options: ReadOptions,
    limits: Limits,
    name: str | None,
    actor: str,
) -> Dataset:
    request = orjson.dumps([options.model_dump(), limits.model_dump()]).decode()
    command = [sys.executable, "-P", "-m", child.__name__, request]
    # A parser that fails may quote the file, so its complaints stay out of the process log.
    with subprocess.Popen(
        command, stdin=file, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        assert process.stdout is not None
        try:
            contents = _read_contents(process.stdout)
            return store.save_blocks(db, contents, _read_blocks(process.stdout), name, actor)
        except EOFError:
            raise _cause_of_death(process.wait()) from None
        finally:
            process.kill()


def _read_contents(pipe: IO[bytes]) -> Contents:
    line = pipe.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    answer = orjson.loads(line)
    if "error" in answer:
        raise DataError(*answer["error"])
    return Contents(**answer)


def _read_blocks(pipe: IO[bytes]) -> Iterator[Block]:
    while True:
        first_row, length = child.BLOCK_HEADER.unpack(_exactly(pipe, child.BLOCK_HEADER.size))
        if length == 0:
            return
        yield Block(first_row, _exactly(pipe, length))


def _exactly(pipe: IO[bytes], length: int) -> bytes:
    data = pipe.read(length)
    if len(data) < length:
        raise EOFError
    return data


def _cause_of_death(status: int) -> Problem:
    logger.warning("The process that read an upload ended with status %d", status)
    if status < 0:  # killed by the system, or aborted by an allocation that failed
        detail = "Reading this file takes more memory than it may have. Send a smaller table."
        return Problem(413, "too_large", detail)
    return Problem(422, "unreadable_file", "The file could not be read. Save it again as CSV.")
