"""A request for decisions, whichever route it came by, and its records until they are durable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from time import perf_counter
from typing import Any, NamedTuple, Self

import orjson

from whytree.core.data.schema import Schema
from whytree.core.errors import DataError
from whytree.service.decisions.authorisation_cache import Asked, Authorisation
from whytree.service.decisions.queue import REVIEW, risk_of
from whytree.service.infra.limits import Limits
from whytree.service.log import chain
from whytree.service.log.chain import DECISION, REFUSAL, Entry, Header, Sealed
from whytree.service.registry import rollouts
from whytree.service.registry.catalog import LoadedVersion
from whytree.service.registry.store import LIVE
from whytree.service.schemas.decisions import BatchRequest, PredictRequest
from whytree.service.schemas.problem import Problem

Refusal = dict[str, Any]  # code, feature, message

_VERSION = chain.COLUMNS.index("version")


@dataclass(slots=True)
class DecisionRequest:
    asked: Asked
    rows: list[Any]
    """Objects, or tuples in the order of the deciding version's features."""
    references: list[str | None]
    is_batch: bool
    idempotency_key: str | None
    metadata: dict[str, Any] | list[dict[str, Any] | None] | None = None
    """One object for all the rows, or one for each."""
    check: "Callable[[PendingRecords], None] | None" = None
    """Sees the records before they are written. It may drop some, or raise so that none is."""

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
        return cls(
            Asked(authorization, model, ref),
            rows,
            references,
            is_batch,
            idempotency_key,
            body.metadata,
        )

    def metadata_of(self, place: int) -> dict[str, Any] | None:
        return self.metadata[place] if isinstance(self.metadata, list) else self.metadata

    def retry_key(self, actor: str) -> str | None:
        return stored_key(actor, self.asked.model, self.idempotency_key)


class Results(NamedTuple):
    """For each row, its decision as JSON or its refusal. All of them are on record."""

    rows: list[bytes | Problem]
    is_repeat: bool = False
    served: LoadedVersion | None = None
    """The version that was asked for, unless this is a repeat. A rollout may have taken rows."""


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


def check_batch_cost(
    size: int, seconds: float, done: int, request: DecisionRequest, limits: Limits
) -> None:
    """Given the bytes and CPU time of its first `done` rows. One row alone always passes.

    After its first second, a batch is judged by what all its rows would take at that pace.
    """
    count = len(request.rows)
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


