"""Group commit: no decision is handed back before it is durable.

A tree decides on the event loop, and a slow model on threads. One more thread commits whatever has
gathered since its last commit, so concurrent requests share a disk flush and a lone one waits for
nobody.
"""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue
from time import thread_time

from whytree.service.decisions import retries
from whytree.service.decisions.authorisation_cache import Authorisation, AuthorisationCache
from whytree.service.decisions.request import (
    DecisionRequest,
    PendingRecords,
    Results,
    check_batch_cost,
    check_batch_size,
)
from whytree.service.decisions.writer import AlreadyAnswered, Outdated, Writer
from whytree.service.infra.database import Database
from whytree.service.infra.limits import MIB
from whytree.service.infra.settings import Settings
from whytree.service.infra.weight import require_light
from whytree.service.log import audit_log
from whytree.service.log.appender import appender_for
from whytree.service.metrics.meter import Meter
from whytree.service.registry.catalog import Catalog
from whytree.service.schemas.problem import Problem
from whytree.service.signing.signer import Signer

TURN_SECONDS = 0.0005  # of a batch, before other requests get the event loop
THREAD_TURN_SECONDS = 0.005  # of a slow model's batch, before others get the thread
LIGHT_RECORD_BYTES = 4 * MIB
MOST_GATHERING_TURNS = 6  # so that a steady stream cannot put off a commit
MOST_ATTEMPTS = 30  # to decide a request between two moves of its alias
# How long the result of a commit stands for the server's readiness, before a trial must renew it.
WORKING_SECONDS, FAILING_SECONDS = 1, 5

Group = list[tuple[PendingRecords, asyncio.Future[Results]]]


