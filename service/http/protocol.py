"""uvicorn's HTTP protocol, with the limits that it lacks and a faster way to answer.

This leans on uvicorn's internals, so pyproject.toml names the releases that it was tested with.
"""

import asyncio
import json
from collections.abc import Iterable
from functools import partial
from time import perf_counter
from typing import Any

import httptools
from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from whytree.service.http.problems import MEDIA_TYPE
from whytree.service.infra.limits import KIB, Limits
from whytree.service.schemas.problem import Problem, problem_document

SEND_WHOLE = "send_whole"
"""Where a request's `scope["state"]` holds its connection's `send_whole`."""

PROGRESS_BYTES = 64 * KIB  # of a body, that earn its sender another `request_seconds`
TICKS = 12  # how often a connection is checked within `request_seconds`
UNREAD_TICKS = 10 * TICKS  # for which a caller may leave its answer unread
LINGER_SECONDS = 2  # after a refusal. Closing on unread input would destroy the answer too
SLICE_BYTES, TURN_SECONDS = 8 * KIB, 0.0005  # of parsing, before other connections get a turn
MOST_PIPELINED = 64


def http_protocol(limits: Limits) -> Any:
    """For uvicorn's `http` option, which it calls for each connection."""
    return partial(GuardedProtocol, limits)


