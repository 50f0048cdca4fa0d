"""How long a user waits, through each way in."""

import gzip
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.load import load
from benchmarks.measure import at_most, best_time, duration, heading, line, show
from benchmarks.service import as_columns
from tests.support.api import body_of
from tests.support.credit import FRAME, POLICY, ROWS
from tests.support.databases import ADMIN_KEY
from tests.support.processes import Server, run_command
from whytree import Client
from whytree.service.infra.settings import Settings

MODEL = "/v1/models/credit"
WRITERS: dict[str, Callable[[pl.DataFrame, Path], object]] = {
    "csv": pl.DataFrame.write_csv,
    "semicolons": lambda frame, file: frame.write_csv(file, separator=";", decimal_comma=True),
    "gzip": lambda frame, file: file.write_bytes(gzip.compress(frame.write_csv().encode(), 1)),
    "parquet": pl.DataFrame.write_parquet,
    "json": pl.DataFrame.write_json,
    "json lines": pl.DataFrame.write_ndjson,
    "xlsx": pl.DataFrame.write_excel,
}


def run(quick: bool) -> None:
    heading("Other ways in, on the credit table")
    rows = 10_000 if quick else 50_000
    large = FRAME.sample(rows, with_replacement=True, seed=0)
    large = large.with_columns(pl.col("credit_amount") + pl.int_range(rows) / 100)
    with tempfile.TemporaryDirectory() as root:
        folder, start = Path(root), time.perf_counter()
        settings = Settings(data_dir=folder, admin_key=ADMIN_KEY)
        with Server(settings) as server:
            line("start-up on an empty folder", duration(time.perf_counter() - start))
            dataset = server.api.upload(FRAME)
            train = partial(
                server.api.train, "credit", dataset_id=dataset, target="class", policy=POLICY
            )
            train()
            line("a training job, with its report", duration(best_time(train)))
            for frame in (FRAME, large):
                uploads(server, frame, folder / "table.xlsx")  # the server goes by the contents
            command_line(server, settings, large, folder)
            through_code(server, large)
            routes(server)


def uploads(server: Server, frame: pl.DataFrame, file: Path) -> None:
    """The first try of each is shown too, since one of them starts the reader process."""
    plain = 0.0
    for name, write in WRITERS.items():
        write(frame, file)
        upload = partial(server.api.upload, file.read_bytes())
        first, took = best_time(upload, most=1), best_time(upload, 0.5)
        plain = plain or took
        work = f"uploading {len(frame):,} rows as {name}"
        shown = f"{duration(took)}, at first {duration(first)}", f"csv {duration(plain)}"
        if frame is FRAME:
            at_most(work, *shown, took / plain, 2)
        else:
            line(work, *shown, f"{took / plain:.3g}x")


def command_line(server: Server, settings: Settings, large: pl.DataFrame, folder: Path) -> None:
    def whytree(*arguments: Any) -> None:
        run_command(settings, *arguments, url=server.url, key=ADMIN_KEY).check_returncode()

    small, big, out = (folder / f"{name}.csv" for name in ("small", "large", "out"))
    FRAME.write_csv(small)
    large.write_csv(big)
    commands = {
        "`--help`": ["--help"],
        "`models`": ["models"],
        "`train`": ["train", "other", small, "--target", "class"],
        f"`predict` of {len(large):,} rows": ["predict", "credit", big, "-o", out],
    }
    show("command line", {name: partial(whytree, *words) for name, words in commands.items()})


def through_code(server: Server, large: pl.DataFrame) -> None:
    with Client(server.url, ADMIN_KEY) as client:
        one = partial(client.predict, "credit", ROWS[0])
        many = partial(client.predict_batch, "credit", large[:10_000])
        show("Python client", {"one row": one, "10,000 rows": many})
    for name, path, body in (
        ("/v1", f"{MODEL}/predict", {"row": ROWS[0]}),
        ("the inference protocol", "/v2/models/credit/infer", as_columns(ROWS[0])),
    ):
        rate = load(server.url + path, [body], 32, 3, ADMIN_KEY).rate
        line(f"{name}, 32 connections", f"{rate:,.0f} /s")


def routes(server: Server) -> None:
    def get(path: str) -> Callable[[], object]:
        return lambda: server.api.get(path).raise_for_status()

    decision = body_of(server.api.post(f"{MODEL}/predict", json={"row": ROWS[1]}))["id"]
    version = f"{MODEL}/versions/1"
    works = {
        "version": get(version),
        "pruning path": get(f"{version}/pruning-path"),
        "subtree": get(f"{version}/tree?leaves=8"),
        "explain": lambda: body_of(server.api.post(f"{MODEL}/explain", json={"row": ROWS[1]})),
        "search": get("/v1/decisions?decision=decline"),
        "metrics": get("/metrics"),
    }
    show("routes", works)
    pages = {
        name: f"/console/models/credit/{name}"
        for name in ("pruning", "regions", "report", "monitoring")
    }
    pages |= {
        "start": "/",
        "tree": "/console/models/credit",
        "decision": f"/console/decisions/{decision}",
    }
    show("console pages", {name: get(path) for name, path in pages.items()})
