"""What a checkpoint says. This is a stored format: docs/proof.md specifies it."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from whytree.service.infra.columns import now
from whytree.service.log import chain
from whytree.service.log.integrity import Position
from whytree.service.signing import notes
from whytree.service.signing.notes import BadNote, PublicKey, SigningKey

_POSITION = r"(\d{1,15}):([0-9a-f]{64})"
_TEXT = re.compile(
    rf"whytree checkpoint\nlog ([0-9a-f]{{64}})\nhead {_POSITION}\ncontinues {_POSITION}\n"
    r"epoch (\d{1,9}) (\d{1,15})\ntime (\S+)\n",
    re.ASCII,
)


class Epoch(NamedTuple):
    """Each acknowledgement begins one, and its checkpoints supersede those of earlier epochs.

    The number is signed, so nobody can excuse a gap by writing to the database.
    """

    number: int = 0
    seq: int = 0  # of the acknowledgement


class Checkpoint(NamedTuple):
    log: str
    """The hash of the log's first record."""
    head: Position
    continues: Position
    """The signer followed every link from here to `head`."""
    epoch: Epoch
    time: str
    note: str

    @classmethod
    def sign(
        cls, key: SigningKey, log: str, head: Position, continues: Position, epoch: Epoch
    ) -> Self:
        time = chain.timestamp(now())
        text = (
            f"whytree checkpoint\nlog {log}\nhead {head}\ncontinues {continues}\n"
            f"epoch {epoch.number} {epoch.seq}\ntime {time}\n"
        )
        return cls(log, head, continues, epoch, time, key.sign(text))

    @classmethod
    def verified(cls, note: str, trusted: Iterable[PublicKey]) -> Self:
        notes.verified_text(note, trusted)
        return cls.unverified(note)

    @classmethod
    def unverified(cls, note: str) -> Self:
        """For a note from a place that is trusted itself, such as the data folder."""
        if not (found := _TEXT.fullmatch(notes.unverified_text(note))):
            raise BadNote("it is not a checkpoint")
        log, seq, head, earlier_seq, earlier, epoch, acknowledged, time = found.groups()
        positions = Position(int(seq), head), Position(int(earlier_seq), earlier)
        return cls(log, *positions, Epoch(int(epoch), int(acknowledged)), time, note)

    def is_by(self, keys: Iterable[PublicKey]) -> bool:
        try:
            return bool(notes.verified_text(self.note, keys))
        except BadNote:
            return False

    @property
    def rank(self) -> tuple[int, int]:
        return self.epoch.number, self.head.seq


def in_force(checkpoints: Iterable[Checkpoint | None]) -> list[Checkpoint]:
    """Those that no acknowledgement has superseded, in the order of the log."""
    ordered = sorted(filter(None, checkpoints), key=lambda each: each.rank)
    return [each for each in ordered if each.epoch.number == ordered[-1].epoch.number]
