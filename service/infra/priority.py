"""Lets a child process give way to the one that decides."""

import os
import resource
import sys
from contextlib import suppress
from pathlib import Path


def step_aside(niceness: int) -> None:
    """Be the last to get the CPU and the first to go when memory runs out, where the system can.

    Call it before any import that starts threads: on Linux each keeps the priority it began with.
    """
    os.nice(niceness)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold rows
    if sys.platform == "linux":
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
