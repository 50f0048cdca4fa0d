"""python -m benchmarks.soak [--minutes 10] [--postgres URL]

Mixed load on two servers and a worker of its own, on loopback. One server and the worker are killed
at random, the worker in the middle of jobs and webhook deliveries.
The other server lives throughout, so that a leak would show in its memory.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from sqlalchemy import func, select

from benchmarks.scratch import Scratch
from benchmarks.traffic import MODEL, RECIPE, Traffic
from tests.support.api import body_of
from tests.support.databases import Postgres, Sqlite
from tests.support.processes import Process, Server
from tests.support.receiver import Receiver
from tests.support.tables import loans
from whytree.service.compliance.verification import verify_database
from whytree.service.infra.database import Database
from whytree.service.infra.settings import Settings
from whytree.service.log.tables import records
from whytree.service.schemas.audit import Receipt

SECONDS_BETWEEN_KILLS = (4, 14)
LAST_JOBS_SECONDS = 120
MOST_GROWTH = 1.05  # from the second quarter of the run to the last
TOLD = ("job.succeeded", "version.created", "alias.moved", "rollout.set", "override")
# So that a dead worker's jobs move on, and the cache of versions fills, early in a short run.
SETTINGS = {"worker_timeout_seconds": 4, "cached_versions": 4, "watch_seconds": 5}


class UnsureReceiver(Receiver):
    """It is slow, refuses a few deliveries, and forgets those whose sender dies."""

    def __init__(self) -> None:
        super().__init__()
        self.answer, self.cut_off = self._answer, 0
        self._is_cutting = False
        self._changed = threading.Condition()

    @contextmanager
    def cutting_off(self) -> Iterator[None]:
        """Waits for a delivery. Those that come get no answer until the block ends."""
        with self._changed:
            self._is_cutting, before = True, self.cut_off
            self._changed.wait_for(lambda: self.cut_off > before, 5)
        try:
            yield
        finally:
            with self._changed:
                self._is_cutting = False
                self._changed.notify_all()

    def _answer(self) -> int:
        time.sleep(random.uniform(0, 0.4))
        with self._changed:
            if not self._is_cutting:
                return 503 if random.random() < 0.05 else 200
            self.cut_off += 1
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._is_cutting)
        return 503


class Cluster:
    def __init__(self, settings: Settings, stack: ExitStack) -> None:
        self._settings, self._stack = settings, stack
        self.worker = self._start_worker()
        self.steady, self.doomed = self._start_server(), self._start_server()
        self.kills: Counter[str] = Counter()

    def kill_server(self) -> None:
        self.doomed.kill()
        self.kills["server"] += 1
        self.doomed = self._start_server()

    def kill_worker(self, receiver: UnsureReceiver) -> None:
        with receiver.cutting_off():
            self.worker.kill()
        self.kills["worker"] += 1
        self.worker = self._start_worker().wait_for("is ready")

    def steady_megabytes(self) -> float:
        command = ["ps", "-o", "rss=", "-p", str(self.steady.process.pid)]
        return int(subprocess.check_output(command)) / 1024

    def _start_server(self) -> Server:
        return self._stack.enter_context(Server(self._settings, "--no-worker", **SETTINGS))

    def _start_worker(self) -> Process:
        return self._stack.enter_context(Process(self._settings, "worker", **SETTINGS))


def soak(settings: Settings, seconds: float) -> list[str]:
    """What went wrong, if anything."""
    with ExitStack() as stack:
        cluster = Cluster(settings, stack)
        cluster.steady.api.train(MODEL, rows=loans().to_dicts(), **RECIPE)
        receiver = stack.enter_context(UnsureReceiver())
        receiver.subscribe(cluster.steady.api, *TOLD, "review.opened")
        traffic = Traffic(cluster.steady.api, lambda: cluster.doomed.api)
        memory: list[float] = []
        kill = _in_turns(cluster.kill_server, partial(cluster.kill_worker, receiver))
        activities = [
            *traffic.activities(),
            (lambda: memory.append(cluster.steady_megabytes()), (0.5, 0.5)),
            (kill, SECONDS_BETWEEN_KILLS),
        ]
        _run_for(seconds, activities)
        print(f"Done: {dict(traffic.done)}\nKilled: {dict(cluster.kills)}")
        faults = [*traffic.faults(), *_job_faults(cluster), *_memory_faults(memory)]
        faults += _webhook_faults(cluster, receiver, traffic)
        if len(cluster.kills) < 2:
            faults.append("The run was too short to kill both a server and a worker.")
    with closing(Database(settings)) as db:
        return [*faults, *_log_faults(db, traffic)]


def _in_turns(*actions: Callable[[], None]) -> Callable[[], None]:
    """Each call does one of `actions`, in a random order that leaves none out for long."""
    waiting: list[Callable[[], None]] = []

    def act() -> None:
        waiting[:] = waiting or random.sample(actions, len(actions))
        waiting.pop()()

    return act


def _run_for(seconds: float, activities: list[tuple[Callable[[], None], tuple[float, float]]]):
    """Repeat each activity on a thread of its own, with a random pause from its range."""
    done = threading.Event()

    def repeat(activity: Callable[[], None], pause: tuple[float, float]) -> None:
        try:
            while not done.wait(random.uniform(*pause)):
                activity()
        finally:
            done.set()

    with ThreadPoolExecutor(len(activities)) as threads:
        running = [threads.submit(repeat, *activity) for activity in activities]
        try:
            done.wait(seconds)
        finally:
            done.set()
    for activity in running:
        activity.result()


def _job_faults(cluster: Cluster) -> Iterator[str]:
    def jobs(status: str) -> list[dict]:
        return body_of(cluster.steady.api.get("/v1/jobs", params={"status": status}))["items"]

    deadline = time.monotonic() + LAST_JOBS_SECONDS
    while (unfinished := jobs("queued") + jobs("running")) and time.monotonic() < deadline:
        time.sleep(0.5)
    for job in unfinished + jobs("failed"):
        yield f"Job {job['id']} is {job['status']} after {job['attempts']} attempts: {job['error']}"


def _webhook_faults(cluster: Cluster, receiver: UnsureReceiver, traffic: Traffic) -> Iterator[str]:
    lines = cluster.steady.api.get("/v1/audit/export").text.splitlines()
    log = [record for record in map(json.loads, lines) if "kind" in record]
    made = next(record["seq"] for record in log if record["kind"] == "webhook.created")
    wanted = {(each["kind"], each["seq"]) for each in log[made:] if each["kind"] in TOLD}
    erased = {record["seq"] for record in log if record.get("erased_by")}
    wanted |= {("review.opened", seq) for seq in traffic.sent_to_review - erased}
    deadline = time.monotonic() + LAST_JOBS_SECONDS
    while lost := wanted - {(each["type"], each["data"]["seq"]) for each in receiver.messages()}:
        if time.monotonic() > deadline:
            yield f"{len(lost):,} events never arrived, such as {min(lost)}."
            break
        time.sleep(0.5)
    requests = f"{len(receiver.requests):,} signed requests, {receiver.cut_off:,} cut off by a kill"
    print(f"Webhooks: {len(wanted):,} events, in {requests}")
    if not receiver.cut_off:
        yield "No worker was killed during a delivery."


def _memory_faults(samples: list[float]) -> Iterator[str]:
    quarter = max(len(samples) // 4, 1)
    early, late = map(statistics.median, (samples[: 2 * quarter][-quarter:], samples[-quarter:]))
    course = " ".join(f"{sample:.0f}" for sample in samples[:: max(len(samples) // 10, 1)])
    print(f"Memory: {early:.0f} MB in the second quarter, {late:.0f} MB in the last ({course})")
    if late > MOST_GROWTH * early:
        yield "The server's memory grew."


def _log_faults(db: Database, traffic: Traffic) -> Iterator[str]:
    found = verify_database(db, [Receipt(**receipt) for receipt in traffic.receipts])
    print(f"Log: {found.checked:,} records, checked against {len(traffic.receipts):,} receipts")
    if not found.ok:
        yield f"The log does not verify: {found}"
    with db.read() as conn:
        decisions = conn.scalar(select(func.count()).where(records.c.kind == "decision"))
    if decisions != traffic.decisions:
        yield f"{traffic.decisions:,} decisions were handed out, and {decisions:,} are on record."


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument(
        "--postgres", metavar="URL", help="a server to make a throwaway database on"
    )
    arguments = parser.parse_args()
    with ExitStack() as stack:
        scratch = Scratch(stack.enter_context(tempfile.TemporaryDirectory()))
        if arguments.postgres:
            backend = stack.enter_context(closing(Postgres(scratch, arguments.postgres)))
        else:
            backend = Sqlite(scratch)
        faults = soak(stack.enter_context(backend.database()), 60 * arguments.minutes)
    print("\n".join(faults) or "The soak passed.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
