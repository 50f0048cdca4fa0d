"""Checks that each decision was made by the version, and for a key, that the log allowed then.

This finds an edit of a table that was undone before anyone looked.
"""

from typing import Any

import orjson

from whytree.service.auth.caller import Caller
from whytree.service.auth.tables import api_keys
from whytree.service.compliance.projections import Event
from whytree.service.compliance.state import State
from whytree.service.log.integrity import MALFORMED, Fault
from whytree.service.log.kinds import EventKind
from whytree.service.registry.store import LIVE
from whytree.service.registry.tables import aliases, models


class DecisionCheck:
    """Such a decision stays on the log. It is let go once its failure has been acknowledged."""

    def __init__(self, state: State, acknowledged_seq: int) -> None:
        self._state = state
        self._acknowledged_seq = acknowledged_seq
        self._rollouts: dict[str | None, tuple[int, int | None]] = {}
        self._allowed: set[tuple[Any, ...]] = set()
        self._first: tuple[int, str] | None = None
        self._count = 0

    def see_event(self, event: Event) -> None:
        if not event.kind.startswith(("job.", "dataset.")):
            self._allowed.clear()
        if event.kind == EventKind.ROLLOUT_SET:
            self._rollouts[event.model] = event.seq, event.version
        elif event.kind == EventKind.ROLLOUT_ENDED:
            self._rollouts.pop(event.model, None)
        elif event.kind == EventKind.VERIFICATION_FAILED and self._first:
            is_about_them = self._first[0] == event.details.get("first_bad_seq")
            if is_about_them and event.seq < self._acknowledged_seq:
                self._first, self._count = None, 0

    def see_decision(self, seq: int, actor: str, model: str, version: int, details: str) -> None:
        alike = actor, model, version, details
        if alike in self._allowed:
            return
        try:
            objection = self._objection(*alike)
        except MALFORMED:
            objection = "does not say which version was asked for"
        if objection is None:
            self._allowed.add(alike)
        else:
            self._first = self._first or (seq, objection)
            self._count += 1

    def faults(self) -> list[Fault]:
        if self._first is None:
            return []
        seq, objection = self._first
        others = (
            f" In all, {self._count:,} decisions contradict the log." if self._count > 1 else ""
        )
        return [Fault(seq, f"The decision in record {seq} {objection}.{others}")]

    def _objection(self, actor: str, model: str, version: int, details_text: str) -> str | None:
        details = orjson.loads(details_text)
        asked = details["asked"]
        if asked == LIVE and details.get("rollout") is not None:
            if self._rollouts.get(model) != (details["rollout"], version):
                return f"was made by version {version} in a rollout that was not in force"
        elif (due := self._version_of(model, asked)) != version:
            then = "unset" if due is None else f"version {due}"
            return f"was made by version {version}, when by the log {asked!r} was {then}"
        if self._state.of(models).get((model,), {}).get("suspended"):
            return "was made while its model was suspended"
        if not any(each.has("predict") and each.may_use(model) for each in self._keys(actor)):
            return f"was made for {actor!r}, when by the log no such key could ask for it"
        return None

    def _version_of(self, model: str, asked: str) -> int | None:
        if asked.isascii() and asked.isdigit():
            return int(asked)
        return self._state.of(aliases).get((model, asked), {}).get("version")

    def _keys(self, name: str) -> list[Caller]:
        """Expiry is left out: it goes by the server's clock, which the log's time may lead."""
        return [
            Caller(name, frozenset(key["scopes"]), key["models"] and frozenset(key["models"]))
            for key in self._state.of(api_keys).values()
            if key.get("name") == name and key["revoked_at"] is None
        ]
