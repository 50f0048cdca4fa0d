"""What changes as the log and the tables grow. The full run writes about 30 GB."""

import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import delete

from benchmarks import tables
from benchmarks.load import in_turns, load
from benchmarks.measure import at_least, at_most, best_time, duration, heading, line
from benchmarks.scratch import Scratch
from benchmarks.service import PREDICT, frame_of, tail, trained_server, upload_and_train
from tests.service.monitoring.filling import await_counts, fill_log
from tests.support.api import body_of
from tests.support.databases import ADMIN_KEY
from tests.support.processes import Server
from whytree.service.infra.database import Database
from whytree.service.log import audit_log
from whytree.service.monitoring.tables import tallies

BANDS = [{"up_to": 0.1, "decision": "approve"}, {"up_to": 0.5, "decision": "review"}]
POLICY = {"adverse_class": 1, "bands": [*BANDS, {"decision": "decline"}]}
BUSY_SECONDS = 15
SETTLED = 200  # cases, at each size. The rest of the queue grows with the log


def run(quick: bool) -> None:
    with tempfile.TemporaryDirectory() as root:
        heading("A long log")
        long_log(Scratch(root), 100_000 if quick else 1_000_000, 300_000 if quick else 10_000_000)
    with tempfile.TemporaryDirectory() as root:
        heading("A large table")
        large_table(Scratch(root), 100_000 if quick else 1_000_000)


def long_log(scratch: Scratch, middle: int, long: int) -> None:
    rows = frame_of(*tables.numeric(100_000))[:1000].drop("y").to_dicts()
    with logged_server(scratch, rows) as (server, db):
        short_times = look_ups(server)
        counting = fill_to(middle, db, rows)
        line(
            f"the worker's counting of {middle:,} records", f"ends {duration(counting)} after them"
        )
        whole_log(server, db, rows)
        fill_to(long, db, rows)
        for work, took in look_ups(server).items():
            peer = f"at 100k, {duration(short_times[work])}"
            at_most(f"{work}, {long:,} records", duration(took), peer, took / short_times[work], 3)
        with logged_server(scratch, rows) as (other, _):
            long_rate, short_rate = rates([server, other], rows)
        shown = f"{long_rate:,.0f} /s", f"from 100k, {short_rate:,.0f} /s"
        at_least(f"deciding, {long:,} records", *shown, long_rate / short_rate, 0.8)


@contextmanager
def logged_server(scratch: Scratch, rows: list[Any]) -> Iterator[tuple[Server, Database]]:
    """With 100,000 records on its log, and a policy that sends some to review."""
    settings = scratch.settings()
    with trained_server(settings) as server, closing(Database(settings)) as db:
        body_of(server.api.post("/v1/models/bench/versions/1/policy", json={"policy": POLICY}), 201)
        body_of(server.api.put("/v1/models/bench/aliases/live", json={"version": 2}))
        fill_to(100_000, db, rows)
        yield server, db


def fill_to(size: int, db: Database, rows: list[Any]) -> float:
    """No server decides as fast as this fills. Returns how long the worker needed to catch up."""
    with db.read() as conn:
        lacking = size - audit_log.head(conn).seq
    fill_log(db, max(lacking, 0), "bench", rows)
    return best_time(partial(await_counts, db, "bench"), most=1)


def rates(servers: list[Server], rows: list[Any]) -> list[float]:
    bodies = [{"row": row, "reference": f"new-{at}"} for at, row in enumerate(rows)]
    loads = [partial(load, server.url + PREDICT, bodies, 32, 2, ADMIN_KEY) for server in servers]
    return [each.rate for each in in_turns(loads, 5)]


