"""Writes the records of several requests in one commit. It runs on the recorder's own thread."""

import logging
import math
import threading
from collections.abc import Callable, Sequence
from time import perf_counter

from sqlalchemy.exc import SQLAlchemyError

from whytree.service.decisions.authorisation_cache import AuthorisationCache
from whytree.service.decisions.request import PendingRecords, Results
from whytree.service.infra.database import Database
from whytree.service.infra.errors import DATABASE_FAILURES, without_rows
from whytree.service.log import audit_log, chain
from whytree.service.log.appender import Appender, Waiting
from whytree.service.metrics.meter import Meter
from whytree.service.schemas.problem import Problem
from whytree.service.signing.signer import Commit

logger = logging.getLogger("whytree.decisions")

Fate = PendingRecords | Exception


class AlreadyAnswered(Exception):
    """The request's idempotency key is on record, so its new records were dropped."""


class Outdated(Exception):
    """The alias moved after the rows were decided. They are decided again, outside the lock."""


class Writer:
    def __init__(
        self,
        db: Database,
        authorisations: AuthorisationCache,
        appender: Appender,
        meter: Meter,
        on_commit: Callable[[Commit], None],
    ) -> None:
        self.is_failing = False
        """Whether the latest commit failed."""
        self._tried_at = -math.inf
        self._checking = threading.Lock()
        self._meter = meter
        self._on_commit = on_commit
        self._db = db
        self._authorisations = authorisations
        self._appender = appender

    def write(self, group: Sequence[PendingRecords]) -> list[Results | Exception]:
        """For each request, its durable results or the reason why it has none."""
        started = perf_counter()
        try:
            fates, rows = self._commit(group)
            if rows:
                self._note(is_failing=False)
                self._meter.count_commit(rows, perf_counter() - started)
            return _results(fates, rows)
        except Exception as error:
            self._note(is_failing=True)
            self._meter.count_failed_commit()
            logger.error("Decisions were not recorded: %s", without_rows(error))
            detail = "The decision could not be put on record, so it is withheld. Retry."
            return [Problem(503, "not_recorded", detail) for _ in group]

    def check(self, fresh_seconds: float) -> None:
        """Bring `is_failing` up to date by a trial, unless a commit was tried this recently."""
        if not self._checking.acquire(blocking=not self.is_failing):
            return
        try:
            if perf_counter() - self._tried_at >= fresh_seconds:
                audit_log.check_writable(self._db, with_record=self.is_failing)
                self._note(is_failing=False)
        except (SQLAlchemyError, *DATABASE_FAILURES) as error:
            self._note(is_failing=True)
            logger.error("Decisions could not be recorded: %s", without_rows(error))
        finally:
            self._checking.release()

    def _note(self, is_failing: bool) -> None:
        self.is_failing, self._tried_at = is_failing, perf_counter()

    def close(self) -> None:
        self._appender.close()

    def _commit(self, group: Sequence[PendingRecords]) -> tuple[list[Fate], list[chain.Sealed]]:
        with self._db.writing():
            try:
                head = self._appender.begin()
                fates = [self._up_to_date(pending, head.changes) for pending in group]
                self._drop_repeats(fates)
                kept = [fate for fate in fates if isinstance(fate, PendingRecords)]
                entries = [entry for pending in kept for entry in pending.entries]
                if rows := chain.seal(head, entries):
                    self._appender.commit(rows, _waiting(kept, head.seq + 1))
                    self._on_commit((head[:2], (rows[-1][0], rows[-1][2])))
                else:
                    self._appender.release()
            except Exception:
                self._appender.close()
                raise
        return fates, rows

    def _up_to_date(self, pending: PendingRecords, changes: int) -> Fate:
        """The records, if they hold by the keys and aliases, which cannot change under the lock."""
        if pending.authorised.changes == changes:
            return pending
        try:
            holds = self._authorisations.still_holds(
                pending.request.asked, pending.authorised, changes
            )
        except DATABASE_FAILURES:
            raise
        except Exception as error:  # it is this caller's alone
            return error
        return pending if holds else Outdated()

    def _drop_repeats(self, fates: list[Fate]) -> None:
        keyed = [
            (place, fate, key)
            for place, fate in enumerate(fates)
            if isinstance(fate, PendingRecords)
            and (key := fate.request.retry_key(fate.authorised.caller.name))
        ]
        if not keyed:
            return
        taken = self._appender.taken([key for _, _, key in keyed])
        for place, pending, key in keyed:
            if key in taken:
                fates[place] = AlreadyAnswered()
            elif pending.claim(key):
                taken.add(key)


def _waiting(kept: list[PendingRecords], first_seq: int) -> Waiting:
    """The cases among these records that join the review queue."""
    waiting: dict[str, list[tuple[int, float]]] = {}
    for pending in kept:
        for place, priority in pending.waiting:
            waiting.setdefault(pending.request.asked.model, []).append(
                (first_seq + place, priority)
            )
        first_seq += len(pending.entries)
    return waiting


def _results(fates: list[Fate], rows: list[chain.Sealed]) -> list[Results | Exception]:
    all_results: list[Results | Exception] = []
    end = 0
    for fate in fates:
        if isinstance(fate, PendingRecords):
            start, end = end, end + len(fate.entries)
            all_results.append(fate.results(rows[start:end]))
        else:
            all_results.append(fate)
    return all_results
