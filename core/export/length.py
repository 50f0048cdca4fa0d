"""A limit for the exports that repeat conditions, and so can be far larger than their tree."""

from collections.abc import Iterable

from whytree.core.errors import ParameterError

MOST_CHARACTERS = 64_000_000


def within_limit(lines: Iterable[str], format: str) -> list[str]:
    """The lines, unless they are too long in all. They are taken only until that shows."""
    taken, length = [], 0
    for line in lines:
        taken.append(line)
        length += len(line)
        if length > MOST_CHARACTERS:
            message = (
                f"As {format}, this tree passes the limit of {MOST_CHARACTERS:,} characters. "
                "Prune it, or export as text, json or python."
            )
            raise ParameterError(message, "not_exportable", "format")
    return taken
