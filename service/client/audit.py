"""The log, erasure and keys."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from whytree.service.client.connection import Connection, OnProgress, given, route
from whytree.service.schemas.audit import (
    AlarmState,
    Clock,
    Erasure,
    Event,
    Hold,
    Receipt,
    Retention,
    SignedCheckpoint,
    Verification,
)
from whytree.service.schemas.jobs import Job
from whytree.service.schemas.keys import IssuedKey, Key, Scope


class AuditCalls(Connection):
    def audit_head(self) -> Receipt:
        return self._call(Receipt, "GET", route("audit", "head"))

    def events(self, **filters: Any) -> Iterator[Event]:
        """Who changed what, oldest first. The filters include `model`, `kind` and `since`."""
        return self._pages(Event, route("audit", "events"), filters)

    def export_log(self) -> Iterator[bytes]:
        """The chunks of the whole log as JSON Lines."""
        return self._stream(route("audit", "export"))

    def verify(
        self, receipts: Iterable[Receipt] = (), on_progress: OnProgress | None = None
    ) -> Verification:
        """Have the server check its log, and that these receipts are on it."""
        request = {"receipts": list(receipts)}
        job = self._call(Job, "POST", route("audit", "verify"), request, repeatable=True)
        return Verification.model_validate(self.wait(job, on_progress=on_progress).result)

    def checkpoint(self) -> SignedCheckpoint:
        """The head as it is now, signed. Keep its `note` apart from the database."""
        return self._call(SignedCheckpoint, "GET", route("audit", "checkpoint"))

    def alarm(self) -> AlarmState:
        return self._call(AlarmState, "GET", route("audit", "alarm"))

    def acknowledge(self, reason: str, expected: int | None = None) -> SignedCheckpoint:
        """Accept the log as it is now. `expected` is the seq of the latest failure that you saw."""
        request = given(reason=reason, expected=expected)
        return self._call(SignedCheckpoint, "POST", route("audit", "acknowledgements"), request)

    def evidence(self, decision_id: str) -> bytes:
        """The file that `whytree audit verify --evidence` checks."""
        return b"".join(self._stream(route("decisions", decision_id, "evidence")))

    def audit_clock(self) -> Clock:
        return self._call(Clock, "GET", route("audit", "clock"))

    def correct_clock(self, log_time: datetime | str, reason: str) -> Clock:
        """Take the log's time back from `log_time`, which `audit_clock` gave, to the present."""
        request = {"log_time": log_time, "reason": reason}
        return self._call(Clock, "POST", route("audit", "clock"), request)

    def erase(self, **target: str) -> Erasure:
        """Destroy what is personal under a `reference` or a `decision_id`. It cannot be undone."""
        return self._call(Erasure, "POST", route("erasures"), target)

    def holds(self) -> Iterator[Hold]:
        return self._pages(Hold, route("holds"))

    def place_hold(self, reason: str, **target: str) -> Hold:
        """Keep a `reference`, a `decision_id` or a `model` from erasure."""
        return self._call(Hold, "POST", route("holds"), {"reason": reason, **target})

    def release_hold(self, hold_id: str) -> None:
        self.request("DELETE", route("holds", hold_id))

    def set_retention(self, model: str, days: int | None) -> Retention:
        return self._call(Retention, "PUT", route("models", model, "retention"), {"days": days})

    def keys(self) -> Iterator[Key]:
        return self._pages(Key, route("keys"))

    def create_key(
        self,
        name: str,
        scopes: Sequence[Scope | str],
        models: Sequence[str] | None = None,
        expires_at: datetime | str | None = None,
    ) -> IssuedKey:
        request = given(name=name, scopes=scopes, models=models, expires_at=expires_at)
        return self._call(IssuedKey, "POST", route("keys"), request)

    def revoke_key(self, key_id: str) -> Key:
        return self._call(Key, "DELETE", route("keys", key_id), repeatable=True)
