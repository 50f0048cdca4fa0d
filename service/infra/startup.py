"""Shortens the start of a process."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """What imports make lives as long as the process, so the garbage collector can pass it over."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
