"""A thread pool for one task, with progress reports and cancellation."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import pairwise
from typing import TypeVar

from joblib import effective_n_jobs

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[float], object]
"""Called on the caller's thread with the fraction done. An exception from it stops the work."""

_REPORT_EVERY = 0.1  # seconds
_REST = 1e-4  # seconds that an assistant leaves its core to others, when it has found no work
CELLS_PER_THREAD = 100_000  # with less to do, a thread costs more than it saves


class _Stopped(Exception):
    pass


class ThreadPool:
    def __init__(self, n_jobs: int | None = None, progress: Progress | None = None) -> None:
        self._n_jobs = -1 if n_jobs is None else n_jobs
        self._progress = progress
        self._caller = threading.get_ident()
        self._done = 0.0
        self.stopping = False

    def threads_for(self, cells: float) -> int:
        """How many threads are worth starting for about this many table cells."""
        useful = int(cells // CELLS_PER_THREAD)
        return 1 if useful < 2 else min(useful, int(effective_n_jobs(self._n_jobs)))

    def advance(self, fraction: float = 0.0) -> None:
        """Count some work as done. Any thread may call it, and it raises if the work must stop."""
        self._done += fraction
        if self.stopping:
            raise _Stopped
        if self._progress and threading.get_ident() == self._caller:
            self._progress(min(self._done, 1.0))

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], threads: int
    ) -> list[Result]:
        if threads == 1:
            return [work(item) for item in items]
        with ThreadPoolExecutor(threads, "whytree") as executor:
            try:
                futures = [executor.submit(work, item) for item in items]
                pending = set(futures)
                while pending:
                    finished, pending = wait(pending, _REPORT_EVERY, FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
                    self.advance()
            except BaseException:
                self.stopping = True
                executor.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]

    @contextmanager
    def assisted(self, assistants: Sequence[Callable[[], None]]) -> Iterator[None]:
        """Meanwhile call each assistant again and again, on a thread of its own."""
        is_over = threading.Event()

        def keep_calling(assist: Callable[[], None]) -> None:
            while not is_over.wait(_REST):
                assist()

        with ThreadPoolExecutor(len(assistants) or 1, "whytree") as executor:
            futures = [executor.submit(keep_calling, assist) for assist in assistants]
            try:
                yield
            finally:
                is_over.set()
        for future in futures:
            future.result()

    def map_rows(self, work: Callable[[int, int], Result], rows: int, width: int) -> list[Result]:
        """Call `work(start, stop)` on one range of rows per thread."""
        threads = self.threads_for(rows * width)
        return self.map(lambda span: work(*span), row_ranges(rows, threads), threads)


def row_ranges(rows: int, parts: int) -> list[tuple[int, int]]:
    return list(pairwise(rows * part // parts for part in range(parts + 1)))
