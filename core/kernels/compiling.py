"""How kernels are compiled and cached."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from whytree.core.kernels.caching import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# numba checks only a kernel's own file for changes, so one that calls into another file would go
# stale. A digest of the whole folder in each kernel's name gives every edit a new cache.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]

# Kernels allocate nothing, so they can do without numba's reference counting (_nrt), which would
# cost two atomic operations per array per call.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result on disk if possible."""
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(**_OPTIONS)(function)
    compiled._cache = KernelCache(function)  # where `cache=True` would put numba's
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It is cached as a part of them."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A `helper` for inner loops, where even a call costs too much."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(**options)(function))


def spliced(function: Function) -> Function:
    """A long step of one kernel, which numba inlines before type inference.

    That shortens the first compile: as a `helper`, all that it calls would be optimised twice.
    """
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def record_type(**fields: type) -> np.dtype[Any]:
    """A dtype whose fields kernels reach as `node.depth`. In plain Python only `np.record` can."""
    layout = np.dtype(list(fields.items()), align=True)
    return np.dtype((np.record, layout)) if numba.config.DISABLE_JIT else layout


class _Announcer(event.Listener):  # type: ignore[misc]
    """Prints a notice at the first compilation, to explain the delay."""

    def __init__(self) -> None:
        self._said = False

    def on_start(self, started: Any) -> None:
        if not self._said and started.data["dispatcher"].py_func.__qualname__.endswith(_DIGEST):
            self._said = True
            print("whytree: compiling its kernels, once for this machine.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
