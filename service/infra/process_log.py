"""The process's own log, on standard error. Rows, keys and query strings never reach it."""

import json
import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

REPEAT_SECONDS = 10
REQUEST_ID: ContextVar[bytes] = ContextVar("request_id", default=b"")


class Deduplicator(logging.Filter):
    """Drops a warning or an error that was just written. An outage would log one a request."""

    def __init__(self) -> None:
        super().__init__()
        self._written: set[str] = set()
        self._since = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING or record.exc_info:
            return True
        if record.created - self._since > REPEAT_SECONDS:
            self._written, self._since = set(), record.created
        is_new = record.getMessage() not in self._written
        self._written.add(record.getMessage())
        return is_new


class JsonLines(logging.Formatter):
    """One object a line. A caller adds members with `extra={"fields": {...}}`."""

    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_members(record), default=str)


class TextLines(logging.Formatter):
    """The same, for a person at a terminal."""

    def format(self, record: logging.LogRecord) -> str:
        members = _members(record)
        del members["logger"]
        start = [members.pop(name) for name in ("time", "level", "pid", "message")]
        stack = members.pop("traceback", "")
        rest = "".join(f" {name}={value}" for name, value in members.items())
        return "{} {} [{}] {}{}\n{}".format(*start, rest, stack).rstrip()


def _members(record: logging.LogRecord) -> dict[str, Any]:
    members = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname,
        "logger": record.name,
        "pid": record.process,
        "message": record.getMessage().strip(),
        "request_id": REQUEST_ID.get().decode() or None,
        **getattr(record, "fields", {}),
        "traceback": _frames(record.exc_info[1]) if record.exc_info else None,
    }
    return {name: value for name, value in members.items() if value is not None}


def _frames(error: BaseException | None) -> str:
    """Where an exception and its causes were raised. Not their messages, which may quote a row."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return "".join(
        f"{''.join(traceback.format_tb(link.__traceback__))}{type(link).__qualname__}\n"
        for link in reversed(chain)
    )


def chosen_formatter() -> logging.Formatter:
    from whytree.service.infra.settings import Settings  # not at the top, for the sake of `--help`

    choice = Settings().log_format
    is_text = choice == "text" or (choice == "auto" and sys.stderr.isatty())
    return TextLines() if is_text else JsonLines()


LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "filters": {"repeats": {"()": f"{__name__}.Deduplicator"}},
    "formatters": {"lines": {"()": f"{__name__}.chosen_formatter"}},
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": "lines", "filters": ["repeats"]}
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        name: {"handlers": ["stderr"], "level": "INFO", "propagate": False}
        for name in ("whytree", "uvicorn")
    },
}
