"""One, two and four servers on one PostgreSQL, with a network's delay between them and it."""

import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any

from pydantic import SecretStr

from benchmarks import tables
from benchmarks.load import load
from benchmarks.measure import at_least, heading, line
from benchmarks.service import DEPTH_8, PREDICT, Scratch, frame_of
from tests.support.databases import ADMIN_KEY, Postgres
from tests.support.latency import LatencyProxy
from tests.support.processes import Server
from whytree.service.compliance.verification import verify_database
from whytree.service.infra.database import Database
from whytree.service.infra.settings import Settings

REPLICAS = (1, 2, 4)
DELAYS = (0.001, 0.005)
CONNECTIONS = 32


def run(quick: bool) -> None:
    heading("Replicas on PostgreSQL")
    if not (url := os.environ.get("WHYTREE_TEST_POSTGRES_URL", "")):
        line("skipped", "set WHYTREE_TEST_POSTGRES_URL")
        return
    with (
        tempfile.TemporaryDirectory() as root,
        closing(Postgres(Scratch(root), url)) as postgres,
        postgres.database() as settings,
    ):
        frame = frame_of(*tables.numeric(100_000))
        with Server(settings) as server:
            dataset = server.api.upload(frame)
            server.api.train("bench", dataset_id=dataset, target="y", params=DEPTH_8)
        compare(settings, [{"row": row} for row in frame[:1000].drop("y").to_dicts()], quick)
        with closing(Database(settings)) as db:
            assert verify_database(db).ok


def compare(settings: Settings, bodies: list[Any], quick: bool) -> None:
    """The same callers, shared among more replicas: the middle of three runs, taken in turns."""
    seconds, turns = (1, 1) if quick else (3, 3)
    with ExitStack() as stack:
        proxy = stack.enter_context(LatencyProxy(settings.url))
        distant = settings.model_copy(update={"database_url": SecretStr(proxy.url)})
        servers = [stack.enter_context(Server(distant, "--no-worker")) for _ in range(REPLICAS[-1])]
        total_rate(servers, bodies, 1)
        for proxy.seconds in DELAYS:
            runs = [
                [total_rate(servers[:count], bodies, seconds) for count in REPLICAS]
                for _ in range(turns)
            ]
            alone, *shared = map(statistics.median, zip(*runs, strict=True))
            delay = f"{proxy.seconds * 1000:g} ms away"
            line(f"one replica, {delay}", f"{alone:,.0f} /s")
            for count, rate in zip(REPLICAS[1:], shared, strict=True):
                shown = f"{rate:,.0f} /s", f"one, {alone:,.0f} /s"
                at_least(f"{count} replicas, {delay}", *shown, rate / alone, 1)


def total_rate(servers: list[Server], bodies: list[Any], seconds: int) -> float:
    def rate(server: Server) -> float:
        connections = CONNECTIONS // len(servers)
        return load(server.url + PREDICT, bodies, connections, seconds, ADMIN_KEY).rate

    with ThreadPoolExecutor(len(servers)) as threads:
        return sum(threads.map(rate, servers))
