"""What it costs to sign the log, to verify it and to export it."""

import os
import sqlite3
import statistics
import tempfile
from collections import deque
from contextlib import closing
from hashlib import sha256
from unittest import mock

from benchmarks import tables
from benchmarks.load import load
from benchmarks.measure import at_least, at_most, best_time, duration, heading
from benchmarks.scratch import Scratch
from benchmarks.service import PREDICT, frame_of, trained_server
from tests.service.monitoring.filling import fill_log
from tests.support.api import body_of
from tests.support.credit import publish_model
from tests.support.databases import ADMIN_KEY, prepare
from whytree.service.compliance.verification import verify_database
from whytree.service.infra.database import Database
from whytree.service.log import export


def run(quick: bool) -> None:
    with tempfile.TemporaryDirectory() as root:
        heading("Proving the log")
        signing(Scratch(root), *((1, 1) if quick else (7, 10)))
        whole_log(Scratch(root), 20_000 if quick else 1_000_000)


def signing(scratch: Scratch, turns: int, seconds: int) -> None:
    """Two servers take turns, since the machine's speed drifts. One would sign only once a day."""
    bodies = [{"row": row} for row in frame_of(*tables.numeric(1000)).drop("y").to_dicts()]
    with (
        trained_server(scratch.settings()) as signed,
        mock.patch.dict(os.environ, WHYTREE_CHECKPOINT_SECONDS="86400"),
        trained_server(scratch.settings()) as unsigned,
    ):
        rates: dict[str, list[float]] = {signed.url: [], unsigned.url: []}
        for turn in range(turns):
            for url in sorted(rates, reverse=bool(turn % 2)):
                os.sync()
                rates[url].append(load(url + PREDICT, bodies, 32, seconds, ADMIN_KEY).rate)
                body_of(signed.api.get("/v1/audit/checkpoint"))  # not in the other's turn
    ours, without = map(statistics.median, rates.values())
    shown = f"{ours:,.0f} /s", f"without {without:,.0f} /s"
    at_least("deciding with checkpoints, 32 connections", *shown, ours / without, 0.98)


def whole_log(scratch: Scratch, size: int) -> None:
    """In this process, on SQLite, with decisions on the demo's rows."""
    prepare(settings := scratch.settings())

    def bare_loop() -> None:
        with closing(sqlite3.connect(f"file:{settings.url.database}?mode=ro", uri=True)) as conn:
            for *fields, content in conn.execute("SELECT * FROM audit_log ORDER BY seq"):
                sha256("\0".join(map(str, fields)).encode() + (content or b"")).digest()

    def verify() -> None:
        assert verify_database(db).ok

    with closing(Database(settings)) as db:
        publish_model(db)
        fill_log(db, size)
        bare = best_time(bare_loop, budget=10, most=3)
        works = {"verify": verify, "export": lambda: deque(export.json_lines(db), maxlen=0)}
        for work, do in works.items():
            took, peer = best_time(do, budget=10, most=3), f"select and hash {duration(bare)}"
            at_most(f"{work}, {size:,} records", duration(took), peer, took / bare, 2)
