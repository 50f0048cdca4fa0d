"""Reads one upload in a process of its own: `python -m whytree.service.datasets.child REQUEST`.

The file is standard input. Standard output gets a line of JSON, the table's contents or the reason
for a refusal, then each block behind its header. The process yields the CPU to the server, and
whatever a file does to memory ends here.
"""

import os
import struct
import sys
from contextlib import suppress
from pathlib import Path

BLOCK_HEADER = struct.Struct("<QQ")  # the first row and the length; a length of 0 ends the table


def step_aside() -> None:
    """Be the last to get the CPU and the first to go when memory runs out, where the system can."""
    with suppress(AttributeError, OSError):
        os.nice(19)
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def main(request: str) -> None:
    step_aside()  # before the imports, which are a good part of the work

    import orjson

    from whytree.core.errors import DataError
    from whytree.service.datasets import packing, reading
    from whytree.service.limits import Limits
    from whytree.service.schemas.datasets import ReadOptions

    options, limits = orjson.loads(request)
    output = sys.stdout.buffer
    try:
        table = reading.read_file(sys.stdin.buffer, ReadOptions(**options), Limits(**limits))
    except DataError as error:
        output.write(orjson.dumps({"error": [error.message, error.code, error.feature]}) + b"\n")
        return
    output.write(packing.contents(*table).model_dump_json().encode() + b"\n")
    for first_row, data in packing.blocks(table.frame):
        output.write(BLOCK_HEADER.pack(first_row, len(data)))
        output.write(data)
    output.write(BLOCK_HEADER.pack(0, 0))


if __name__ == "__main__":
    main(sys.argv[1])
