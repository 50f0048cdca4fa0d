"""Reads a request's body: whole or not at all, and counted before it is parsed."""

from collections.abc import Mapping
from typing import Any

import orjson
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from whytree.service.infra.limits import Limits
from whytree.service.infra.weight import LIGHT_BYTES, LIGHT_VALUES, require_light
from whytree.service.schemas.problem import Problem

Headers = Mapping[bytes, bytes]

_MOST_LENGTH_DIGITS = 20


class Body:
    """A request's stream. What `read` took from it can be received again, here or elsewhere."""

    __slots__ = ("_is_whole", "_parts", "_receive", "headers")

    def __init__(self, headers: Headers, receive: Receive) -> None:
        self.headers = headers
        self._receive = receive
        self._parts: list[bytes] = []
        self._is_whole = False

    @property
    def declared(self) -> int | None:
        """Its length by the headers. None if it comes in chunks."""
        length = self.headers.get(b"content-length")
        if length is None:
            return None if b"transfer-encoding" in self.headers else 0
        if len(length) > _MOST_LENGTH_DIGITS or not length.isdigit():
            detail = f"Content-Length must be a number of at most {_MOST_LENGTH_DIGITS} digits."
            raise Problem(400, "invalid_http", detail)
        return int(length)

    async def read(self, limit: str, limits: Limits, light_bytes: int = LIGHT_BYTES) -> bytes:
        """All of it, unless it passes the limit of that name, declared or not."""
        room, declared, size = getattr(limits, limit), self.declared, 0
        known = declared or 0
        while known <= room:
            require_light(known <= light_bytes)
            if self._is_whole:
                if declared is not None and size != declared:
                    raise cut_short()
                self._parts = [whole := b"".join(self._parts)]
                return whole
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            self._parts.append(part := message.get("body", b""))
            self._is_whole = not message.get("more_body")
            size += len(part)
            known = size if size > known else known
        raise too_large(limit, limits)

    def replay(self) -> Receive:
        """The stream from its start: first what `read` took, then the rest."""
        unread = [b"".join(self._parts)] if self._parts else []

        async def receive() -> Message:
            if not unread:
                return await self._receive()
            return {"type": "http.request", "body": unread.pop(), "more_body": not self._is_whole}

        return receive

    def stream(self, limit: str, limits: Limits) -> Receive:
        """For a file, which is not kept and cannot be replayed. It raises at a byte too many."""
        room: int = getattr(limits, limit)
        if (self.declared or 0) > room:
            raise too_large(limit, limits)

        async def receive() -> Message:
            nonlocal room
            message = await self._receive()
            room -= len(message.get("body", b""))
            if room < 0:
                raise too_large(limit, limits)
            return message

        return receive


def too_large(limit: str, limits: Limits) -> Problem:
    detail = (
        f"The request is larger than {getattr(limits, limit):,} bytes. "
        f"Send less at a time, or raise WHYTREE_LIMITS__{limit.upper()}."
    )
    return Problem(413, "too_large", detail, limit=limit)


def cut_short() -> Problem:
    return Problem(400, "body_cut_short", "The body did not arrive whole, so nothing was done.")


def parse_json(body: bytes, limits: Limits) -> Any:
    """Standard JSON only: no NaN, no number beyond a float, no lone surrogate, no deep nesting."""
    brackets = body.count(b"{") + body.count(b"[")
    if len(body) > LIGHT_VALUES:
        require_light(brackets + body.count(b",") <= LIGHT_VALUES)
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise Problem(422, "invalid_json", f"The body is not valid JSON: {error}.") from None
    # Counting brackets is nearly free, and clears every ordinary request for one decision.
    if brackets > limits.nesting:
        _check_nesting(document, brackets, limits.nesting)
    return document


def _check_nesting(document: Any, brackets: int, deepest: int) -> None:
    """Goes down while enough brackets are left to nest too deep, so not into a batch's rows."""
    level = [document] if isinstance(document, dict | list) else []
    for depth in range(1, deepest + 1):
        brackets -= len(level)
        if depth + brackets <= deepest:
            return
        level = [
            inner
            for outer in level
            for inner in (outer.values() if type(outer) is dict else outer)
            if type(inner) is dict or type(inner) is list
        ]
    if level:
        detail = f"The body nests arrays and objects more than {deepest} deep. Flatten it."
        raise Problem(422, "too_deep", detail, limit="nesting")
