"""A proxy on loopback that delays, and counts, the round trips to a PostgreSQL."""

import asyncio
import threading
import time
from contextlib import suppress

from sqlalchemy import make_url


class LatencyProxy:
    """Connect to `url` inside its `with` block. It adds `seconds` to each round trip."""

    def __init__(self, url, seconds=0.0):
        self._target, self.seconds = make_url(url), seconds
        self.round_trips = 0
        """How often a client has spoken after the server did."""

    def __enter__(self):
        started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(started)])
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    async def _serve(self, started):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        async with await asyncio.start_server(self._relay, "127.0.0.1", 0) as server:
            port = server.sockets[0].getsockname()[1]
            url = self._target.set(drivername="postgresql", host="127.0.0.1", port=port)
            self.url = url.render_as_string(hide_password=False)
            started.set()
            await self._stopping.wait()

    async def _relay(self, from_client, to_client):
        address = self._target.host, self._target.port or 5432
        from_server, to_server = await asyncio.open_connection(*address)
        is_answered = True

        async def ask():
            nonlocal is_answered
            while data := await from_client.read(1 << 20):
                self.round_trips += is_answered
                is_answered = False
                to_server.write(data)
            to_server.close()

        def deliver(data):
            nonlocal is_answered
            is_answered = True
            if not to_client.is_closing():
                to_client.write(data)

        async def answer():
            """The whole delay is on this way, since a timer is no finer than a millisecond."""
            while data := await from_server.read(1 << 20):
                self._loop.call_at(time.monotonic() + self.seconds, deliver, data)

        with suppress(ConnectionError, asyncio.CancelledError):
            await asyncio.gather(ask(), answer())
        to_server.close()
        to_client.close()
