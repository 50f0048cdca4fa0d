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
from whytree.service.infra.limits import MIB
from whytree.service.log import audit_log, chain
from whytree.service.log.appender import Appender, PostgresAppender
from whytree.service.log.sealing_statement import Waiting
from whytree.service.metrics.meter import Meter
from whytree.service.schemas.problem import Problem
from whytree.service.signing.signer import Commit

logger = logging.getLogger("whytree.decisions")

OPTIMISTIC_ATTEMPTS = 3
MOST_STATEMENT_BYTES = 4 * MIB  # more is quicker to stream, whatever the round trips cost

Fate = PendingRecords | Exception
Committed = tuple[list[Fate], list[chain.Sealed]]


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

    def _commit(self, group: Sequence[PendingRecords]) -> Committed:
        with self._db.writing():
            try:
                return self._commit_at_once(group) or self._commit_in_steps(group)
            except Exception:
                self._appender.close()
                raise

    def _commit_at_once(self, group: Sequence[PendingRecords]) -> Committed | None:
        """Optimistic: the fates are settled first, and the commit checks what they assumed."""
        if not isinstance(self._appender, PostgresAppender):
            return None
        if sum(pending.size for pending in group) > MOST_STATEMENT_BYTES:
            return None
        changes, keys, taken = group[-1].authorised.changes, _retry_keys(group), set[str]()
        for _ in range(OPTIMISTIC_ATTEMPTS):
            fates = self._fates(group, changes, taken)
            if found := self._appender.append_if(changes, keys - taken, *_kept(fates)):
                if found.rows is not None:
                    self._announce(found.head, found.rows)
                    return fates, found.rows
                changes, taken = found.head.changes, taken | found.taken
        return None

    def _commit_in_steps(self, group: Sequence[PendingRecords]) -> Committed:
        """With the lock held throughout, so that no stream of changes can keep it from ending."""
        head = self._appender.begin()
        taken = self._appender.taken(list(keys)) if (keys := _retry_keys(group)) else set()
        fates = self._fates(group, head.changes, taken)
        entries, waiting = _kept(fates)
        if rows := chain.seal(head, entries):
            self._appender.commit(rows, waiting)
        else:
            self._appender.release()
        self._announce(head, rows)
        return fates, rows

    def _announce(self, head: chain.Head, rows: list[chain.Sealed]) -> None:
        if rows:
            self._on_commit((head[:2], (rows[-1][0], rows[-1][2])))

    def _fates(self, group: Sequence[PendingRecords], changes: int, taken: set[str]) -> list[Fate]:
        """What becomes of each request, if the head has that mark and those keys are on record."""
        fates, taken = [self._up_to_date(pending, changes) for pending in group], set(taken)
        for place, fate in enumerate(fates):
            if isinstance(fate, PendingRecords) and (key := _retry_key(fate)):
                if key in taken:
                    fates[place] = AlreadyAnswered()
                elif fate.claim(key):
                    taken.add(key)
        return fates

    def _up_to_date(self, pending: PendingRecords, changes: int) -> Fate:
        """The records, if they hold by the keys and aliases as they are at that mark."""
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


def _retry_key(pending: PendingRecords) -> str | None:
    return pending.request.retry_key(pending.authorised.caller.name)


def _retry_keys(group: Sequence[PendingRecords]) -> set[str]:
    return {key for pending in group if (key := _retry_key(pending))}


def _kept(fates: list[Fate]) -> tuple[list[chain.Entry], Waiting]:
    """The entries to store, and the cases among them that join the review queue."""
    entries: list[chain.Entry] = []
    waiting: dict[str, list[tuple[int, float]]] = {}
    for fate in fates:
        if isinstance(fate, PendingRecords):
            for place, priority in fate.waiting:
                cases = waiting.setdefault(fate.request.asked.model, [])
                cases.append((len(entries) + place, priority))
            entries += fate.entries
    return entries, waiting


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
