"""The rules that an untouched log keeps, applied to one record after another."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from operator import itemgetter
from typing import Any

import orjson

from whytree.service.log import chain
from whytree.service.log.integrity import MALFORMED, Fault
from whytree.service.log.kinds import EventKind
from whytree.service.schemas.audit import Receipt
from whytree.service.signing.checkpoint import Checkpoint

Stored = Mapping[Any, Any]

_header = lru_cache(maxsize=16, typed=True)(chain.Header)  # most decisions share theirs
_header_columns = itemgetter(*chain.HEADER_COLUMNS)
_search_columns = itemgetter(*chain.SEARCH_COLUMNS)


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
        self._receipts: defaultdict[int, set[str]] = defaultdict(set)
        for receipt in receipts:
            self._receipts[receipt.seq].add(receipt.hash)
        self._signed = sorted(checkpoints, key=lambda each: -each.head.seq)  # the next is last
        self._signed_seq = 0
        self.acknowledgements: list[int] = []
        # The blank records seen so far, by the later event that each says erased it.
        self._blanks: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))

    def see(self, record: Stored) -> None:
        self._check_receipts()
        seq = self.seq + 1
        if record["seq"] != seq:
            raise Fault(seq, f"Record {seq} is missing or out of place.")
        try:
            self._check_link(seq, record)
            self._check_time(seq, record)
            self._check_personal_part(seq, record)
            if record["kind"] == EventKind.ERASURE or seq in self._blanks:
                self._check_erasure(seq, record)
        except MALFORMED:
            raise Fault(seq, f"Record {seq} is malformed.") from None
        if record["kind"] == EventKind.ALARM_ACKNOWLEDGED:
            self.acknowledgements.append(seq)
        self.seq, self.hash, self.at = seq, record["hash"], record["at"]

    def finish(self) -> None:
        self._check_receipts()
        if self._blanks:
            raise _blanked(min(seqs[0] for seqs in self._blanks.values()))
        if self._receipts:
            reason = f"The log ends at {self.seq}, but once reached {max(self._receipts)}."
            raise Fault(self.seq + 1, reason)
        if self._signed:
            last = self._signed[0]
            reason = (
                f"The log ends at {self.seq}, but was signed up to {last.head.seq} at {last.time}. "
                "It was cut, or an older copy was put in its place."
            )
            raise Fault(self.seq + 1, reason)

    def _check_receipts(self) -> None:
        while self._signed and self._signed[-1].head.seq == self.seq:
            if (checkpoint := self._signed.pop()).head.hash != self.hash:
                reason = (
                    f"Record {self.seq} is not the one that was signed at {checkpoint.time}. The "
                    f"log was rewritten, cut or replaced after record {self._signed_seq}."
                )
                raise Fault(self.seq, reason)
            self._signed_seq = self.seq
        if self.seq in self._receipts and self._receipts.pop(self.seq) != {self.hash}:
            reason = (
                f"Record {self.seq} differs from its receipt: it or an earlier one was changed."
            )
            raise Fault(self.seq, reason)

    def _check_link(self, seq: int, record: Stored) -> None:
        header = _header(*_header_columns(record))
        if chain.link(self.hash, seq, record["at"], header, record["commitment"]) != record["hash"]:
            raise Fault(seq, f"Record {seq} does not match its hash.")

    def _check_time(self, seq: int, record: Stored) -> None:
        if record["at"] < self.at and record["kind"] != EventKind.CLOCK_CORRECTED:
            raise Fault(seq, f"Record {seq} is earlier than the one before, with no correction.")

    def _check_personal_part(self, seq: int, record: Stored) -> None:
        commitment, salt, content = record["commitment"], record["salt"], record["content"]
        erased_by = record["erased_by"]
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

    def _check_erasure(self, seq: int, record: Stored) -> None:
        is_erasure = record["kind"] == EventKind.ERASURE
        ids = orjson.loads(record["details"])["ids"] if is_erasure else []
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
        content = orjson.loads(record["content"] or "{}")
        expected = chain.search_columns_of(content)
    except MALFORMED:
        expected = None
    if _search_columns(record) != expected:
        seq = record["seq"]
        raise Fault(seq, f"The search columns of record {seq} do not match its content.")


def _blanked(seq: int) -> Fault:
    return Fault(seq, f"Record {seq} was blanked, and no erasure event accounts for it.")
