"""Writing a command's output, all or nothing."""

import os
import signal
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import typer

from whytree.service.cli.display import escaped


@contextmanager
def destination(output: Path | None, private: bool = False) -> Iterator[IO[bytes]]:
    """A file that takes the place of `output` once it is whole, or else standard output.

    It keeps the permissions of the file that it replaces. A `private` one is its owner's alone.
    """
    if output is None:
        with _standard_output() as file:
            yield file
        return
    output = output.resolve()
    if output.exists() and not output.is_file():
        raise typer.BadParameter("it must be an ordinary file", param_hint="--output")
    if not os.access(output.parent, os.W_OK):
        raise typer.BadParameter("its folder is missing or read-only", param_hint="--output")
    with (
        _exit_on_sigterm(),
        tempfile.TemporaryDirectory(dir=output.parent, prefix=".whytree-") as folder,
    ):
        partial = Path(folder) / output.name
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if private or output.exists():
            partial.chmod(0o600 if private else stat.S_IMODE(output.stat().st_mode))
        partial.replace(output)


def write_atomically(output: Path | None, chunks: Iterable[bytes], private: bool = False) -> None:
    with destination(output, private) as file:
        file.writelines(chunks)


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into an exception, so that a partial file of personal data is removed."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _standard_output() -> Iterator[IO[bytes]]:
    """A pipe gets the bytes as they are. A terminal gets them at the end, with controls escaped."""
    if not sys.stdout.isatty():
        try:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
            sys.exit(128 + signal.SIGPIPE)
        return
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        for line in file:
            typer.echo(escaped(line.decode(errors="replace").rstrip("\r\n")))
