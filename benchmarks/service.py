"""Audited serving beside unaudited peers: one server process on one core, wrk on another."""

import os
import signal
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import polars as pl
from sklearn.tree import DecisionTreeClassifier

from benchmarks import tables
from benchmarks.load import Load, in_turns, load, on_core
from benchmarks.measure import at_least, at_most, best_time, duration, faster, heading
from benchmarks.peers import servers
from benchmarks.scratch import Scratch
from tests.support.api import body_of
from tests.support.databases import ADMIN_KEY, Postgres
from tests.support.processes import Server
from whytree.service.infra.settings import Settings
from whytree.service.log import chain
from whytree.service.metrics.meter import Meter
from whytree.service.worker.jit_warmup import warm_up

PREDICT = "/v1/models/bench/predict"
INFER = "/v2/models/bench/infer"
DEPTH_8 = {"pruning": "none", "max_depth": 8}
SCORECARD = {"algorithm": "scorecard"}
Requests = tuple[str, list[Any]]  # an address, and the bodies to send there


def rule(name: str, feature: str, operator: str, operand: float, **more: Any) -> dict[str, Any]:
    when = [{"feature": feature, "operator": operator, "operand": operand}]
    return {"name": name, "when": when, "decision": "decline", **more}


# Each rule holds for about one row in a hundred.
RECIPE = {
    "target": "y",
    "derive": {"gap": "x0 - x1"},
    "policy": {
        "adverse_class": 1,
        "bands": [
            {"up_to": 0.45, "decision": "approve"},
            {"up_to": 0.55, "decision": "review"},
            {"decision": "decline"},
        ],
        "valid": {f"x{at}": {"min": -100, "max": 100} for at in range(5)},
        "rules": [
            rule("one", "x2", ">", 2.3),
            rule("two", "x3", "<", -2.3),
            rule("three", "x4", ">", 2.3),
            rule("four", "gap", ">", 5),
            rule("five", "x5", "<", -2.3, if_decision=["approve"], decision="review"),
        ],
    },
}


def run(quick: bool) -> None:
    warm_up()  # or the worker would compile while its server is measured
    X, y = tables.numeric(100_000)
    rows = frame_of(X, y)[:1000].drop("y").to_dicts()
    with tempfile.TemporaryDirectory() as root:
        scratch = Scratch(root)
        folder, large = scratch.mktemp("peers"), scratch.mktemp("tables") / "large.csv"
        servers.save_models(folder, X, y)
        frame_of(*tables.numeric(200_000 if quick else 1_000_000)).write_csv(large)
        heading("Serving")
        with ExitStack() as stack:
            with on_core(0):
                fastapi = stack.enter_context(servers.fastapi(folder))
                mlserver = stack.enter_context(servers.mlserver(folder))
            peers = {
                "MLServer": (mlserver, list(map(as_matrix, rows))),
                "FastAPI with ONNX Runtime": (f"{fastapi}/onnx", as_bodies(rows)),
                "FastAPI with scikit-learn": (f"{fastapi}/scikit-learn", as_bodies(rows)),
            }
            race = Race(rows, peers, *((1, 1) if quick else (7, 2)))
            with trained_server(scratch.settings()) as server:
                dataset = server.api.upload(frame_of(X, y)[:20_000])
                server.api.train("card", dataset_id=dataset, params=SCORECARD, **RECIPE)
                lone = one_caller(race, server, large)
                busy = many_callers(race, server)
                batches(race, server, lone, busy)
            on_postgres(race, scratch)
        from_file_to_live(scratch, large)


class Race(NamedTuple):
    rows: list[Any]
    peers: dict[str, Requests]
    turns: int
    seconds: int

    def run(
        self, server: Server, connections: int, ours: Sequence[Requests], peers: Sequence[str] = ()
    ) -> list[Load]:
        """Ours, then the peers'. Our worker stands still in their turns, as they share its core."""

        def our_turn(path: str, bodies: list[Any]) -> Load:
            return load(server.url + path, bodies, connections, self.seconds, ADMIN_KEY)

        def their_turn(url: str, bodies: list[Any]) -> Load:
            os.killpg(server.process.pid, signal.SIGSTOP)
            try:
                os.sync()
                return load(url, bodies, connections, self.seconds)
            finally:
                os.killpg(server.process.pid, signal.SIGCONT)

        works = [partial(our_turn, *each) for each in ours]
        return in_turns(works + [partial(their_turn, *self.peers[p]) for p in peers], self.turns)


def one_caller(race: Race, server: Server, large: Path) -> Load:
    bodies = as_bodies(race.rows)
    ours, theirs = race.run(server, 1, [(PREDICT, bodies)], ["MLServer"])
    faster("1 connection, median", ours.median, "MLServer", theirs.median, 1)
    at_most("1 connection, p99", duration(ours.p99), "its median", ours.p99 / ours.median, 4)
    training = partial(upload_and_train, server, large)
    beside = load(server.url + PREDICT, bodies, 1, 600, ADMIN_KEY, during=training)
    at_most("p99 during upload and training", tail(beside), "idle", beside.p99 / ours.p99, 10)
    return ours