def look_ups(server: Server) -> dict[str, float]:
    def get(path: str) -> Any:
        return body_of(server.api.get(f"/v1/{path}"))

    def next_case(order: str) -> Any:
        return body_of(server.api.post("/v1/reviews/next", json={"order": order}))

    for _ in range(SETTLED):
        path = f"/v1/decisions/{next_case('age')['id']}/override"
        body_of(server.api.post(path, json={"decision": "approve", "reason": "Checked"}), 201)
    (early,) = get("decisions?reference=case-50000")["items"]
    search, until = "decisions?model=bench", early["created_at"]
    paths = {
        "by id": f"decisions/{early['id']}",
        "by reference": "decisions?reference=case-50000",
        "a page of a search": f"{search}&decision={early['decision']}&until={until}",
        "a page of those that stand at approve": f"{search}&standing=approve",
        "a page of those that stand at review": f"{search}&standing=review&order=oldest",
        "the review queue's count": "reviews?limit=1",
        "its first page by age": "reviews?order=age",
        "its first page by risk": "reviews?order=risk",
    }
    works = {work: partial(get, path) for work, path in paths.items()}
    works["its next case"] = partial(next_case, "risk")
    return {work: best_time(do) for work, do in works.items()}


def whole_log(server: Server, db: Database, rows: list[Any]) -> None:
    """The work that reads every record."""
    api, size = server.api, body_of(server.api.get("/v1/audit/head"))["seq"]

    def export() -> None:
        with api.stream("GET", "/v1/audit/export") as response:
            for _ in response.raise_for_status().iter_raw():
                pass

    def verify() -> None:
        assert api.finish(api.post("/v1/audit/verify"))["result"]["ok"]

    def monitor() -> None:
        body_of(api.get("/v1/models/bench/monitoring"))

    def measure(work: str, do: Callable[[], None]) -> None:
        before = peak_megabytes(server)
        took = duration(best_time(do, most=1))
        grown = peak_megabytes(server) - before
        line(f"{work}, {size:,} records", f"{took}, peak memory +{grown:.0f} MiB")

    measure("export", export)  # which also starts the background process, once for all reports
    first, again = best_time(monitor, most=1), best_time(monitor)
    shown = duration(first), f"repeated, {duration(again)}"
    at_most(f"first monitoring, {size:,} records", *shown, first / again, 20)
    with db.write() as conn:
        conn.execute(delete(tallies))
    measure("monitoring with no counts stored", monitor)
    measure("verify", verify)

    def monitor_later() -> None:
        time.sleep(BUSY_SECONDS)
        times.append(best_time(monitor, most=1))

    times: list[float] = []
    api.timeout, bodies = 1200, [{"row": row} for row in rows]  # decisions get the core first
    beside = load(server.url + PREDICT, bodies, 1, 1200, ADMIN_KEY, during=monitor_later)
    work = f"monitoring after {BUSY_SECONDS} s of unbroken decisions, and beside them"
    line(work, f"{duration(times[0])}, their p99 {tail(beside)}")


def large_table(scratch: Scratch, rows: int) -> None:
    """The larger file is the smaller one ten times over, each time slightly shifted."""
    frame, file, found = frame_of(*tables.numeric(rows)), scratch.mktemp("tables") / "large.csv", []
    for copies in (1, 10):
        with file.open("wb") as out:
            for copy in range(copies):
                shifted = (frame.drop("y") + copy * 1e-4).with_columns(frame["y"])
                shifted.write_csv(out, include_header=not copy, float_precision=6)
        with Server(scratch.settings()) as server:
            server.api.timeout = 3600
            server.api.train("warm", rows=[{"x": x, "y": x > 4} for x in range(10)], target="y")
            took = best_time(partial(upload_and_train, server, file), most=1)
            found.append((took, peak_megabytes(server)))
    (short, small), (long, large) = found
    work = f"upload and train, {10 * rows:,} x 20"
    at_most(work, duration(long), f"a tenth, {duration(short)}", long / short, 13)
    shown = f"{large:.0f} MiB", f"a tenth, {small:.0f} MiB"
    at_most("server's and worker's peak memory", *shown, large / small, 13)


def peak_megabytes(server: Server) -> float:
    """Of the server and the worker that it started."""
    own = server.process.pid
    children = " ".join(path.read_text() for path in Path(f"/proc/{own}/task").glob("*/children"))
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in (own, *children.split())]
    kilobytes = re.findall(r"VmHWM:\s+(\d+)", "".join(statuses))
    return sum(map(int, kilobytes)) / 1024
