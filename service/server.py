"""Runs the API under uvicorn, in one process or several."""

import ctypes
import multiprocessing
import os
import platform
import signal
import sys
import threading
from contextlib import closing, nullcontext
from functools import partial
from types import FrameType
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from whytree.service.app import create_app
from whytree.service.auth.bootstrap import ensure_admin_key
from whytree.service.http.context import Service
from whytree.service.http.protocol import http_protocol
from whytree.service.infra.database import Database
from whytree.service.infra.process_log import LOGGING
from whytree.service.infra.settings import Settings
from whytree.service.infra.startup import settle_collector
from whytree.service.metrics.sharing import shared_folder
from whytree.service.migrate import migrate
from whytree.service.signing.trust import Trust
from whytree.service.worker.supervisor import supervised_worker

M_ARENA_MAX = -8  # from malloc.h
# A decision needs the interpreter's lock about ten times. Beside a thread that computes, each of
# those waits this long, and by default 5 ms.
SWITCH_SECONDS = 0.0005
KEEP_ALIVE_SECONDS = 75  # longer than a load balancer's usual 60, so that it closes first


def prepare(settings: Settings) -> str | None:
    """Migrate, and see that there is an admin key. Returns the key if it has just been made."""
    migrate(settings)
    Trust(settings).share_unsaved_key()
    with closing(Database(settings)) as db:
        return ensure_admin_key(db, settings)


def serve(settings: Settings, host: str, port: int, processes: int, with_worker: bool) -> None:
    """Returns when a signal has stopped the server and its requests have drained."""
    # uvicorn raises the signal again once it has drained. That must not skip stopping the worker.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with (
        supervised_worker(settings) if with_worker else nullcontext(),
        shared_folder() if processes > 1 else nullcontext(),
    ):
        uvicorn.run(
            f"{__name__}:served_app",
            factory=True,
            host=host,
            port=port,
            workers=processes,
            access_log=False,  # it is slow, and a query string may hold a reference
            proxy_headers=False,
            server_header=False,
            http=http_protocol(settings.limits),
            ws="none",
            log_config=LOGGING,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=settings.drain_seconds,
        )


def served_app() -> ASGIApp:
    """Each server process calls this, and finds its settings in the environment."""
    _share_one_heap()
    sys.setswitchinterval(SWITCH_SECONDS)
    return create_app(Settings(), on_start=_settle)


def _share_one_heap() -> None:
    """glibc gives threads heaps of their own, and each in turn grows to the largest request."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def _settle(service: Service) -> None:
    def stop(then: Any, number: int, frame: FrameType | None) -> None:
        service.draining.set()
        then(number, frame)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, partial(stop, signal.getsignal(number)))
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    settle_collector()


def _stop_with_parent() -> None:
    """Under `--workers`, a process that outlived a killed parent would keep the port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
