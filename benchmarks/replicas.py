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
from benchmarks.scratch import Scratch
from benchmarks.service import DEPTH_8, PREDICT, frame_of
from tests.support.databases import ADMIN_KEY, Postgres
from tests.support.latency import LatencyProxy
from tests.support.processes import Server
from whytree.service.compliance.verification import verify_database
from whytree.service.infra.database import Database
from whytree.service.infra.settings import Settings

# Replicas, and the connections to each: as the load grows with them, and as they share one load.
LAYOUTS = ((1, 32), (2, 32), (4, 32), (2, 16), (4, 8))
DELAYS = (0.001, 0.005)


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
    """Each rate is the middle of three runs, taken in turns."""
    seconds, turns = (1, 1) if quick else (3, 3)
    with ExitStack() as stack:
        proxy = stack.enter_context(LatencyProxy(settings.url))
        distant = settings.model_copy(update={"database_url": SecretStr(proxy.url)})
        urls = [
            stack.enter_context(Server(distant, "--no-worker")).url + PREDICT
            for _ in range(max(count for count, _ in LAYOUTS))
        ]
        total_rate(urls, bodies, 32, 1)
        for delay in DELAYS:
            proxy.seconds = delay
            runs = [
                [total_rate(urls[:count], bodies, each, seconds) for count, each in LAYOUTS]
                for _ in range(turns)
            ]
            alone, *others = map(statistics.median, zip(*runs, strict=True))
            away = f"{delay * 1000:g} ms away"
            line(f"one replica with 32 connections, {away}", f"{alone:,.0f} /s")
            for (count, each), rate in zip(LAYOUTS[1:], others, strict=True):
                shown = f"{rate:,.0f} /s", f"one, {alone:,.0f} /s"
                at_least(f"{count} replicas with {each} each, {away}", *shown, rate / alone, 1)


def total_rate(urls: list[str], bodies: list[Any], connections: int, seconds: int) -> float:
    with ThreadPoolExecutor(len(urls)) as threads:
        loads = threads.map(lambda url: load(url, bodies, connections, seconds, ADMIN_KEY), urls)
        return sum(each.rate for each in loads)
