"""Writes the chain's head to the process log, which keeps a receipt outside the database."""

import asyncio
import logging
import threading

from sqlalchemy.exc import SQLAlchemyError

from whytree.service.infra.database import Database
from whytree.service.log import audit_log

logger = logging.getLogger("whytree.audit")

INTERVAL_SECONDS = 60
PATIENCE_SECONDS = 2


class HeadLogger:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._last: str | None = None

    async def run(self) -> None:
        while True:
            await asyncio.sleep(INTERVAL_SECONDS)
            await self.announce()

    async def announce(self) -> None:
        """On a daemon thread, so that a silent database does not hold up the server's exit."""
        reading = threading.Thread(target=self._log_head, daemon=True)
        reading.start()
        await asyncio.to_thread(reading.join, PATIENCE_SECONDS)

    def _log_head(self) -> None:
        """If it has moved, and in the form that `--receipt` takes."""
        try:
            with self._db.read() as conn:
                head = audit_log.head(conn)
        except SQLAlchemyError:
            logger.warning("The audit log's head could not be read.")
            return
        if head.hash != self._last:
            self._last = head.hash
            logger.info("Audit log head: %s", f"{head.seq}:{head.hash}")
