"""Keeps what is derived from the log in step with it. All of this runs under the log's lock."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, update

from whytree.service.monitoring.tables import challenge_changes, tallies

BLOCK = 8192
"""Records of the log to a tally. Stored tallies depend on it."""


def blocks_of(seqs: Collection[int]) -> list[int]:
    return sorted({seq // BLOCK for seq in seqs})


def note_sequels(conn: Connection, model: str, seqs: Collection[int]) -> None:
    """These decisions have a new outcome or override."""
    theirs = tallies.c.block.in_(blocks_of(seqs)), tallies.c.model == model
    conn.execute(update(tallies).where(*theirs, ~tallies.c.is_behind).values(is_behind=True))


def forget(conn: Connection, seqs: Collection[int]) -> None:
    """These records are being erased."""
    conn.execute(delete(tallies).where(tallies.c.block.in_(blocks_of(seqs))))
    conn.execute(delete(challenge_changes).where(challenge_changes.c.seq.in_(seqs)))