class GuardedProtocol(HttpToolsProtocol):
    def __init__(self, limits: Limits, **connection: Any) -> None:
        super().__init__(**connection)
        self.limits = limits

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = self.app_state | {SEND_WHOLE: self.send_whole}
        self._unparsed = bytearray()
        self._is_refused = self._is_in_body = False
        self._head_bytes = self._body_bytes = 0
        self._ticks_left: int | None = TICKS  # None while the caller owes us nothing
        self._unsent = self._unread_ticks = 0
        self._idle_seconds = 0.0
        self._timer = self.loop.call_later(self.limits.request_seconds / TICKS, self._tick)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._unparsed.clear()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._unparsed:
            self._unparsed += data
            self.transport.pause_reading()
        elif len(data) <= SLICE_BYTES and not self.pipeline:
            self._parse(data)
        else:
            self._unparsed += data
            self._parse_for_a_turn()

    def _parse_for_a_turn(self) -> None:
        """One read may hold thousands of tiny chunks or requests, each with its Python callback."""
        until, unparsed = perf_counter() + TURN_SECONDS, self._unparsed
        while unparsed and len(self.pipeline) < MOST_PIPELINED and perf_counter() < until:
            data = bytes(unparsed[:SLICE_BYTES])
            del unparsed[:SLICE_BYTES]
            self._parse(data)
        if self.transport.is_closing():
            return
        if unparsed:
            self.transport.pause_reading()
            self.loop.call_later(0.01 if self.pipeline else 0, self._parse_for_a_turn)
        elif not self.flow.read_paused:
            self.transport.resume_reading()

    def _parse(self, data: bytes) -> None:
        if self._ticks_left is None:
            self._ticks_left, self._idle_seconds = TICKS, 0.0
        self._head_bytes += len(data)  # the callbacks reset it, so it counts what is not a body
        while data and not self._is_refused:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                data = self._decline_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError:
                self._refuse(Problem(400, "invalid_http", "The request is not valid HTTP/1.1."))
        if self._head_bytes > self.limits.header_bytes:
            self._refuse(self._head_too_large())

    def _decline_upgrade(self) -> bytes:
        """The head again, without its Upgrade header, for a new parser.

        Java's HttpClient and `curl --http2` offer HTTP/2 with every request. The parser takes all
        that follows such a head for the other protocol's, and uvicorn would drop the body.
        """
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        kept = (b": ".join(header) for header in self.headers if header[0] != b"upgrade")
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        return b"\r\n".join((b"%b %b HTTP/%b" % (method, self.url, version), *kept, b"", b""))

    def on_headers_complete(self) -> None:
        most = self.limits.header_bytes
        if self._head_bytes > most and len(self.url) + sum(map(_size, self.headers)) > most:
            self._refuse(self._head_too_large())
        if self.parser.should_upgrade():
            if self.parser.get_method() == b"CONNECT":
                self._refuse(Problem(405, "method_not_allowed", "This server is not a proxy."))
        elif not self._is_refused:
            super().on_headers_complete()
            self._is_in_body, self._ticks_left = True, TICKS
            self._head_bytes = self._body_bytes = 0

    def on_body(self, body: bytes) -> None:
        if self._is_in_body:
            self._head_bytes = 0
            self._body_bytes += len(body)
            super().on_body(body)

    def on_message_complete(self) -> None:
        if self._is_in_body:
            self._is_in_body, self._ticks_left, self._head_bytes = False, None, 0
            super().on_message_complete()

    def on_response_complete(self) -> None:
        """uvicorn would start a keep-alive timer here. `_tick` does that job."""
        if self.pipeline:
            super().on_response_complete()
        elif self.flow.read_paused and not self.transport.is_closing():
            self.flow.resume_reading()

    def _tick(self) -> None:
        """One timer for the connection's life: one for each request would slow every decision."""
        self._timer = self.loop.call_later(self.limits.request_seconds / TICKS, self._tick)
        unsent = self.transport.get_write_buffer_size()
        self._unread_ticks = self._unread_ticks + 1 if 0 < unsent == self._unsent else 0
        self._unsent = unsent
        if self._unread_ticks >= UNREAD_TICKS:
            self.transport.abort()
        elif self._is_waiting_for_us():
            pass
        elif self._ticks_left is None:
            if self._idle_seconds >= self.timeout_keep_alive:
                self.transport.close()
            self._idle_seconds += self.limits.request_seconds / TICKS
        elif self._body_bytes >= PROGRESS_BYTES:
            self._ticks_left, self._body_bytes = TICKS - 1, 0
        elif self._ticks_left:
            self._ticks_left -= 1
        elif self._is_idle():  # a connection that waits in a pool must find no stray answer
            self.transport.close()
        else:
            self._refuse(self._too_slow())

    def _is_idle(self) -> bool:
        has_new_head = self.scope is not None and (
            not self.cycle or self.cycle.scope is not self.scope
        )
        return not (has_new_head or self._is_in_body)

    def _is_waiting_for_us(self) -> bool:
        cycle = self.cycle
        if self._is_in_body:
            expects_word = cycle.waiting_for_100_continue and not cycle.response_started
            return self.flow.read_paused or bool(self.pipeline) or expects_word
        return cycle is not None and not cycle.response_complete

    def _head_too_large(self) -> Problem:
        detail = (
            f"The address and headers are larger than {self.limits.header_bytes:,} bytes. "
            "Send less, or raise WHYTREE_LIMITS__HEADER_BYTES."
        )
        return Problem(431, "headers_too_large", detail, limit="header_bytes")

    def _too_slow(self) -> Problem:
        detail = (
            f"The rest of the request did not arrive within {self.limits.request_seconds} seconds, "
            "so nothing was done. Send it again, or raise WHYTREE_LIMITS__REQUEST_SECONDS."
        )
        return Problem(408, "request_timeout", detail, limit="request_seconds")

    def _refuse(self, problem: Problem) -> None:
        """End the connection. A route that waits for this request's body sees a disconnect."""
        if self._is_refused:
            return
        cycle, is_in_body = self.cycle, self._is_in_body
        self._is_refused, self._is_in_body, self._ticks_left = True, False, None
        self.logger.warning("A request was refused before routing: %s.", problem.code)
        if self.pipeline or not (is_in_body or cycle is None or cycle.response_complete):
            # An earlier request is still being answered, and the refusal would pass for its answer.
            cycle.keep_alive = False
            if is_in_body:
                self.transport.close()
            return
        if is_in_body:
            cycle.disconnected = True
            cycle.message_event.set()
        if not (is_in_body and cycle.response_started):
            self.transport.write(_last_answer(problem))
        self.transport.write_eof()
        self.flow.resume_reading()
        self.loop.call_later(LINGER_SECONDS, self.transport.close)

    def send_whole(self, scope: Scope, headers: Iterable[tuple[bytes, bytes]], body: bytes) -> bool:
        """Answer 200 in one write, with headers that are known to be valid.

        By ASGI, a response's head and body are checked and written apart. That is two system calls
        and two packets, and a fifth of what a decision costs. Returns False, and sends nothing, if
        the connection is pipelined, congested or about to close.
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


def _size(header: tuple[bytes, bytes]) -> int:
    return len(header[0]) + len(header[1]) + len(b": \r\n")


def _last_answer(problem: Problem) -> bytes:
    body = json.dumps(problem_document(problem)).encode()
    head = f"content-type: {MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
    return STATUS_LINE[problem.status] + head.encode() + body
