"""What one server process has done since it started.

prometheus-client takes a lock for each value that it changes, which would cost a decision several
microseconds. So a request adds to plain numbers here, and `exposition` hands them over in bulk.
"""

import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter

from whytree.service.log import chain

SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
ROWS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096, 16384)
MOST_SERIES = 1000  # combinations of model, decision and fallback that keep labels of their own
OTHER = "(other)"

# A metric's name, its labels' values, and its numbers. Those of several processes can be added.
Reading = tuple[str, tuple[str, ...], list[float]]

_LABELS = itemgetter(*map(chain.COLUMNS.index, ("kind", "model", "decision", "fallback")))


class Histogram:
    __slots__ = ("bounds", "counts", "total")

    def __init__(self, bounds: Sequence[float] = SECONDS) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value

    def numbers(self) -> list[float]:
        """The count in each bucket, then the sum of the values."""
        return [*self.counts, self.total]


class Meter:
    """The event loop counts requests, the recorder's thread counts commits, and anyone may read."""

    def __init__(self) -> None:
        self.requests: defaultdict[tuple[str, int], Histogram] = defaultdict(Histogram)
        """Latencies, by route and status."""
        self._lock = threading.Lock()  # for all that follows
        self._commit_rows, self._commit_seconds = Histogram(ROWS), Histogram()
        self._failed_commits = 0
        self._records: Counter[tuple[str, str, str | None, int | None]] = Counter()
        self._adopted: dict[int, list[Reading]] = {}

    def adopt(self, pid: int, readings: list[Reading]) -> None:
        """Report the latest readings of a child process with our own, also after it has ended."""
        with self._lock:
            self._adopted[pid] = readings

    def count_commit(self, rows: Sequence[chain.Sealed], seconds: float) -> None:
        with self._lock:
            self._commit_rows.observe(len(rows))
            self._commit_seconds.observe(seconds)
            self._records.update(map(_LABELS, rows))
            if len(self._records) > MOST_SERIES:
                self._fold_newest_series()

    def count_failed_commit(self) -> None:
        with self._lock:
            self._failed_commits += 1

    def _fold_newest_series(self) -> None:
        newest = [self._records.popitem() for _ in range(len(self._records) - MOST_SERIES)]
        for (kind, _, _, fallback), count in newest:
            self._records[kind, OTHER, OTHER, fallback] += count

    def read(self) -> list[Reading]:
        with self._lock:
            return list(self._readings())

    def _readings(self) -> Iterator[Reading]:
        for (route, status), latencies in self.requests.copy().items():
            numbers = latencies.numbers()
            yield "requests", (route, str(status)), [sum(numbers[:-1])]
            yield "request_duration_seconds", (route,), numbers
        for readings in self._adopted.values():
            yield from readings
        yield "commit_rows", (), self._commit_rows.numbers()
        yield "commit_duration_seconds", (), self._commit_seconds.numbers()
        yield "commit_failures", (), [self._failed_commits]
        for (kind, model, decision, fallback), count in self._records.items():
            if kind == chain.REFUSAL:
                yield "refusals", (model,), [count]
            else:
                yield "decisions", (model, decision or ""), [count]
                yield "fallbacks", (model,), [count if fallback else 0]
