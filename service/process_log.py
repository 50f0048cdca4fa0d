"""The process's own log, on standard error. Rows, keys and query strings never reach it."""

import logging
from typing import Any

REPEAT_SECONDS = 10


class Hush(logging.Filter):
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


LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "filters": {"hush": {"()": f"{__name__}.Hush"}},
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s [%(process)d] %(message)s"}},
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": "plain", "filters": ["hush"]}
    },
    "loggers": {
        name: {"handlers": ["stderr"], "level": level, "propagate": False}
        for name, level in {"whytree": "INFO", "uvicorn": "INFO", "dbos": "WARNING"}.items()
    },
}
