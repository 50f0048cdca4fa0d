"""A request for decisions, whichever route it came by, and what it yields."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from whytree.service.infra.limits import Limits
from whytree.service.registry.catalog import Served
from whytree.service.registry.store import LIVE
from whytree.service.schemas.decisions import BatchRequest, PredictRequest
from whytree.service.schemas.problem import Problem

if TYPE_CHECKING:
    from whytree.service.decisions.drafts import Draft


@dataclass(slots=True)
class Order:
    authorization: str | None
    model: str
    ref: str
    """A version's number or an alias."""
    rows: list[Any]
    """Objects, or tuples in the order of the deciding version's features."""
    references: list[str | None]
    is_batch: bool
    idempotency_key: str | None
    vet: "Callable[[Draft], None] | None" = None
    """Sees each draft before it goes on record. It may trim it, or raise so that nothing does."""

    @classmethod
    def of(
        cls,
        body: PredictRequest | BatchRequest,
        model: str,
        authorization: str | None,
        idempotency_key: str | None,
    ) -> Self:
        ref = body.version or LIVE
        if isinstance(body, PredictRequest):
            rows, references, is_batch = [body.row], [body.reference], False
        else:
            rows, references, is_batch = body.rows, body.references or [None] * len(body.rows), True
        return cls(authorization, model, ref, rows, references, is_batch, idempotency_key)

    def retry_key(self, actor: str) -> str | None:
        return stored_key(actor, self.model, self.idempotency_key)


class Outcome(NamedTuple):
    """For each row, its decision as JSON or its refusal. All of them are on record."""

    results: list[bytes | Problem]
    is_repeat: bool = False
    served: Served | None = None
    """The version that decided, unless this is a repeat."""


def stored_key(actor: str, about: str, idempotency_key: str | None) -> str | None:
    """An idempotency key as the log holds it: a digest, unique per caller and what it is about."""
    if idempotency_key is None:
        return None
    return sha256(f"{actor}\0{about}\0{idempotency_key}".encode()).hexdigest()


def check_batch_size(count: int, limits: Limits) -> None:
    if count > limits.batch_rows:
        detail = (
            f"A batch may have {limits.batch_rows:,} rows, and this has {count:,}. "
            "Split it, or raise WHYTREE_LIMITS__BATCH_ROWS."
        )
        raise Problem(413, "too_many_rows", detail, limit="batch_rows")


def check_batch_cost(size: int, seconds: float, done: int, order: Order, limits: Limits) -> None:
    """Given the bytes and CPU time of its first `done` rows. One row alone always passes.

    After its first second, a batch is judged by what all its rows would take at that pace.
    """
    count = len(order.rows)
    if count > 1 and size > limits.answer_bytes:
        limit, excess = "answer_bytes", f"{limits.answer_bytes:,} bytes with their answers"
    elif count > 1 and seconds > 1 and seconds / done * count > limits.batch_seconds:
        limit, excess = "batch_seconds", f"{limits.batch_seconds:,} seconds to decide"
    else:
        return
    detail = (
        f"These rows take more than {excess}, so none was decided. "
        f"Split the batch, or raise WHYTREE_LIMITS__{limit.upper()}."
    )
    raise Problem(413, "too_large", detail, limit=limit)
