"""Load from wrk, on loopback, for a bounded time."""

import json
import os
import signal
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

SCRIPT = """
local bodies, requests, turn = {%s}, {}, 0
function init()
  local headers = {["Content-Type"] = "application/json", ["Authorization"] = "Bearer %s"}
  for at, body in ipairs(bodies) do requests[at] = wrk.format("POST", nil, headers, body) end
end
function request()
  turn = turn %% #requests + 1
  return requests[turn]
end
function done(summary, latency)
  local failed = summary.errors.status + summary.errors.timeout + summary.errors.read
  local rate = summary.requests / summary.duration * 1e6
  print(rate, latency:percentile(50), latency:percentile(99), latency.max, failed)
end
"""


class Load(NamedTuple):
    rate: float
    median: float
    p99: float
    slowest: float


@contextmanager
def on_core(position: int) -> Iterator[None]:
    """Processes that start inside the block stay on one core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [sorted(cores)[position]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def load(
    url: str,
    bodies: list[Any],
    connections: int,
    seconds: int,
    key: str = "",
    during: Callable[[], object] | None = None,
) -> Load:
    """POST the bodies in turn from the last core, for `seconds` or until `during` has returned.

    Any failed request is an error.
    """
    texts = ", ".join(f"[==[{json.dumps(body)}]==]" for body in bodies)
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script, on_core(-1):
        script.write(SCRIPT % (texts, key))
        script.flush()
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", script.name, url]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
            if during:
                try:
                    during()
                finally:
                    wrk.send_signal(signal.SIGINT)
            last_line = wrk.communicate()[0].splitlines()[-1]
    rate, median, p99, slowest, failed = map(float, last_line.split())
    if failed:
        raise RuntimeError(f"{failed:.0f} requests to {url} failed.")
    return Load(rate, median / 1e6, p99 / 1e6, slowest / 1e6)


def in_turns(loads: Sequence[Callable[[], Load]], turns: int) -> list[Load]:
    """The middle figures of each. They take turns, since the machine's speed drifts."""
    os.sync()
    runs = zip(*([run() for run in loads] for _ in range(turns)), strict=True)
    return [Load(*map(statistics.median, zip(*each, strict=True))) for each in runs]
