"""Writes the chain's head to the process log, which keeps a receipt outside the database."""

import asyncio
import logging

from sqlalchemy.exc import SQLAlchemyError

from whytree.service.audit import log
from whytree.service.db import Database

logger = logging.getLogger("whytree.audit")

INTERVAL_SECONDS = 60


class Beacon:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._last: str | None = None

    async def run(self) -> None:
        while True:
            await asyncio.sleep(INTERVAL_SECONDS)
            await self.announce()

    async def announce(self) -> None:
        """Log the head, if it has moved, in the form that `--receipt` takes."""
        try:
            receipt = await asyncio.to_thread(self._read)
        except SQLAlchemyError:
            logger.warning("The audit log's head could not be read.")
            return
        if receipt != self._last:
            self._last = receipt
            logger.info("Audit log head: %s", receipt)

    def _read(self) -> str:
        with self._db.read() as conn:
            head = log.head(conn)
        return f"{head.seq}:{head.hash}"
