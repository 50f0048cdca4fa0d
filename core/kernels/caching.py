"""The disk cache of compiled kernels. Unlike numba's own, it works without a writable folder."""

import inspect
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import config
from numba.core import caching


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Loads from read-only folders too, and saves if it can. Without any, a kernel is compiled."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._caches = [_cache_at(locator, function) for locator in _locators(function)]

    def load_overload(self, signature: Any, context: Any) -> Any:
        for each in self._caches:
            with suppress(OSError):
                if (compiled := each.load_overload(signature, context)) is not None:
                    return compiled
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        for last in self._caches[-1:]:
            with suppress(OSError):
                last.save_overload(signature, compiled)


def _locators(function: Callable[..., Any]) -> Iterator[Any]:
    """The cache folders in numba's order, up to the first that is writable."""
    kinds = [caching.UserProvidedCacheLocator] if config.CACHE_DIR else []
    for kind in (*kinds, caching.InTreeCacheLocator, caching.UserWideCacheLocator):
        locator = kind(function, inspect.getfile(function))
        folder = Path(os.path.realpath(locator.get_cache_path()))
        locator._cache_path = str(folder)  # a link could be changed after it is checked
        if kind is caching.InTreeCacheLocator:  # Python itself runs what it finds in __pycache__
            with suppress(OSError):
                folder.mkdir(exist_ok=True)
        elif not _make_private(folder):
            continue
        yield locator
        if os.access(folder, os.W_OK):
            return


def _make_private(folder: Path) -> bool:
    """Make the folder if need be. False if that fails, or another user could put code in it."""
    try:
        is_reachable = os.name == "posix"  # by other users
        for step in (*reversed(folder.parents), folder):
            if not step.exists():
                step.mkdir(mode=0o700, exist_ok=True)
            status = step.stat()
            if is_reachable and _is_open_to_others(status, is_parent=step != folder):
                return False
            is_reachable &= bool(status.st_mode & (stat.S_IXGRP | stat.S_IXOTH))
    except OSError:
        return False
    return True


def _is_open_to_others(folder: os.stat_result, is_parent: bool) -> bool:
    """Whether another user can write here. Root and the owner of this code are trusted."""
    if folder.st_uid not in (0, os.geteuid(), os.stat(__file__).st_uid):
        return True
    protects_children = is_parent and folder.st_mode & stat.S_ISVTX  # as /tmp does
    return bool(folder.st_mode & (stat.S_IWGRP | stat.S_IWOTH)) and not protects_children


def _cache_at(locator: Any, function: Callable[..., Any]) -> Any:
    """numba's cache, without its search for a folder."""

    class Found:
        @staticmethod
        def from_function(*_: Any) -> Any:
            return locator

    class Implementation(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (Found,)

    class Cache(caching.FunctionCache):  # type: ignore[misc]
        _impl_class = Implementation

    return Cache(function)
