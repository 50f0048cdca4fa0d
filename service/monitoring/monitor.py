"""Answers monitoring queries for an API process, without holding up its decisions.

A thread that reads the log would share the interpreter's lock with them. So all but the smallest
reports are made by a child process, which starts with the first of them and stays.
"""

import os
import subprocess
import sys
import threading
from contextlib import suppress

import orjson

from whytree.service.db import Database
from whytree.service.errors import Problem
from whytree.service.monitoring import child
from whytree.service.monitoring.blocks import Ledger
from whytree.service.monitoring.report import Question, answer
from whytree.service.registry.catalog import Catalog
from whytree.service.schemas.monitoring import Monitoring, MonitoringQuery
from whytree.service.settings import Settings

MOST_RECORDS_READ_HERE = 500


class Monitor:
    def __init__(self, db: Database, catalog: Catalog, settings: Settings) -> None:
        self._db, self._catalog, self._settings = db, catalog, settings
        self._turn = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None

    def report(self, model: str, query: MonitoringQuery) -> Monitoring:
        with self._db.read() as conn:
            question = Question.of(conn, model, query)
        ledger = Ledger(self._db, model, question.version)
        if not ledger.has_more_than(MOST_RECORDS_READ_HERE, question.span):
            return answer(self._db, self._catalog, question)
        with self._turn:
            reply = orjson.loads(self._ask(question))
        if "problem" in reply:
            raise Problem(*reply["problem"])
        return Monitoring.model_validate(reply["report"])

    def close(self) -> None:
        """A report under way fails. The tallies that it has saved are kept."""
        if process := self._child:
            process.kill()
        with self._turn:
            self._discard()

    def _ask(self, question: Question) -> bytes:
        lines = [question.model_dump_json().encode()]
        if self._child is None or self._child.poll() is not None:
            self._discard()
            self._child = self._start()
            lines.insert(0, self._database_settings())
        assert self._child.stdin
        assert self._child.stdout
        with suppress(BrokenPipeError):
            self._child.stdin.write(b"\n".join([*lines, b""]))
            self._child.stdin.flush()
        if not (reply := self._child.stdout.readline()).endswith(b"\n"):
            self._discard()
            detail = "The process that read the log was stopped. Retry: it will carry on."
            raise Problem(503, "reader_stopped", detail)
        return reply

    def _start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", child.__name__, str(self._settings.worker_niceness)],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,  # Ctrl-C is for the server, which then ends this
        )

    def _database_settings(self) -> bytes:
        """They go through the pipe, because other users can see a command line."""
        settings = {
            "database_url": self._db.url.render_as_string(hide_password=False),
            "database_timeout_seconds": self._settings.database_timeout_seconds,
        }
        if self._settings.database_url is None:
            settings |= {"database_url": None, "data_dir": str(self._settings.data_dir.resolve())}
        return orjson.dumps(settings)

    def _discard(self) -> None:
        process, self._child = self._child, None
        if process is not None:
            with suppress(BrokenPipeError), process:
                process.kill()
