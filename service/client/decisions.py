"""Making decisions, and looking back at them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from whytree.core.errors import invalid_parameter
from whytree.service.client.batching import BATCH_ROWS, Batch, BatchSender
from whytree.service.client.connection import Connection, Ref, given, key_or_new, route
from whytree.service.client.serialization import json_reference, json_row, json_rows
from whytree.service.schemas.decisions import (
    BatchAnswer,
    Decision,
    ExplainedAnswer,
    Override,
    RecordedDecision,
    RefusedRow,
    Replay,
)

Result = Decision | RefusedRow


class DecisionCalls(Connection):
    def predict(
        self,
        model: str,
        row: Any,
        reference: str | int | None = None,
        version: Ref | None = None,
        idempotency_key: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Decision:
        """Decide one row. It is recorded once, however often it has to be sent."""
        request = given(row=json_row(row), reference=json_reference(reference), version=version)
        request |= given(metadata=metadata and json_row(metadata))
        path, key = route("models", model, "predict"), key_or_new(idempotency_key)
        return self._call(Decision, "POST", path, request, idempotency_key=key)

    def predict_batch(
        self,
        model: str,
        table: Any,
        references: Iterable[Any] | None = None,
        version: Ref | None = None,
        idempotency_key: str | None = None,
        metadata: Any = None,
    ) -> list[Result]:
        """Decide a data frame or a list of rows, of any length. The results are in order.

        Each request takes up to 1,000 rows. If a call fails midway, repeat it with the same
        `idempotency_key`: the rows that were decided come back from the log. `metadata` is one
        mapping for all the rows, or a table with a row for each.
        """
        if isinstance(references, str):
            message = "Give one reference for each row, such as a column, and not a column's name."
            raise invalid_parameter(message, "references")
        rows, key = json_rows(table), key_or_new(idempotency_key)
        names = [None] * len(rows) if references is None else list(map(json_reference, references))
        if isinstance(metadata, Mapping):
            metadata = [json_row(metadata)] * len(rows)
        elif metadata is not None:
            metadata = json_rows(metadata)
        for name, items in (("references", names), ("metadata", metadata)):
            if items is not None and len(items) != len(rows):
                message = f"There are {len(items)} {name} for {len(rows)} rows."
                raise invalid_parameter(message, name)
        whole, starts = Batch(rows, names, key, metadata), range(0, len(rows), BATCH_ROWS)
        batches = [whole.part(slice(at, at + BATCH_ROWS), f":{at}") for at in starts]
        results: list[Result] = []
        BatchSender(self, model, version, _results_in).send(batches, results.extend)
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
        """The chunks of a jsonl or csv file."""
        return self._stream(route("decisions", "export"), {"format": format, **filters})

    def replay(self, decision_id: str, version: Ref | None = None) -> Replay:
        path = route("decisions", decision_id, "replay")
        return self._call(Replay, "POST", path, given(version=version), repeatable=True)

    def override(self, decision_id: str, decision: str, reason: str, **seen: Any) -> Override:
        """With `last_change` or `expected`, it is refused unless the case is as you saw it."""
        path = route("decisions", decision_id, "override")
        request = given(decision=decision, reason=reason, **seen)
        return self._call(Override, "POST", path, request, idempotency_key=key_or_new(None))


def _results_in(body: bytes) -> list[Result]:
    return BatchAnswer.model_validate_json(body).results
