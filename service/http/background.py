"""Relays heavy requests to the background process, which starts when it is first needed."""

import asyncio
import logging
import socket
import subprocess
import threading
from contextlib import suppress

from starlette.types import Receive, Scope, Send

from whytree.service.http.channel import Channel
from whytree.service.infra import child_process
from whytree.service.infra.settings import Settings
from whytree.service.metrics.meter import Meter
from whytree.service.schemas.problem import Problem

logger = logging.getLogger("whytree")

MAIN = "whytree.service.background_app:main"
RELAYED = (
    *("type", "asgi", "http_version", "method", "scheme", "server", "client"),
    *("root_path", "path", "raw_path", "query_string", "headers"),
)


class Background:
    def __init__(self, settings: Settings, meter: Meter) -> None:
        self._settings, self._meter = settings, meter
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    async def relay(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Let the process answer a request. It also counts it and writes it to the process log."""
        pid, end = await asyncio.to_thread(self._connect)
        has_begun = False
        async with Channel.over(end) as channel:
            await channel.send({name: scope[name] for name in RELAYED if name in scope})
            forwarding = asyncio.create_task(_forward(receive, channel))
            try:
                while (message := await channel.receive())["type"].startswith("http.response"):
                    has_begun = True
                    await send(message)
            finally:
                forwarding.cancel()
        if message["type"] == "metrics":
            self._meter.adopt(pid, message["readings"])
        elif not has_begun:  # once an answer has begun, uvicorn cuts it off visibly
            logger.warning("The background process ended during a request.")
            detail = (
                "The process that handled this request was stopped, perhaps for want of memory. "
                "It may have been done. Retry with the same Idempotency-Key, if it had one."
            )
            raise Problem(503, "background_stopped", detail)

    def stop(self) -> None:
        """Killing it loses nothing: whatever it has answered is committed."""
        running, self._running = self._running, None
        if running:
            process, control = running
            control.close()
            process.kill()
            process.wait()

    def _connect(self) -> tuple[int, socket.socket]:
        """A socket for one request. The process is handed its other end."""
        ours, theirs = socket.socketpair()
        with self._lock, theirs:
            if self._running is None or self._running[0].poll() is not None:
                self.stop()
                self._running = self._start()
            process, control = self._running
            with suppress(ConnectionError):  # it has just died, which `relay` will find
                socket.send_fds(control, [b"."], [theirs.fileno()])
        return process.pid, ours

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        control, theirs = socket.socketpair()
        with theirs:
            arguments, niceness = (self._settings, theirs.fileno()), self._settings.worker_niceness
            process = child_process.start(
                MAIN, arguments, niceness, is_lasting=True, pass_fds=[theirs.fileno()]
            )
        return process, control


async def _forward(receive: Receive, channel: Channel) -> None:
    while True:
        await channel.send(message := await receive())
        if message["type"] == "http.disconnect":
            return
