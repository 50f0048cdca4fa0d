"""One request's ASGI messages, passed between the server and its background process."""

import asyncio
import pickle
import socket
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from starlette.types import Message

PART_BYTES = 256 << 10  # of a body in one message, so that no copy holds up an event loop
_LENGTH = struct.Struct("<I")


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    @asynccontextmanager
    async def over(cls, end: socket.socket) -> AsyncIterator[Self]:
        """`end` is one of a socket pair, and is closed with the channel."""
        reader, writer = await asyncio.open_unix_connection(sock=end, limit=PART_BYTES)
        try:
            yield cls(reader, writer)
        finally:
            writer.close()

    async def send(self, message: Message) -> None:
        """Once the other side has gone this does nothing, and `receive` says so."""
        body, start = message.get("body", b""), 0
        while len(body) - start > PART_BYTES:
            part = body[start : (start := start + PART_BYTES)]
            await self._write({**message, "body": part, "more_body": True})
        await self._write({**message, "body": body[start:]} if start else message)

    async def receive(self) -> Message:
        try:
            (length,) = _LENGTH.unpack(await self._reader.readexactly(_LENGTH.size))
            message: Message = pickle.loads(await self._reader.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            return {"type": "http.disconnect"}
        return message

    async def _write(self, message: Message) -> None:
        if self._writer.is_closing():
            return
        data = pickle.dumps(message)
        self._writer.write(_LENGTH.pack(len(data)) + data)
        try:
            await self._writer.drain()
        except ConnectionError:
            self._writer.close()
