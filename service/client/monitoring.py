"""Outcomes, monitoring and challenges."""

from collections.abc import Iterator
from typing import Any
from uuid import uuid4

from whytree.service.client.connection import Connection, OnProgress, Ref, given, route
from whytree.service.client.registry import LIVE
from whytree.service.client.serialization import json_value, upload_of
from whytree.service.schemas.decisions import RecordedOutcome
from whytree.service.schemas.jobs import Job
from whytree.service.schemas.monitoring import (
    Challenge,
    ChangedDecision,
    Monitoring,
    OutcomeSummary,
)


class MonitoringCalls(Connection):
    def record_outcome(self, decision_id: str, value: Any) -> RecordedOutcome:
        """What really happened. A later value corrects an earlier one."""
        path = route("decisions", decision_id, "outcome")
        return self._call(RecordedOutcome, "POST", path, {"value": json_value(value)})

    def record_outcomes(self, model: str, table: Any, **options: Any) -> OutcomeSummary:
        """From a table with `decision_id` or `reference`, and `value`. It is read as an upload."""
        with upload_of(table) as upload:
            how = {"content": upload, "params": options, "patient": True}
            path = route("models", model, "outcomes", "file")
            return self._call(OutcomeSummary, "POST", path, **how)

    def monitoring(self, model: str, version: Ref = LIVE, **window: Any) -> Monitoring:
        """Traffic, drift and quality. The window is `since` and `until`."""
        path, params = route("models", model, "monitoring"), {"version": version, **window}
        return self._call(Monitoring, "GET", path, params=params)

    def challenge(
        self,
        model: str,
        challenger: Ref = "challenger",
        *,
        on_progress: OnProgress | None = None,
        **fields: Any,
    ) -> Challenge:
        """Have another version answer the recorded rows, and wait for the comparison."""
        job = self.start_challenge(model, challenger, **fields)
        return Challenge.model_validate(self.wait(job, on_progress=on_progress).result)

    def start_challenge(self, model: str, challenger: Ref = "challenger", **fields: Any) -> Job:
        path, request = route("models", model, "challenges"), given(challenger=challenger, **fields)
        return self._call(Job, "POST", path, request, idempotency_key=uuid4().hex)

    def challenge_changes(self, job: Job) -> Iterator[ChangedDecision]:
        """The decisions that a finished challenge would have changed."""
        return self._pages(
            ChangedDecision, route("models", job.model, "challenges", job.id, "changes")
        )
