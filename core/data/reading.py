"""How one input was written in its training file, so that the same text means the same later."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    missing: tuple[str, ...] = ()
    """Words and codes that stand for no value."""
