"""Making decisions, and looking back at them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from uuid import uuid4

from whytree.core.errors import ParameterError
from whytree.service.client.connection import Connection, Ref, given, route
from whytree.service.client.errors import ApiError
from whytree.service.client.tables import Row, json_reference, json_row, json_rows
from whytree.service.schemas.decisions import (
    BatchAnswer,
    Decision,
    ExplainedAnswer,
    Override,
    RecordedDecision,
    RefusedRow,
    Replay,
)

BATCH_ROWS = 1000
TOO_LARGE = 413

Result = Decision | RefusedRow


class DecisionCalls(Connection):
    def predict(
        self,
        model: str,
        row: Any,
        reference: str | int | None = None,
        version: Ref | None = None,
        idempotency_key: str | None = None,
    ) -> Decision:
        """Decide one row. It is recorded once, however often it has to be sent."""
        request = given(row=json_row(row), reference=json_reference(reference), version=version)
        path, key = route("models", model, "predict"), idempotency_key or uuid4().hex
        return self._call(Decision, "POST", path, request, idempotency_key=key)

    def predict_batch(
        self,
        model: str,
        table: Any,
        references: Iterable[Any] | None = None,
        version: Ref | None = None,
        idempotency_key: str | None = None,
    ) -> list[Result]:
        """Decide a data frame or a list of rows, of any length. The results are in order.

        Each request takes up to 1,000 rows. If a call fails midway, repeat it with the same
        `idempotency_key`: the rows that were decided come back from the log.
        """
        if isinstance(references, str):
            message = "Give one reference for each row, such as a column, and not a column's name."
            raise ParameterError(message, "invalid_parameter", "references")
        rows, key = json_rows(table), idempotency_key or uuid4().hex
        names = [None] * len(rows) if references is None else list(map(json_reference, references))
        if len(names) != len(rows):
            message = f"There are {len(names)} references for {len(rows)} rows."
            raise ParameterError(message, "invalid_parameter", "references")
        path = route("models", model, "predict", "batch")
        results = []
        for start in range(0, len(rows), BATCH_ROWS):
            span = slice(start, start + BATCH_ROWS)
            results += self._decide(path, rows[span], names[span], version, f"{key}:{start}")
        return results

    def explain(
        self, model: str, row: Any, version: Ref | None = None, **options: Any
    ) -> ExplainedAnswer:
        """What a row would get, and what would change that. It is not recorded."""
        request = given(row=json_row(row), version=version, **options)
        path = route("models", model, "explain")
        return self._call(ExplainedAnswer, "POST", path, request, repeatable=True)

    def decisions(self, **filters: Any) -> Iterator[RecordedDecision]:
        """Those that match every filter, such as `model`, `reference` or `since`, newest first."""
        return self._pages(RecordedDecision, route("decisions"), filters)

    def decision(self, decision_id: str) -> RecordedDecision:
        return self._call(RecordedDecision, "GET", route("decisions", decision_id))

    def explain_decision(self, decision_id: str) -> ExplainedAnswer:
        return self._call(ExplainedAnswer, "GET", route("decisions", decision_id, "explain"))

    def export_decisions(self, format: str = "jsonl", **filters: Any) -> Iterator[bytes]:
        """The pieces of a jsonl or csv file."""
        return self._stream(route("decisions", "export"), {"format": format, **filters})

    def replay(self, decision_id: str, version: Ref | None = None) -> Replay:
        path = route("decisions", decision_id, "replay")
        return self._call(Replay, "POST", path, given(version=version), repeatable=True)

    def override(self, decision_id: str, decision: str, reason: str) -> Override:
        request = {"decision": decision, "reason": reason}
        return self._call(Override, "POST", route("decisions", decision_id, "override"), request)

    def _decide(
        self, path: str, rows: Sequence[Row], references: list[Any], version: Ref | None, key: str
    ) -> list[Result]:
        """A batch that is above the server's limits goes in halves."""
        request = given(rows=rows, references=references, version=version)
        try:
            return self._call(BatchAnswer, "POST", path, request, idempotency_key=key).results
        except ApiError as error:
            if error.status != TOO_LARGE or len(rows) == 1:
                raise
        half = len(rows) // 2
        first = self._decide(path, rows[:half], references[:half], version, f"{key}a")
        return first + self._decide(path, rows[half:], references[half:], version, f"{key}b")
