"""Timing, and printing a figure beside its target."""

import gc
import time
from collections.abc import Callable, Mapping


def best_time(work: Callable[[], object], budget: float = 2.0, most: int = 30) -> float:
    """The least of as many runs as fit in `budget` seconds, and at least one."""
    times: list[float] = []
    gc.collect()
    while not times or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-4 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def heading(title: str) -> None:
    print(f"\n## {title}\n\n| Work | whytree | Peer | Ratio | Target |\n|---|---|---|---|---|")


def line(work: str, ours: str, peer: str = "", ratio: str = "", target: str = "") -> None:
    print(f"| {work} | {ours} | {peer} | {ratio} | {target} |", flush=True)


def at_least(work: str, ours: str, peer: str, ratio: float, target: float | None) -> None:
    verdict = "" if target is None else f"{target:g}x" + ("" if ratio >= target else " MISSED")
    line(work, ours, peer, f"{ratio:.3g}x", verdict)


def at_most(work: str, ours: str, peer: str, ratio: float, target: float) -> None:
    verdict = f"at most {target:g}x" + ("" if ratio <= target else " MISSED")
    line(work, ours, peer, f"{ratio:.3g}x", verdict)


def faster(work: str, ours: float, peer: str, theirs: float, target: float | None = None) -> None:
    at_least(work, duration(ours), f"{peer} {duration(theirs)}", theirs / ours, target)


def show(subject: str, works: Mapping[str, Callable[[], object]]) -> None:
    """One line for several pieces of work that have no peer."""
    times = (f"{name} {duration(best_time(work, 0.5))}" for name, work in works.items())
    line(subject, ", ".join(times))
