"""Keeps the garbage collector from slowing a process that lasts."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Requests and records make many objects and no cycles. Python's default is 700.
OBJECTS_PER_COLLECTION = 20_000


def settle_collector() -> None:
    """What start-up made lives as long as the process, so collections can pass it over."""
    gc.freeze()
    gc.set_threshold(OBJECTS_PER_COLLECTION)


@contextmanager
def lasting_imports() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        settle_collector()
        gc.enable()
