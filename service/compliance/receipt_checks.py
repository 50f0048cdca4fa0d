"""Holds a log to the receipts that a caller has kept, and tells a slip of the hand from a change.

A changed record gives a wholly different hash. So a receipt whose hash is nearly right, or is that
of another record, was mistyped: it says nothing against the log, and must not raise the alarm.
"""

from collections.abc import Iterable, Iterator

from whytree.service.log.integrity import START, Fault, Position
from whytree.service.schemas.audit import Receipt

MOST_MISTYPED_DIGITS = 8


class ReceiptCheck:
    def __init__(self, receipts: Iterable[Receipt]) -> None:
        self._given = sorted({Position(each.seq, each.hash) for each in receipts})
        self.seqs = {each.seq for each in self._given}
        self.hashes = {each.hash for each in self._given}
        self.seen = {START.seq: START.hash}
        """To be given the hash of each record that is among `seqs` or `hashes`."""

    def faults(self, last_seq: int) -> Iterator[Fault]:
        """In order, for a log that ends at `last_seq`."""
        for (seq, _), meant in self._unmatched():
            if meant is None and seq > last_seq:
                reason = f"The log ends at {last_seq}, but once reached {seq}."
                yield Fault(last_seq + 1, reason)
            elif meant is None:
                reason = f"Record {seq} differs from its receipt: it or an earlier one was changed."
                yield Fault(seq, reason)

    def slip(self) -> str | None:
        """The first receipt that was mistyped, in a sentence."""
        slips = (
            f"The receipt {given} is mistyped: the log has {meant}."
            for given, meant in self._unmatched()
            if meant
        )
        return next(slips, None)

    def _unmatched(self) -> Iterator[tuple[Position, Position | None]]:
        """Each receipt that is not on the log, with the record that was meant if it is a slip."""
        seqs = {record_hash: seq for seq, record_hash in self.seen.items() if seq}
        for given in self._given:
            if (actual := self.seen.get(given.seq)) == given.hash:
                continue
            if given.hash in seqs:
                yield given, Position(seqs[given.hash], given.hash)
            elif actual and sum(map(str.__ne__, actual, given.hash)) <= MOST_MISTYPED_DIGITS:
                yield given, Position(given.seq, actual)
            else:
                yield given, None
