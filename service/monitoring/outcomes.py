"""Records the outcomes of decisions on the log. A correction is a further record."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from pydantic import ValidationError
from sqlalchemy import Connection, select

from whytree.core.data.features import Feature, Kind, Label, quoted
from whytree.core.errors import DataError
from whytree.service.auth.caller import Caller
from whytree.service.auth.visibility import find_decision
from whytree.service.decisions.history import Document, follow_up
from whytree.service.infra.database import Database
from whytree.service.log import audit_log, chain, lookup
from whytree.service.log.audit_log import Locked
from whytree.service.log.cases import cases_of, traffic_of
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.log.tables import records
from whytree.service.monitoring import aggregate_cache
from whytree.service.registry import store as registry
from whytree.service.schemas.audit import Receipt
from whytree.service.schemas.monitoring import OutcomeRow, OutcomeSummary, RowError
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import Summary

ROWS_PER_STEP = 50  # a step holds the log's lock, so decisions wait for it
MOST_ERRORS_LISTED = 10_000
MOST_REPEATS = 20  # decisions under one reference that are compared to see if they are one case
LARGEST_OUTCOME = 1e100  # so that sums of squares stay finite

# Attaching an outcome to a decision needs only these columns, not its content.
_HEADERS = select(
    *records.c["seq", "at", "hash", "kind", "model", "version", "details"],
    *records.c["reference_key", "erased_by"],
)


def record_one(db: Database, caller: Caller, identifier: str, value: Any) -> Document:
    """The outcome now in force. Sending it again adds nothing."""
    with audit_log.change(db) as conn:
        decision = find_decision(conn, caller, identifier)
        lookup.content_of(decision)  # nothing personal may be added to what has been erased
        value = _OutcomeReader(decision.model).read(conn, decision.version, value)
        _append(conn, caller, [(decision, value)], OutcomeSummary())
        return follow_up(cases_of(conn, [decision])[0].outcomes[-1])


def record_many(
    db: Database, caller: Caller, model: str, rows: Callable[[], Iterable[Any]]
) -> OutcomeSummary:
    """Each row is recorded or refused alone. After a failure, all can be sent again.

    `rows` is called twice, as a large table is not held as objects.
    """
    with db.read() as conn:
        registry.find_model(conn, model)
    summary, reader, numbered = OutcomeSummary(), _OutcomeReader(model), enumerate(rows())
    disputed = _references_with_two_values(rows())
    while some := [(place, _parsed(row)) for place, row in islice(numbered, ROWS_PER_STEP)]:
        with audit_log.paced(db), audit_log.change(db) as conn:
            finder = _DecisionFinder(
                conn, model, [row for _, row in some if isinstance(row, OutcomeRow)], disputed
            )
            accepted = []
            for place, row in some:
                try:
                    if isinstance(row, Problem):
                        raise row
                    decision = finder.find(row)
                    accepted.append((decision, reader.read(conn, decision.version, row.value)))
                except Problem as problem:
                    _refuse(summary, place, problem)
            _append(conn, caller, accepted, summary)
    return summary


def versions_predicting(
    summaries: Mapping[int, Summary], target: str, is_regression: bool
) -> dict[int, Summary]:
    """The versions whose outcomes are values of this target."""
    return {
        version: summary
        for version, summary in summaries.items()
        if summary.target == target and (summary.classes is None) == is_regression
    }


def _references_with_two_values(rows: Iterable[Any]) -> set[str]:
    values: dict[str, Any] = {}
    disputed = set()
    for row in rows:
        if isinstance(row, Mapping) and row.get("decision_id") is None:
            reference, value = chain.tidy_reference(str(row.get("reference"))), row.get("value")
            if value is not None and values.setdefault(reference, value) != value:
                disputed.add(reference)
    return disputed


def _parsed(row: Any) -> OutcomeRow | Problem:
    if not isinstance(row, Mapping):
        return Problem(422, "invalid_row", "Send an object: value, and decision_id or reference.")
    try:
        return OutcomeRow.model_validate(row)
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"][:1] == ("value",):
            return Problem(422, "invalid_outcome", "value must be a class or a number.")
        return Problem(422, "invalid_row", ": ".join([*map(str, first["loc"][:1]), first["msg"]]))


def _refuse(summary: OutcomeSummary, place: int, problem: Problem) -> None:
    summary.refused += 1
    if len(summary.errors) < MOST_ERRORS_LISTED:
        summary.errors.append(RowError(row=place, code=problem.code, message=problem.detail))


def _append(
    conn: Locked,
    caller: Caller,
    outcomes: Sequence[tuple[Record, Label]],
    summary: OutcomeSummary,
) -> None:
    known = {case.record.seq: case.outcome for case in cases_of(conn, [d for d, _ in outcomes])}
    entries, seqs = [], []
    for decision, value in outcomes:
        if known[decision.seq] == value:
            summary.unchanged += 1
            continue
        summary.recorded += 1
        summary.corrected += known[decision.seq] is not None
        known[decision.seq] = value
        entries.append(
            audit_log.follow_up(decision, EventKind.OUTCOME, caller.name, {"value": value})
        )
        seqs.append(decision.seq)
    if entries:
        receipt = audit_log.append(conn, entries)
        summary.audit = Receipt(seq=receipt.seq, hash=receipt.hash)
        aggregate_cache.mark_behind(conn, outcomes[0][0].model, seqs)


class _DecisionFinder:
    """Looks up, for a batch of rows at once, the decisions that they name by id or reference."""

    def __init__(
        self, conn: Connection, model: str, rows: Sequence[OutcomeRow], disputed: set[str]
    ) -> None:
        self._conn, self._model, self._disputed = conn, model, disputed
        seqs = [chain.seq_in(row.decision_id.lower()) or 0 for row in rows if row.decision_id]
        keys = [_key(row) for row in rows if row.decision_id is None]
        named = records.c.seq.in_(seqs), records.c.reference_key.in_(keys)
        found = [record for wanted in named for record in conn.execute(_HEADERS.where(wanted))]
        ours = [r for r in found if r.model == model and r.kind == chain.DECISION]
        self._by_id = {lookup.id_of(record): record for record in ours}
        self._by_reference: defaultdict[str, list[Record]] = defaultdict(list)
        for record in sorted(self._by_id.values(), key=lambda record: record.seq):
            self._by_reference[record.reference_key].append(record)

    def find(self, row: OutcomeRow) -> Record:
        if row.decision_id is None:
            found, name = self._case_named(row), f"with the reference {row.reference!r}"
        else:
            found, name = self._by_id.get(row.decision_id.lower()), repr(row.decision_id)
        if found is None:
            detail = f"Model {self._model!r} has no decision {name}."
            raise Problem(404, "decision_not_found", detail)
        if found.erased_by is not None:
            raise Problem(410, "erased", f"The decision {name} has been erased.")
        if row.reference is not None and found.reference_key != _key(row):
            detail = f"The decision {name} does not have the reference {row.reference!r}."
            raise Problem(422, "reference_mismatch", detail)
        return found

    def _case_named(self, row: OutcomeRow) -> Record | None:
        """The latest decision of the one real case that has the reference."""
        decisions = self._by_reference[_key(row)]
        real = [record for record in decisions if traffic_of(record) != "trial"]
        if decisions and not real:
            detail = (
                f"The reference {row.reference!r} has only trials: requests that named another "
                "version than 'live'. Give the outcome of a trial by its decision_id."
            )
            raise Problem(404, "decision_not_found", detail)
        is_disputed = chain.tidy_reference(row.reference or "") in self._disputed
        if len(real) > 1 and (is_disputed or not self._are_one_case(real)):
            ids = ", ".join(lookup.id_of(record) for record in real[-3:])
            detail = (
                f"The reference {row.reference!r} could mean any of {len(real):,} decisions. "
                f"Give the decision_id. The latest are {ids}."
            )
            raise Problem(409, "ambiguous_reference", detail)
        return real[-1] if real else None

    def _are_one_case(self, decisions: list[Record]) -> bool:
        """Whether they are one request that was sent again: the same row and metadata."""
        if len(decisions) > MOST_REPEATS:
            return False
        contents = (lookup.content_of(lookup.at_seq(self._conn, each.seq)) for each in decisions)
        first, *others = ((content["row"], content.get("metadata")) for content in contents)
        return all(other == first for other in others)


def _key(row: OutcomeRow) -> str:
    return chain.reference_key(row.reference or "")


class _OutcomeReader:
    """Parses an outcome like an input value, as the target of the version that decided."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._by_version: dict[int, Feature] = {}

    def read(self, conn: Connection, version: int, value: Any) -> Label:
        if version not in self._by_version:
            summary = registry.find_version(conn, self._model, version).summary
            self._by_version[version] = _target(Summary(**summary))
        target = self._by_version[version]
        try:
            clean = target.clean(value)
        except DataError:
            clean = None
        if target.kind != "number":
            if clean is not None and clean in target.codes:
                return target.decode(target.codes[clean])
            expected = f"one of {list(target.categories[:20])}"
        elif clean is not None and abs(float(clean)) <= LARGEST_OUTCOME:
            return clean
        else:
            expected = f"a number, of at most {LARGEST_OUTCOME:g} in size"
        detail = f"An outcome for {target.name!r} must be {expected}; got {quoted(value)}."
        raise Problem(422, "invalid_outcome", detail, field="value")


def _target(version: Summary) -> Feature:
    name, classes = version.target, version.classes
    kind: Kind = "number"
    if classes is not None:
        kind = "boolean" if isinstance(classes[0], bool) else "category"
    return Feature(name, kind, tuple(classes or ()), reading=version.other_readings.get(name))
