"""Runs a function in a child process that gives way to the server.

The function and its arguments go to the child's standard input, since other users can see a command
line. Whatever passes between the two processes is pickled.
"""

import os
import pickle
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from whytree.service.infra.startup import lasting_imports

ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}  # unused, and each thread would reserve memory
# glibc would hand each large buffer back to the system, which doubles the time to read a file.
KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


def start(
    function: str,
    arguments: tuple[Any, ...],
    niceness: int,
    is_lasting: bool = False,
    **options: Any,
) -> subprocess.Popen[bytes]:
    """`function` is `module:name`, and `options` go to `Popen`.

    Only a process that lasts gives freed memory back to the system.
    """
    allocator: dict[str, str] = {} if is_lasting else KEEP_FREED_MEMORY
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, function, str(niceness)],
        env=os.environ | ENVIRONMENT | allocator,
        stdin=subprocess.PIPE,
        **options,
    )
    assert process.stdin
    with suppress(BrokenPipeError), process.stdin:  # the caller finds that it has died
        pickle.dump(arguments, process.stdin)
    return process


def _step_aside(niceness: int) -> None:
    """Be the last to get the CPU and the first to go when memory runs out, where the system can."""
    os.nice(niceness)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold rows
    if sys.platform == "linux":
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


if __name__ == "__main__":
    # Ctrl-C and systemd signal every process. The server finishes its requests, and then ends this.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    _step_aside(int(sys.argv[2]))  # before other imports: a thread keeps the priority it began with
    with lasting_imports():
        arguments, main = pickle.load(sys.stdin.buffer), resolve_name(sys.argv[1])
    main(*arguments)
