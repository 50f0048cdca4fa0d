"""Reads one upload in a process of its own, so that whatever a file does to memory ends here.

    python -m whytree.service.datasets.child NICENESS MEMORY REQUEST

The file is standard input. Standard output gets a line of JSON, with the table's `contents`, a
`refusal` or a `failure`. After the contents come the blocks, each behind its header.
"""

import errno
import json
import os
import resource
import struct
import sys
import traceback
from contextlib import suppress
from typing import Any

from whytree.core.errors import DataError
from whytree.service.infra.priority import step_aside

BLOCK_HEADER = struct.Struct("<QQ")  # the first row and the length; a length of 0 ends the table
ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # unused, and each thread would reserve memory
    # glibc would hand each block's buffers back to the system, which doubles the time to read.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
OUT_OF_MEMORY, DISK_FULL = 3, 4  # exit statuses


def read(request: str) -> None:
    # Imported after stepping aside: on Linux a thread keeps the priority that it started with.
    from whytree.service.datasets import packing, reading
    from whytree.service.infra.limits import Limits
    from whytree.service.schemas.datasets import ReadOptions

    options, limits, known = json.loads(request)
    table = reading.read_file(sys.stdin.buffer, ReadOptions(**options), Limits(**limits), known)
    os.close(sys.stdin.fileno())  # the file is gone once the server closes it too
    say(contents=packing.contents(*table).model_dump())
    for first_row, data in packing.blocks(table.frame):
        sys.stdout.buffer.write(BLOCK_HEADER.pack(first_row, len(data)))
        sys.stdout.buffer.write(data)
    sys.stdout.buffer.write(BLOCK_HEADER.pack(0, 0))
    sys.stdout.buffer.flush()


def say(**answer: Any) -> None:
    print(json.dumps(answer), flush=True)


def main(niceness: str, memory: str, request: str) -> None:
    step_aside(int(niceness))
    with suppress(ValueError, OSError):  # a lower limit is already in force
        resource.setrlimit(resource.RLIMIT_DATA, (int(memory), int(memory)))
    try:
        read(request)
    except DataError as error:
        say(refusal=[error.message, error.code, error.feature])
    except MemoryError:
        sys.exit(OUT_OF_MEMORY)
    except BaseException as error:  # a parser's panic is no Exception
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            sys.exit(DISK_FULL)
        # Where it failed, but not its message, which may quote the file.
        say(failure="".join(traceback.format_tb(error.__traceback__)) + type(error).__name__)


if __name__ == "__main__":
    main(*sys.argv[1:])