def many_callers(race: Race, server: Server) -> Load:
    ours = [
        (PREDICT, as_bodies(race.rows)),
        (INFER, list(map(as_matrix, race.rows))),
        (INFER, list(map(as_columns, race.rows))),
        (PREDICT.replace("bench", "card"), as_bodies(race.rows)),
    ]
    tree, matrix, columns, card, *theirs = race.run(server, 32, ours, list(race.peers))
    for peer, rate, target in zip(race.peers, theirs, (4, 1.6, 3), strict=True):
        compare("32 connections", tree, peer, rate, target)
    compare("the inference protocol, a matrix", matrix, "/v1", tree, 0.8)
    compare("the same, a tensor for each column", columns, "/v1", tree, 0.8)
    compare("a scorecard, 32 connections", card, "the tree", tree, 0.7)
    cost, whole = metering_time(), 1 / tree.rate
    shown = duration(cost), f"all of it {duration(whole)}"
    at_most("metrics, for each request", *shown, cost / whole, 0.05)
    return tree


def batches(race: Race, server: Server, lone: Load, busy: Load) -> None:
    works = ("batches of 1,000, in rows", 4, busy), ("the same, 1 connection each", 1, lone)
    for work, connections, singles in works:
        (sent,) = race.run(server, connections, [(f"{PREDICT}/batch", [{"rows": race.rows}])])
        in_rows = sent._replace(rate=sent.rate * len(race.rows))
        compare(work, in_rows, "single requests", singles, None)


def on_postgres(race: Race, scratch: Scratch) -> None:
    if url := os.environ.get("WHYTREE_TEST_POSTGRES_URL", ""):
        with (
            closing(Postgres(scratch, url)) as postgres,
            postgres.database() as settings,
            trained_server(settings) as server,
        ):
            ours, theirs = race.run(server, 32, [(PREDICT, as_bodies(race.rows))], ["MLServer"])
        compare("32 connections, PostgreSQL", ours, "MLServer", theirs, 2)


def as_bodies(rows: list[Any]) -> list[Any]:
    return [{"row": row} for row in rows]


def as_matrix(row: dict[str, Any]) -> dict[str, Any]:
    tensor = {"name": "x", "shape": [1, len(row)], "datatype": "FP64", "data": list(row.values())}
    return {"inputs": [tensor]}


def as_columns(row: dict[str, Any]) -> dict[str, Any]:
    inputs = [
        {
            "name": name,
            "shape": [1],
            "datatype": "BYTES" if type(cell) is str else "FP64",
            "data": [cell],
        }
        for name, cell in row.items()
    ]
    return {"inputs": inputs}


def tail(latencies: Load) -> str:
    return f"{duration(latencies.p99)}, slowest {duration(latencies.slowest)}"


def metering_time() -> float:
    """What counting costs one request, among 16 that share a commit."""
    meter = Meter()
    entry = chain.Header(chain.DECISION, "caller", "bench", 1), chain.NOTHING_PERSONAL
    records = chain.seal(chain.Head(0, chain.START_HASH, "", 0), [entry] * 16)

    def count() -> None:
        for _ in range(1000):
            for _ in records:
                started = time.perf_counter()
                meter.requests["predict", 200].observe(time.perf_counter() - started)
            meter.count_commit(records, 0.001)

    return best_time(count) / 1000 / len(records)


def frame_of(X: Any, y: Any) -> pl.DataFrame:
    return pl.DataFrame(X, schema=[f"x{at}" for at in range(X.shape[1])]).with_columns(y=y)


def compare(work: str, ours: Load, peer: str, theirs: Load, target: float | None) -> None:
    rates = f"{ours.rate:,.0f} /s", f"{peer} {theirs.rate:,.0f} /s"
    at_least(work, *rates, ours.rate / theirs.rate, target)


@contextmanager
def trained_server(settings: Settings) -> Iterator[Server]:
    """`whytree serve` with its worker, all on the first core, and a live tree by `RECIPE`."""
    with on_core(0):
        server = Server(settings, worker_niceness=settings.worker_niceness)
    with server:
        dataset = server.api.upload(frame_of(*tables.numeric(100_000)))
        server.api.train("bench", dataset_id=dataset, params=DEPTH_8, **RECIPE)
        yield server


def upload_and_train(server: Server, file: Path) -> None:
    with file.open("rb") as content:
        dataset = body_of(server.api.post("/v1/datasets", content=content), 201)
    server.api.train("large", dataset_id=dataset["id"], target="y")


def from_file_to_live(scratch: Scratch, file: Path) -> None:
    def by_hand() -> None:
        table = pd.read_csv(file)
        DecisionTreeClassifier(max_depth=8).fit(table.drop(columns="y"), table["y"])

    with Server(scratch.settings()) as server:
        server.api.train("warm", rows=[{"x": x, "y": x > 4} for x in range(10)], target="y")
        times = [best_time(partial(upload_and_train, server, file), most=1) for _ in range(3)]
    peer, theirs = "pandas and one depth-8 fit", best_time(by_hand)
    faster("CSV to a tuned live version", statistics.median(times), peer, theirs, 3)
    faster("the first of those, on a new server", times[0], peer, theirs, 3)