class Recorder:
    def __init__(
        self, db: Database, catalog: Catalog, settings: Settings, meter: Meter, signer: Signer
    ) -> None:
        self.authorisations = AuthorisationCache(db, catalog)
        self._db = db
        self._limits = settings.limits
        self._writer = Writer(
            db, self.authorisations, appender_for(db), meter, signer.commits.append
        )
        self._threads = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="deciding")
        self._groups: SimpleQueue[Group | None] = SimpleQueue()
        # The rest belongs to the event loop.
        self._gathering: Group = []
        self._loading: dict[tuple[str, str], asyncio.Event] = {}
        self._is_writing = False
        self._is_open = False
        self._requests = 0
        self._rows = 0

    @property
    def is_failing(self) -> bool:
        """Whether the latest commit failed."""
        return self._writer.is_failing

    def require_recording(self) -> None:
        """It may wait for a trial commit: a server that is out of service gets no real ones."""
        self._writer.check(FAILING_SECONDS if self.is_failing else WORKING_SECONDS)
        if self.is_failing:
            detail = (
                "Decisions cannot be put on record. The database may be full, read-only, locked, "
                "or waiting for a standby."
            )
            raise Problem(503, "not_recording", detail)

    async def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread = threading.Thread(target=self._write_groups, name="recorder", daemon=True)
        self._thread.start()
        self._is_open = True

    async def stop(self) -> None:
        """Refuse new requests, and finish those that were accepted."""
        self._is_open = False
        while self._requests or self._is_writing:
            await asyncio.sleep(0.005)
        self._threads.shutdown(wait=False)
        self._groups.put(None)
        await asyncio.to_thread(self._thread.join)

    async def decide(self, request: DecisionRequest) -> Results:
        """Decide the request's rows, and return once they are on record."""
        count = len(request.rows)
        self._check_room(count)
        self._requests += 1
        self._rows += count
        try:
            return await self._record(request)
        except (AlreadyAnswered, Problem) as error:
            # A retry gets its answer even if the model has since been suspended, lost its alias,
            # or moved to a version that fails the request's check.
            may_repeat = isinstance(error, AlreadyAnswered) or error.status in (404, 409, 422)
            if may_repeat and (earlier := await asyncio.to_thread(self._recall, request)):
                if isinstance(error, Problem):  # no commit has shown that a standby has the answer
                    await asyncio.to_thread(audit_log.check_writable, self._db)
                return earlier
            raise
        finally:
            self._requests -= 1
            self._rows -= count

    def _check_room(self, count: int) -> None:
        check_batch_size(count, self._limits)
        if not self._is_open:
            raise Problem(503, "shutting_down", "This server is shutting down. Retry.")
        if self._rows and self._rows + count > self._limits.waiting_decisions:
            detail = "Too many decisions are waiting to be put on record. Retry in a moment."
            raise Problem(503, "overloaded", detail, limit="waiting_decisions")

    async def _record(self, request: DecisionRequest) -> Results:
        for _ in range(MOST_ATTEMPTS):
            authorised = self.authorisations.cached(request.asked) or await self._load(request)
            pending = PendingRecords(request, authorised)
            if authorised.is_quick:
                pending.decide(TURN_SECONDS)
            if not pending.is_complete:
                await self._complete(pending)
            if request.check:
                request.check(pending)
            durable: asyncio.Future[Results] = self._loop.create_future()
            self._gathering.append((pending, durable))
            if not self._is_writing:
                self._is_writing = True
                self._loop.call_soon(self._hand_over)  # after the requests that came with this one
            try:
                return await durable
            except Outdated:
                continue
        detail = (
            f"The alias {request.asked.ref!r} kept moving while the rows were being decided. Retry."
        )
        raise Problem(503, "alias_moving", detail)

    async def _load(self, request: DecisionRequest) -> Authorisation:
        """While a model loads, its other callers wait here, where they take up no thread."""
        wanted = request.asked.model, request.asked.ref
        if loaded := self._loading.get(wanted):
            await loaded.wait()
            return self.authorisations.cached(request.asked) or await asyncio.to_thread(
                self.authorisations.load, request.asked
            )
        self._loading[wanted] = asyncio.Event()
        try:
            return await asyncio.to_thread(self.authorisations.load, request.asked)
        finally:
            self._loading.pop(wanted).set()

    async def _complete(self, pending: PendingRecords) -> None:
        """Decide the remaining rows a few at a time, so that other requests get their turn."""
        seconds = 0.0
        while not pending.is_complete:
            if pending.authorised.is_quick:
                await asyncio.sleep(0)
                seconds += _take_turn(pending, TURN_SECONDS)
            else:
                turn = partial(_take_turn, pending, THREAD_TURN_SECONDS)
                seconds += await self._loop.run_in_executor(self._threads, turn)
            check_batch_cost(
                pending.size, seconds, len(pending.entries), pending.request, self._limits
            )
            require_light(pending.size <= LIGHT_RECORD_BYTES)

    def _recall(self, request: DecisionRequest) -> Results | None:
        if request.idempotency_key is None:
            return None
        caller = self.authorisations.admit(request.asked.authorization, request.asked.model)
        with self._db.read() as conn:
            return retries.recall(conn, request, caller.name)

    def _hand_over(self, size: int = 0, turns: int = 0) -> None:
        """Commit the group once a turn of the loop has left it at `size`: no request is on its way.

        Without that look, the last few of a burst would need a flush of their own.
        """
        if len(self._gathering) > size and turns < MOST_GATHERING_TURNS:
            self._loop.call_soon(self._hand_over, len(self._gathering), turns + 1)
            return
        group, self._gathering = self._gathering, []
        self._is_writing = bool(group)
        if group:
            self._groups.put(group)

    def _write_groups(self) -> None:
        while group := self._groups.get():
            all_results = self._writer.write([pending for pending, _ in group])
            self._loop.call_soon_threadsafe(self._settle, group, all_results)
            del group, all_results  # or rows would stay in memory until the next request
        self._writer.close()

    def _settle(self, group: Group, all_results: list[Results | Exception]) -> None:
        self._hand_over()
        for (_, durable), results in zip(group, all_results, strict=True):
            if durable.cancelled():
                continue
            if isinstance(results, Exception):
                durable.set_exception(results)
            else:
                durable.set_result(results)


def _take_turn(pending: PendingRecords, seconds: float) -> float:
    """Returns the CPU time that it took, which does not depend on how busy the server is."""
    started = thread_time()
    pending.decide(seconds)
    return thread_time() - started
