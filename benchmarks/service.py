"""Audited serving beside unaudited peers: one server process on one core, wrk on another."""

import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import polars as pl
from sklearn.tree import DecisionTreeClassifier

from benchmarks import tables
from benchmarks.load import Load, load, on_core
from benchmarks.measure import at_least, at_most, best_time, duration, faster, heading
from benchmarks.peers import servers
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


class Served(NamedTuple):
    busy: Load
    """At 32 connections."""
    lone: Load


class Scratch:
    def __init__(self, root: str) -> None:
        self._root = root

    def mktemp(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=name, dir=self._root))

    def settings(self) -> Settings:
        """For a server on a new SQLite database."""
        return Settings(data_dir=self.mktemp("data"), admin_key=ADMIN_KEY)


def run(quick: bool) -> None:
    warm_up()  # or the worker would compile while its server is measured
    seconds = 1 if quick else 3
    X, y = tables.numeric(100_000)
    rows = frame_of(X, y)[:1000].drop("y").to_dicts()
    bodies = [{"row": row} for row in rows]
    tensors = [
        {"inputs": [{"name": "x", "shape": [1, 20], "datatype": "FP64", "data": row}]}
        for row in X[:1000].tolist()
    ]

    def measure(url: str, sent: list[Any]) -> Served:
        """The middle of three runs."""
        os.sync()
        load(url, sent, 32, 1, ADMIN_KEY)
        busy, lone = ([load(url, sent, n, seconds, ADMIN_KEY) for _ in range(3)] for n in (32, 1))
        return Served(sorted(busy)[1], Load(*map(statistics.median, zip(*lone, strict=True))))

    with tempfile.TemporaryDirectory() as root:
        scratch = Scratch(root)
        folder = scratch.mktemp("peers")
        servers.save_models(folder, X, y)
        with on_core(0), servers.fastapi(folder) as url:
            plain, onnx = (measure(f"{url}/{route}", bodies) for route in ("scikit-learn", "onnx"))
        with on_core(0), servers.mlserver(folder) as url:
            mlserver = measure(url, tensors)

        heading("Serving")
        large = scratch.mktemp("tables") / "large.csv"
        frame_of(*tables.numeric(200_000 if quick else 1_000_000)).write_csv(large)
        with trained_server(scratch.settings()) as server:
            ours = measure(server.url + PREDICT, bodies)
            compare("32 connections", ours.busy, "MLServer", mlserver.busy, 4)
            compare("", ours.busy, "FastAPI with ONNX Runtime", onnx.busy, 1.6)
            compare("", ours.busy, "FastAPI with scikit-learn", plain.busy, 3)
            cost, whole = metering_time(), 1 / ours.busy.rate
            shown = duration(cost), f"all of it {duration(whole)}"
            at_most("metrics, for each request", *shown, cost / whole, 0.05)
            median, p99 = ours.lone.median, ours.lone.p99
            faster("1 connection, median", median, "MLServer", mlserver.lone.median, 1)
            at_most("1 connection, p99", duration(p99), "its median", p99 / median, 4)
            batches(server, rows, ours, seconds)
            inferred = measure(server.url + INFER, tensors)
            compare("the inference protocol, a matrix", inferred.busy, "/v1", ours.busy, 0.8)
            inferred = measure(server.url + INFER, list(map(as_columns, rows)))
            compare("the same, a tensor for each column", inferred.busy, "/v1", ours.busy, 0.8)
            dataset = server.api.upload(frame_of(X, y)[:20_000])
            server.api.train(
                "card", dataset_id=dataset, params={"algorithm": "scorecard"}, **RECIPE
            )
            card = measure(server.url + PREDICT.replace("bench", "card"), bodies)
            compare("a scorecard, 32 connections", card.busy, "the tree", ours.busy, 0.7)
            training = partial(upload_and_train, server, large)
            beside = load(server.url + PREDICT, bodies, 1, 300, ADMIN_KEY, during=training)
            at_most("p99 during upload and training", tail(beside), "idle", beside.p99 / p99, 10)

        if url := os.environ.get("WHYTREE_TEST_POSTGRES_URL", ""):
            postgres = Postgres(scratch, url)
            with postgres.database() as settings, trained_server(settings) as server:
                shared = measure(server.url + PREDICT, bodies)
                compare("32 connections, PostgreSQL", shared.busy, "MLServer", mlserver.busy, 2)
            postgres.close()
        from_file_to_live(scratch, large)


def batches(server: Server, rows: list[Any], singles: Served, seconds: int) -> None:
    def in_rows(connections: int) -> Load:
        send = partial(load, f"{server.url}{PREDICT}/batch", [{"rows": rows}], connections)
        middle = sorted(send(seconds, ADMIN_KEY) for _ in range(3))[1]
        return middle._replace(rate=middle.rate * len(rows))

    compare("batches of 1,000, in rows", in_rows(4), "single requests", singles.busy, None)
    compare("the same, 1 connection each", in_rows(1), "single requests", singles.lone, None)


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
