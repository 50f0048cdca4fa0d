"""Reads uploads in a process of its own, so that whatever a file does to memory ends here.

Each file arrives over a socket, as a descriptor and then the arguments of `_read`. For each, the
process writes the table's `Contents`, then its blocks, then None. In place of any of them may come
a `DataError`, or as text the place where it failed.
"""

import errno
import pickle
import resource
import socket
import sys
import traceback
from contextlib import suppress
from typing import Any

from whytree.core.errors import DataError
from whytree.service.datasets import packing, reading

OUT_OF_MEMORY, DISK_FULL = 3, 4  # exit statuses


def main(control_descriptor: int) -> None:
    """It ends when the server does."""
    with socket.socket(fileno=control_descriptor) as control, control.makefile("rb") as stream:
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            _read(*descriptors, *pickle.load(stream))


def _read(descriptor: int, memory: int, *reading_arguments: Any) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_DATA)
    cap = memory if most == resource.RLIM_INFINITY else min(memory, most)
    with suppress(ValueError, OSError):  # not every system takes such a cap
        resource.setrlimit(resource.RLIMIT_DATA, (cap, most))
    try:
        with open(descriptor, "rb") as file:  # it is gone once the server closes it too
            table = reading.read_file(file, *reading_arguments)
        _send(packing.contents(table.frame, table.notices, table.readings))
        for block in packing.blocks(table.frame):
            _send(block)
        _send(None)
    except DataError as error:
        _send(error)
    except MemoryError:
        sys.exit(OUT_OF_MEMORY)
    except BaseException as error:  # a parser's panic is no Exception
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            sys.exit(DISK_FULL)
        # Without its message, which may quote the file.
        _send("".join(traceback.format_tb(error.__traceback__)) + type(error).__name__)


def _send(message: object) -> None:
    pickle.dump(message, sys.stdout.buffer)
    sys.stdout.buffer.flush()
