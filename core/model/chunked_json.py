"""JSON whose long arrays of numbers are read and written in chunks.

As Python lists, numbers take four times their memory in numpy, and one call that parses or prints
them all holds the GIL until it is done. A chunk takes about a millisecond.
"""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

import orjson

from whytree.core.arrays import Array

_CHUNK_BYTES = 32 << 10
_CHUNK_NUMBERS = 4096
_SPACE = re.compile(rb"[ \t\n\r]*+")
_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_SCALAR = re.compile(_STRING + rb"|[-+.\w]++")
_FLAT = rb'[^"\[\]{}]++|' + _STRING
_SHALLOW = rb"%b|[\[{](?:%b|[\[{](?:%b)*+[\]}])*+[\]}]" % (_FLAT, _FLAT, _FLAT)
_NEXT_BRACKET = re.compile(rb"(?:%b)*+([\[\]{}])" % _SHALLOW)  # beyond what nests two deep at most
_END_OF_ROWS = re.compile(rb"\][ \t\n\r]*+\]")
_END_OF_ITEMS = re.compile(rb"\]")


class MalformedError(ValueError):
    """Text that is not JSON."""


class Members(dict[str, Any]):
    """An object that is written member by member. Its values may be `Chunks`, or more of these."""


class Chunks:
    """An array that makes a list of some of its items at a time."""

    def __init__(self, spans: Iterable[slice], read: Callable[[slice], list[Any]]) -> None:
        self._spans, self._read = list(spans), read

    @classmethod
    def of(cls, array: Array, as_list: Callable[[Array], list[Any]]) -> "Chunks":
        rows = max(_CHUNK_NUMBERS // max(array[:1].size, 1), 1)
        spans = (slice(start, start + rows) for start in range(0, len(array), rows))
        return cls(spans, lambda span: as_list(array[span]))

    def __iter__(self) -> Iterator[list[Any]]:
        for at, span in enumerate(self._spans):
            if at:
                time.sleep(0)  # hands the GIL to any thread that waits for it
            yield self._read(span)


def written(value: Any, dumps: Callable[[Any], bytes], sort_keys: bool = False) -> Iterator[bytes]:
    """In parts, the compact JSON that `dumps` would give for the whole."""
    if isinstance(value, Chunks):
        yield b"["
        for at, chunk in enumerate(value):
            yield b"," * bool(at) + dumps(chunk)[1:-1]
        yield b"]"
    elif isinstance(value, Members):
        yield b"{"
        for at, key in enumerate(sorted(value) if sort_keys else value):
            yield b"," * bool(at) + dumps(key) + b":"
            yield from written(value[key], dumps, sort_keys)
        yield b"}"
    elif isinstance(value, list) and any(isinstance(item, Members) for item in value):
        yield b"["
        for at, item in enumerate(value):
            yield b"," * bool(at)
            yield from written(item, dumps, sort_keys)
        yield b"]"
    else:
        yield dumps(value)


class Scanner:
    """Steps through a document's outer structure, and leaves the parsing of values to orjson."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def sees(self, mark: bytes) -> bool:
        """Whether this comes next. Empty bytes stand for the end."""
        if space := _SPACE.match(self._data, self._at):
            self._at = space.end()
        return self._data[self._at : self._at + 1] == mark

    def expect(self, mark: bytes) -> None:
        if not self.sees(mark):
            raise self._fault(repr(mark.decode()) if mark else "the end")
        self._at += len(mark)

    def items(self, opening: bytes = b"[", closing: bytes = b"]") -> Iterator[None]:
        """Stop before each item of an array, for the caller to read it."""
        self.expect(opening)
        if not self.sees(closing):
            yield
            while self.sees(b","):
                self._at += 1
                yield
        self.expect(closing)

    def keys(self) -> Iterator[str]:
        """Stop before each value of an object, for the caller to read it."""
        for _ in self.items(b"{", b"}"):
            if not self.sees(b'"'):
                raise self._fault("a key")
            key = self.value()
            self.expect(b":")
            yield key

    def value(self) -> Any:
        is_nested, start = self.sees(b"[") or self.sees(b"{"), self._at
        if is_nested:
            self._skip_nested()
        elif scalar := _SCALAR.match(self._data, start):
            self._at = scalar.end()
        else:
            raise self._fault("a value")
        return _parsed(self._data[start : self._at], start)

    def chunks(self) -> Chunks:
        """An array of scalars, or of rows of them. Each chunk is checked when it is parsed."""
        self.expect(b"[")
        data, spans, has_rows = self._data, [], self.sees(b"[")
        ending, size = _END_OF_ROWS if has_rows else _END_OF_ITEMS, _CHUNK_BYTES
        while not (last := ending.search(data, self._at, self._at + size)):
            stop = self._at + size
            if stop >= len(data):
                raise self._fault("an array that ends")
            stop = data.rfind(b"[", self._at, stop) if has_rows else stop
            if (comma := data.rfind(b",", self._at, max(stop, 0))) < 0:
                size *= 2
            else:
                spans.append(slice(self._at, comma))
                self._at, size = comma + 1, _CHUNK_BYTES
        if spans or not self.sees(b"]"):
            spans.append(slice(self._at, last.end() - 1))
        self._at = last.end()

        def read(span: slice) -> list[Any]:
            if items := _parsed(b"[%b]" % data[span], span.start - 1):
                return cast(list[Any], items)
            raise MalformedError(f"expected a value at byte {span.start:,}")

        return Chunks(spans, read)

    def _skip_nested(self) -> None:
        depth, at = 1, self._at + 1
        while depth:
            if not (found := _NEXT_BRACKET.match(self._data, at)):
                raise self._fault("a value that ends")
            depth, at = depth + (1 if found[1] in b"[{" else -1), found.end()
        self._at = at

    def _fault(self, expected: str) -> MalformedError:
        return MalformedError(f"expected {expected} at byte {self._at:,}")


def _parsed(text: bytes, start: int) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise MalformedError(f"{error.msg} near byte {start + error.pos:,}") from None
