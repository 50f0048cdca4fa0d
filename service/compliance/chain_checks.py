"""The rules that an untouched log keeps, applied to one record after another."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import orjson

from whytree.service.compliance.receipt_checks import ReceiptCheck
from whytree.service.log import chain, excerpts
from whytree.service.log.export import Stored
from whytree.service.log.integrity import MALFORMED, Fault
from whytree.service.log.kinds import EventKind
from whytree.service.schemas.audit import Receipt
from whytree.service.signing.checkpoint import Checkpoint

_header = lru_cache(maxsize=16, typed=True)(chain.Header)  # most decisions share theirs
_HEADER, _SEARCH = slice(3, 10), slice(12, 16)  # of a `Stored`


class ChainCheck:
    """`see` each record in order, then `finish`. Both raise a `Fault` at the first thing amiss.

    Erasures up to `settled_seq` were over before reading began, so what they name must be blank.
    """

    def __init__(
        self,
        receipts: Iterable[Receipt],
        settled_seq: int = 0,
        checkpoints: Iterable[Checkpoint] = (),
    ) -> None:
        self.seq = 0
        self.hash = chain.START_HASH
        self.at = ""
        self._settled_seq = settled_seq
        self.receipts = ReceiptCheck(receipts)
        self._signed = sorted(checkpoints, key=lambda each: -each.head.seq)  # the next is last
        self._signed_seq = 0
        self.acknowledgements: list[int] = []
        # The blank records seen so far, by the later event that each says erased it.
        self._blanks: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))

    def see(self, record: Stored) -> None:
        seq, receipts = self.seq + 1, self.receipts
        its_seq, at, its_hash, kind = record[:4]
        commitment, salt, _, _, _, _, erased_by, content = record[10:]
        if its_seq != seq:
            raise Fault(seq, f"Record {seq} is missing or out of place.")
        try:
            if chain.link(self.hash, seq, at, _header(*record[_HEADER]), commitment) != its_hash:
                raise Fault(seq, f"Record {seq} does not match its hash.")
            if at < self.at and kind != EventKind.CLOCK_CORRECTED:
                reason = f"Record {seq} is earlier than the one before, with no correction."
                raise Fault(seq, reason)
            self._check_personal_part(seq, commitment, salt, content, erased_by)
            if kind != chain.DECISION or seq in self._blanks:
                self._see_event(seq, kind, details=record[_HEADER][-1])
        except MALFORMED:
            raise Fault(seq, f"Record {seq} is malformed.") from None
        self.seq, self.hash, self.at = seq, its_hash, at
        if seq in receipts.seqs or its_hash in receipts.hashes:
            receipts.seen[seq] = its_hash
        while self._signed and self._signed[-1].head.seq == seq:
            self._check_checkpoint(self._signed.pop())

    def finish(self) -> None:
        if self._blanks:
            raise _blanked(min(seqs[0] for seqs in self._blanks.values()))
        for fault in self.receipts.faults(self.seq):
            raise fault
        if self._signed:
            last = self._signed[0]
            reason = (
                f"The log ends at {self.seq}, but was signed up to {last.head.seq} at {last.time}. "
                "It was cut, or an older copy was put in its place."
            )
            raise Fault(self.seq + 1, reason)

    def _check_checkpoint(self, checkpoint: Checkpoint) -> None:
        if checkpoint.head.hash != self.hash:
            reason = (
                f"Record {self.seq} is not the one that was signed at {checkpoint.time}. The "
                f"log was rewritten, cut or replaced after record {self._signed_seq}."
            )
            raise Fault(self.seq, reason)
        self._signed_seq = self.seq

    def _check_personal_part(
        self,
        seq: int,
        commitment: str | None,
        salt: str | None,
        content: bytes | None,
        erased_by: int | None,
    ) -> None:
        if salt is None and content is None:
            if commitment is None and erased_by is None:
                return
            if not commitment or erased_by is None or erased_by <= seq:
                raise _blanked(seq)
            self._blanks[erased_by].append(seq)
        elif salt is None or content is None:
            raise _blanked(seq)
        elif len(salt) != 2 * chain.SALT_BYTES or chain.commit_to(salt, content) != commitment:
            raise Fault(seq, f"The content of record {seq} does not match its commitment.")
        elif erased_by is not None:
            raise Fault(seq, f"Record {seq} is marked as erased, but has its content.")

    def _see_event(self, seq: int, kind: str, details: str) -> None:
        """It must name just those blank records that name it as their erasure."""
        if kind == EventKind.ALARM_ACKNOWLEDGED:
            self.acknowledgements.append(seq)
        ids = orjson.loads(details)["ids"] if kind == EventKind.ERASURE else []
        named = {chain.seq_in(identifier) or 0 for identifier in ids}
        blank = set(self._blanks.pop(seq, ()))
        if blank - named:
            raise _blanked(min(blank - named))
        if named - blank and seq <= self._settled_seq:
            first = min(named - blank)
            raise Fault(first, f"Record {first} does not show its erasure by record {seq}.")


def check_search_columns(record: Stored) -> None:
    """For a record that `ChainCheck` has passed: a search must find it by what it holds."""
    try:
        expected = chain.search_columns_of(excerpts.searched(record[-1] or b"{}"))
    except MALFORMED:
        expected = None
    if record[_SEARCH] != expected:
        seq = record[0]
        raise Fault(seq, f"The search columns of record {seq} do not match its content.")


def _blanked(seq: int) -> Fault:
    return Fault(seq, f"Record {seq} was blanked, and no erasure event accounts for it.")
