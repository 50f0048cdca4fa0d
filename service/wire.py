"""uvicorn's HTTP protocol, with a way to send a whole answer in one write.

By ASGI, a response's head and body are checked and written apart. That is two system calls and two
packets, and a fifth of what a decision costs. This leans on uvicorn's insides, so pyproject.toml
names the releases that it was tested with.
"""

import asyncio
from collections.abc import Iterable

from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

SEND_WHOLE = "send_whole"
"""Where a request's `scope["state"]` holds its connection's `send_whole`."""


class OneWriteProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = self.app_state | {SEND_WHOLE: self.send_whole}

    def send_whole(self, scope: Scope, headers: Iterable[tuple[bytes, bytes]], body: bytes) -> bool:
        """Answer 200, with headers that are known to be valid.

        False, and nothing is sent, if the connection is pipelined, congested or about to close.
        """
        cycle = self.cycle
        is_plain = cycle.scope is scope and cycle.keep_alive and not cycle.disconnected
        if not is_plain or self.flow.write_paused:
            return False
        lines = map(b": ".join, (*cycle.default_headers, *headers))
        self.transport.write(b"\r\n".join((b"HTTP/1.1 200 OK", *lines, b"", body)))
        cycle.response_started = cycle.response_complete = True
        cycle.on_response()
        return True