class PendingRecords:
    """One request's entries for the log. An answer is serialised once, for log and caller."""

    __slots__ = ("answers", "authorised", "entries", "request", "size", "waiting")

    def __init__(self, request: DecisionRequest, authorised: Authorisation) -> None:
        self.request = request
        self.authorised = authorised
        self.entries: list[Entry] = []
        self.answers: list[bytes | Refusal] = []
        self.size = 0
        """The bytes of its entries' contents."""
        self.waiting: list[tuple[int, float]] = []
        """The place and the priority of each entry that joins the review queue."""

    @property
    def is_complete(self) -> bool:
        return len(self.entries) == len(self.request.rows)

    def decide(self, seconds: float) -> None:
        """Decide the next row, and more of them for about so long."""
        request, (caller, asked, _, rollout, rolled_out) = self.request, self.authorised
        ref, model = request.asked.ref, asked.model
        header = usual = _header(caller.name, asked.name, asked.version, ref)
        until, first = perf_counter() + seconds, len(self.entries)
        for at in range(first, len(request.rows)):
            if at > first and perf_counter() > until:
                return
            row, reference = request.rows[at], request.references[at]
            if rollout and rolled_out:
                model, header = asked.model, usual
                if rollouts.takes(rollout, reference):
                    model = rolled_out.model
                    header = _header(caller.name, asked.name, rollout.version, ref, rollout.seq)
            try:
                if type(row) is not dict:
                    row = _named(row, asked.model.inputs)
                row = model.inputs.flat(row)
                answer, decision = model.pipeline.decide_json(row)
            except DataError as error:
                self._refuse(header, row, reference, error)
                continue
            if decision["decision"] == REVIEW and ref == LIVE:
                self.waiting.append((at, -risk_of(model.policy, decision)))
            content = self._content(reference, row, "answer", orjson.Fragment(answer))
            search = chain.search_columns(reference, decision)
            self.entries.append((header, chain.personal_part(content, search)))
            self.answers.append(answer)

    def _refuse(self, decided: Header, row: Any, reference: str | None, error: DataError) -> None:
        header = _as_refusal(decided)
        refusal = {"code": error.code, "feature": error.feature, "message": error.message}
        content = self._content(reference, row, "error", refusal)
        search = chain.search_columns(reference, None)
        self.entries.append((header, chain.personal_part(content, search)))
        self.answers.append(refusal)

    def _content(self, reference: str | None, row: Any, name: str, result: Any) -> bytes:
        """The personal part of the next entry."""
        parts = {"reference": reference, "row": row, name: result}
        if self.request.metadata is not None:
            parts["metadata"] = self.request.metadata_of(len(self.entries))
        content = orjson.dumps(parts)
        self.size += len(content)
        return content

    def keep_only_refusals(self) -> None:
        """If there are any: a decision that the caller will never get does not belong on record."""
        refused = {at: answer for at, answer in enumerate(self.answers) if isinstance(answer, dict)}
        if refused:
            self.entries, self.waiting = [self.entries[at] for at in refused], []
            summary = f"No row was decided: {len(refused):,} of {len(self.answers):,} refused."
            self.answers = [
                refusal | {"message": f"{summary} Row {at}: {refusal['message']}"}
                for at, refusal in refused.items()
            ]

    def claim(self, retry_key: str) -> bool:
        """Put the key on the first entry. If no row was decided it stays free for a mended one."""
        if not any(isinstance(answer, bytes) for answer in self.answers):
            return False
        header, personal = self.entries[0]
        details = orjson.dumps(orjson.loads(header.columns[-1]) | describe(self.request)).decode()
        kind, actor, model, version = header.columns[:4]
        self.entries[0] = Header(kind, actor, model, version, None, retry_key, details), personal
        return True

    def results(self, rows: Sequence[Sealed]) -> Results:
        """The answers, given the rows that `entries` became."""
        served = self.authorised.served
        return Results(
            [
                result(answer, served.name, row[_VERSION], row[0], row[1], row[2])
                for answer, row in zip(self.answers, rows, strict=True)
            ],
            False,
            served,
        )


def _named(row: Any, schema: Schema) -> dict[str, Any]:
    """A row of a matrix, under the names that its values will be read and recorded by."""
    if type(row) is not tuple:
        raise DataError("A row must be an object of names and values.", "invalid_row")
    if len(row) != len(schema.input_names):
        message = (
            f"The row has {len(row):,} values for {len(schema.input_names):,} features. "
            "Send those that the model's metadata lists, in that order."
        )
        raise DataError(message, "invalid_row")
    return dict(zip(schema.input_names, row, strict=True))


def describe(request: DecisionRequest) -> dict[str, Any]:
    """What a retry must repeat, besides its rows and references."""
    return {"asked": request.asked.ref, "batch": len(request.rows) if request.is_batch else None}


def result(
    answer: bytes | Refusal, model: str, version: int, seq: int, at: str, record_hash: str
) -> bytes | Problem:
    """What the caller is told of a record. A model's name needs no escaping."""
    identifier = chain.record_id(seq, at, record_hash)
    if isinstance(answer, bytes):
        before = f'{{"id":"{identifier}","model":"{model}","version":{version},'
        after = f',"audit":{{"seq":{seq},"hash":"{record_hash}"}}}}'
        return before.encode() + answer[1:-1] + after.encode()
    return Problem(
        422,
        answer["code"],
        answer["message"],
        feature=answer["feature"],
        id=identifier,
        audit={"seq": seq, "hash": record_hash},
    )


@lru_cache(maxsize=1024)
def _header(actor: str, model: str, version: int, ref: str, rollout: int | None = None) -> Header:
    """`rollout` is the seq of the event that gave the version its share."""
    details = {"asked": ref, "rollout": rollout} if rollout else {"asked": ref}
    return Header(DECISION, actor, model, version, details=orjson.dumps(details).decode())


@lru_cache(maxsize=1024)
def _as_refusal(header: Header) -> Header:
    return Header(REFUSAL, *header.columns[1:])
