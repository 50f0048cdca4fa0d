"""Sends batches of rows in order, overlapping the client's work with the server's."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from whytree.service.client.connection import Connection, Ref, checked_key, given, route
from whytree.service.client.errors import ApiError, json_in
from whytree.service.client.serialization import Row

BATCH_ROWS = 1000
TOO_LARGE = 413


class Batch(NamedTuple):
    rows: Sequence[Row]
    references: Sequence[Any]
    idempotency_key: str
    metadata: Sequence[Row | None] | None = None

    def part(self, rows: slice, suffix: str) -> "Batch":
        key, metadata = checked_key(self.idempotency_key + suffix), self.metadata
        return Batch(self.rows[rows], self.references[rows], key, metadata and metadata[rows])

    def halves(self) -> tuple["Batch", "Batch"]:
        half = len(self.rows) // 2
        return self.part(slice(half), "a"), self.part(slice(half, None), "b")


class BatchSender:
    """One request is under way at a time, so the rows go on the log in their order.

    `parse` gives the results in a response's body.
    """

    def __init__(
        self, client: Connection, model: str, version: Ref | None, parse: Callable[[bytes], Any]
    ) -> None:
        self._client, self._version, self._parse = client, version, parse
        self._path = route("models", model, "predict", "batch")

    def send(self, batches: Iterable[Batch], take: Callable[[list[Any]], object]) -> None:
        """Give `take` the results of each batch in turn.

        While the server decides one batch, the previous results are handled and the next is built.
        """
        remaining = iter(batches)
        ready = deque(islice(remaining, 1))
        answered: deque[list[bytes]] = deque()

        def catch_up() -> None:
            while answered:
                take([each for body in answered.popleft() for each in self._parse(body)])
            if not ready:
                ready.extend(islice(remaining, 1))

        while ready:
            bodies = self._post(ready.popleft(), catch_up)
            catch_up()  # in case nothing had to be sent
            answered.append(bodies)
        catch_up()

    def _post(self, batch: Batch, meanwhile: Callable[[], None]) -> list[bytes]:
        """A batch that is above the server's limits goes in halves."""
        rows, references, key, metadata = batch
        if not rows:
            return []
        request = given(rows=rows, references=references, metadata=metadata, version=self._version)
        how: dict[str, Any] = {"idempotency_key": key, "meanwhile": meanwhile}
        try:
            response = self._client.request("POST", self._path, request, **how)
            return [json_in(response, self._client.url)]
        except ApiError as error:
            if error.status != TOO_LARGE or len(rows) == 1:
                raise
        return [body for half in batch.halves() for body in self._post(half, meanwhile)]
