"""How records are hashed and named. This is a stored format: docs/audit.md specifies it."""

import os
import re
import unicodedata
import zlib
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

DECISION = "decision"
REFUSAL = "refusal"

START_HASH = "0" * 64
SALT_BYTES = 16

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7([0-9a-f]{3})-8([0-9a-f]{3})-([0-9a-f]{6})[0-9a-f]{6}")
_BLANK_ENDS = re.compile(r"\A[\s\u200b\ufeff]+|[\s\u200b\ufeff]+\Z")

_unused_salts: list[str] = []
os.register_at_fork(after_in_child=_unused_salts.clear)


class Head(NamedTuple):
    """The last record, and a mark of the latest event that outdated a cached key or alias."""

    seq: int
    hash: str
    at: str
    changes: int


class Header:
    """The permanent part of a record. The decisions of one caller and version share one."""

    __slots__ = ("columns", "text")

    def __init__(
        self,
        kind: str,
        actor: str,
        model: str | None = None,
        version: int | None = None,
        subject: int | None = None,
        retry_key: str | None = None,
        details: str = "{}",
    ) -> None:
        self.columns = (kind, actor, model, version, subject, retry_key, details)
        self.text = "\0".join(["" if value is None else str(value) for value in self.columns])
        # Otherwise two different headers could have the same text.
        if "" in self.columns or self.text.count("\0") != len(self.columns) - 1:
            raise ValueError("A header field is empty or contains NUL.")


# Plain tuples, because one of each is made for every decision.
SearchColumns = tuple[str | None, str | None, int | None, int | None]
Personal = tuple[str | None, str | None, bytes | None, SearchColumns]  # commitment, salt, content
Entry = tuple[Header, Personal]
Sealed = tuple[Any, ...]  # the values of COLUMNS

HEADER_COLUMNS = ("kind", "actor", "model", "version", "subject", "retry_key", "details")
SEARCH_COLUMNS = ("reference_key", "decision", "leaf", "fallback")
COLUMNS = ("seq", "at", "hash", *HEADER_COLUMNS, "commitment", "salt", "content", *SEARCH_COLUMNS)

NOT_SEARCHABLE: SearchColumns = (None, None, None, None)
NOTHING_PERSONAL: Personal = (None, None, None, NOT_SEARCHABLE)


def commit_to(salt: str, content: bytes) -> str:
    return sha256(salt.encode() + content).hexdigest()


def link(previous: str, seq: int, at: str, header: Header, commitment: str | None) -> str:
    """The hash of the record that follows the hash `previous`."""
    text = f"{previous}\0{seq}\0{at}\0{header.text}\0{commitment or ''}"
    return sha256(text.encode()).hexdigest()


def personal_part(content: bytes, search: SearchColumns) -> Personal:
    salt = _new_salt()
    return commit_to(salt, content), salt, content, search


def _new_salt() -> str:
    """Drawn many at a time, which spares each decision a system call. Any thread may call it."""
    while True:
        try:
            return _unused_salts.pop()
        except IndexError:
            _unused_salts.extend(os.urandom(256 * SALT_BYTES).hex(" ", SALT_BYTES).split())


def search_columns(reference: str | None, answer: Mapping[str, Any] | None) -> SearchColumns:
    """What a record is found by, given the `reference` and `answer` of its content."""
    key = None if reference is None else reference_key(reference)
    if answer is None:
        return key, None, None, None
    decision, leaf = answer["decision"], answer["leaf"]
    return key, decision and decision_key(decision), leaf and leaf["node"], int(answer["fallback"])


def search_columns_of(content: Mapping[str, Any]) -> SearchColumns:
    """The same for a content of any kind. An override is found by the decision that it gives."""
    if "decision" in content:
        return None, decision_key(content["decision"]), None, None
    return search_columns(content.get("reference"), content.get("answer"))


def tidy_reference(reference: str) -> str:
    """References that look alike are one: blanks at the ends and forms of accents do not count."""
    if reference.isascii():
        return reference.strip()
    return _BLANK_ENDS.sub("", unicodedata.normalize("NFC", reference))


def reference_key(reference: str) -> str:
    """A digest, because an index may keep a stale copy of an entry after it is erased.

    References that differ only in their last two characters get neighbouring keys, so a run of
    serial numbers dirties a few pages of the index and not one page each.
    """
    text = tidy_reference(reference).encode()
    return f"{zlib.crc32(text[:-2]):08x}{sha256(text).hexdigest()[:32]}"


@lru_cache(maxsize=1024)
def decision_key(decision: str) -> str:
    """The decision itself, unless it is a class label that PostgreSQL could not index."""
    if len(decision) <= 200 and "\0" not in decision:
        return decision
    return sha256(decision.encode()).hexdigest()


def seal(head: Head, entries: Iterable[Entry], at: str | None = None) -> list[Sealed]:
    """The rows that put `entries` after `head`, now or `at`, but never earlier than the head."""
    seq, last_hash, at = head.seq, head.hash, max(head.at, at or time_now())
    rows = []
    for header, (commitment, salt, content, search) in entries:
        seq += 1
        last_hash = link(last_hash, seq, at, header, commitment)
        rows.append((seq, at, last_hash, *header.columns, commitment, salt, content, *search))
    return rows


def time_now() -> str:
    return timestamp(datetime.now(UTC))


def timestamp(moment: datetime) -> str:
    """Text of one width, so that it sorts as time does."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def record_id(seq: int, at: str, record_hash: str) -> str:
    """A version 7 UUID made of the millisecond, the seq and the start of the hash.

    With its seq inside, an id needs no index. With the hash, a mistyped id names nothing.
    """
    digits = f"{seq:012x}"
    return f"{_id_prefix(at)}{digits[:3]}-8{digits[3:6]}-{digits[6:]}{record_hash[:6]}"


def seq_in(identifier: str) -> int | None:
    found = _ID.fullmatch(identifier)
    return int("".join(found.groups()), 16) if found else None


@lru_cache(maxsize=16)
def _id_prefix(at: str) -> str:
    digits = f"{(datetime.fromisoformat(at) - _EPOCH) // timedelta(milliseconds=1):012x}"
    return f"{digits[:8]}-{digits[8:]}-7"
