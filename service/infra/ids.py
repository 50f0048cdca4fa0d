"""Ids that cannot be guessed, and that sort in the order in which they were made."""

import secrets
import time
from uuid import UUID


def new_id() -> str:
    """A version 7 UUID (RFC 9562), with the time to a fraction of a millisecond."""
    milliseconds, nanoseconds = divmod(time.time_ns(), 1_000_000)
    high = milliseconds << 16 | 0x7000 | nanoseconds * 4096 // 1_000_000
    return str(UUID(int=high << 64 | 0b10 << 62 | secrets.randbits(62)))
