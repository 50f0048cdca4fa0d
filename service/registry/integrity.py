"""What the log holds of a version's description."""

from whytree.service.registry import store

DESCRIPTION = ("recipe", "summary", "metrics")


def description_digest(*documents: bytes) -> str:
    """The log holds only this of a version's recipe, summary and metrics, which may quote data."""
    return store.digest_of(b"\n".join(documents))
