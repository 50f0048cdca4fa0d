"""One file that proves one decision, and how to check it offline. docs/proof.md specifies it.

The links between a decision and its checkpoint are other people's records, and can be many. So the
server follows them itself, and signs a statement that names the case's records. Following
them also finds an override or an outcome that was deleted or hidden.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import orjson
from sqlalchemy import Connection, literal_column, select

from whytree.core.errors import WhytreeError
from whytree.core.model import artifact
from whytree.service.auth.caller import Caller
from whytree.service.auth.visibility import find_decision
from whytree.service.decisions.whatif import differences
from whytree.service.infra.database import Database
from whytree.service.infra.weight import LIGHT_RECORDS, require_light
from whytree.service.log import alarm, audit_log, chain, export, integrity, lookup
from whytree.service.log.cases import cases_of
from whytree.service.log.integrity import LINKS_PER_READ, MALFORMED, Fault, Position
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.log.tables import IS_EVENT, records
from whytree.service.registry import store as registry
from whytree.service.schemas.audit import Evidence, EvidenceCheck, Receipt
from whytree.service.schemas.problem import Problem
from whytree.service.signing import notes, store
from whytree.service.signing.checkpoint import Checkpoint
from whytree.service.signing.notes import BadNote, PublicKey
from whytree.service.signing.signer import Signer

LIGHT_LINKS = 5 * LIGHT_RECORDS
MOST_ACKNOWLEDGEMENTS = 20
SEARCHED_LINKS = 1_000_000  # after a decision, for what followed it. It bounds the work

_LATER_KINDS = {EventKind.OVERRIDE, EventKind.OUTCOME, EventKind.ALARM_ACKNOWLEDGED}


def gather(db: Database, signer: Signer, caller: Caller, identifier: str) -> Evidence:
    with db.read() as conn:
        find_decision(conn, caller, identifier)  # before the work of signing
    checkpoint, key = signer.vouch(), signer.trust.signing_key()
    with db.read() as conn:
        if alarm.is_raised(conn):
            detail = "The log has failed a verification. See `whytree audit alarm`."
            raise Problem(409, "log_not_intact", detail)
        decision = find_decision(conn, caller, identifier)
        lookup.content_of(decision)
        version = registry.find_version(conn, decision.model, decision.version)
        registry.require_light_model(conn, version.model, version.version)
        (case,) = cases_of(conn, [decision], as_of=checkpoint.head.seq)
        later = [*case.overrides, *case.outcomes, *_acknowledgements(conn, decision, checkpoint)]
        found = [lookup.at_seq(conn, version.seq), decision, *sorted(later, key=lambda r: r.seq)]
        integrity.require_unaltered(conn, found)
        with _refusing_faults():
            complete_to = _prove(conn, found, checkpoint, signer.trust.trusted_keys())
        previous = integrity.previous_hashes(conn, found)
        model_file = registry.model_file(conn, version)
    with _refusing_faults():
        _require_complete(db, found, complete_to)
    lines = [
        orjson.loads(export.line_of(each)) | {"previous": previous[each.seq]} for each in found
    ]
    return Evidence(
        decision_id=lookup.id_of(decision),
        records=lines,
        model=model_file.decode(),
        checkpoint=checkpoint.note,
        complete_to=complete_to.seq,
        statement=key.sign(_statement(checkpoint, complete_to.seq, lines)),
    )


@contextmanager
def _refusing_faults() -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        detail = f"{fault.reason} Run `whytree audit verify`."
        raise Problem(409, "log_not_intact", detail) from None


def _acknowledgements(conn: Connection, decision: Record, last: Checkpoint) -> Sequence[Record]:
    """A later one means that the log was accepted on an operator's word. The reader must know."""
    query = (
        select(records).where(literal_column(IS_EVENT)).filter_by(kind=EventKind.ALARM_ACKNOWLEDGED)
    )
    query = query.where(records.c.seq.between(decision.seq, last.head.seq))
    return conn.execute(query.order_by(records.c.seq).limit(MOST_ACKNOWLEDGEMENTS)).all()


def _prove(
    conn: Connection, found: Sequence[Record], last: Checkpoint, trusted: Collection[PublicKey]
) -> Position:
    """Link each record to a checkpoint. Returns the signed head up to which to look for more."""

    def signed_after(seq: int) -> Position:
        covering = store.first_covering(conn, trusted, seq)
        return min(covering.head, last.head) if covering and covering.log == last.log else last.head

    starts = [Position(each.seq, each.hash) for each in found]
    spans = [(start, signed_after(start.seq)) for start in starts]
    decision, searched_to = starts[1], signed_after(starts[1].seq + SEARCHED_LINKS)
    links = sum(end.seq - start.seq for start, end in [*spans, (decision, searched_to)])
    require_light(links <= LIGHT_LINKS)
    for start, end in spans:
        if integrity.follow(conn, start, end.seq) != end:
            raise Fault(start.seq, f"Record {start.seq} does not lead to a checkpoint.")
    return searched_to


def _require_complete(db: Database, found: Sequence[Record], end: Position) -> None:
    """No record about the decision, up to that signed head, is left out of `found`."""
    decision = Position(found[1].seq, found[1].hash)
    follow_ups, acknowledgements = list[int](), list[int]()
    for event in _later_events(db, decision, end):
        if event["kind"] == EventKind.ALARM_ACKNOWLEDGED:
            acknowledgements.append(int(event["seq"]))
        elif event["subject"] == str(decision.seq):
            follow_ups.append(int(event["seq"]))
    due = {*follow_ups, *acknowledgements[:MOST_ACKNOWLEDGEMENTS]}
    if hidden := due - {each.seq for each in found}:
        raise Fault(min(hidden), f"Record {min(hidden)} follows the decision, but was blanked.")


def _later_events(db: Database, start: Position, end: Position) -> Iterator[dict[str, str]]:
    """A stretch to a transaction, as a long read holds up erasures and SQLite's checkpoints."""
    while start != end:
        with db.read() as conn:
            seq = start.seq + LINKS_PER_READ
            stop = Position(seq, audit_log.hash_at(conn, seq) or "") if seq < end.seq else end
            events = list(integrity.events_between(conn, start, stop, _LATER_KINDS))
        yield from events
        start = stop


def _statement(checkpoint: Checkpoint, complete_to: int, lines: Sequence[dict[str, Any]]) -> str:
    named = "".join(f"record {line['seq']}:{line['hash']}\n" for line in lines)
    about = f"log {checkpoint.log}\nhead {checkpoint.head}\ncomplete {complete_to}\n"
    return f"whytree evidence\n{about}{named}"


class _Refuted(Exception):
    pass


def check(file: bytes, trusted: Collection[PublicKey]) -> EvidenceCheck:
    """Needs no server and no database."""
    try:
        return _check(Evidence.model_validate_json(file), trusted)
    except _Refuted as refuted:
        reason = str(refuted)
    except BadNote as error:
        reason = f"Its checkpoint or statement is refused: {error}."
    except WhytreeError as error:
        reason = f"The decision cannot be replayed: {error}"
    except MALFORMED:
        reason = "It is not an evidence file."
    return EvidenceCheck(ok=False, reason=reason)


def _check(evidence: Evidence, trusted: Collection[PublicKey]) -> EvidenceCheck:
    checkpoint = Checkpoint.verified(evidence.checkpoint, trusted)
    statement = _statement(checkpoint, evidence.complete_to, evidence.records)
    if notes.verified_text(evidence.statement, trusted) != statement:
        raise _Refuted("Its records are not those that were signed.")
    for line in evidence.records:
        _check_record(line)
    version, decision, *later = evidence.records
    if (decision["kind"], decision["id"]) != (chain.DECISION, evidence.decision_id):
        raise _Refuted("It is about another decision than it says.")
    made = version["kind"], version["model"], version["version"]
    model_file = evidence.model.encode()
    is_its_version = made == (EventKind.VERSION_CREATED, decision["model"], decision["version"])
    if not is_its_version or orjson.loads(version["details"])["digest"] != registry.digest_of(
        model_file
    ):
        raise _Refuted("Its model is not the one that decided.")
    content = orjson.loads(decision["content"])
    again = artifact.loads(model_file).decide(content["row"]).to_dict()
    if changed := differences(content["answer"], again):
        raise _Refuted(f"The model decides the row otherwise, in: {', '.join(changed)}.")

    def of_kind(kind: EventKind) -> list[dict[str, Any]]:
        return [
            {"seq": line["seq"], "at": line["at"], "actor": line["actor"]}
            | orjson.loads(line["content"] or line["details"])
            for line in later
            if line["kind"] == kind
        ]

    return EvidenceCheck(
        ok=True,
        decision_id=evidence.decision_id,
        model=decision["model"],
        version=decision["version"],
        created_at=decision["at"],
        reference=content["reference"],
        decision=content["answer"]["decision"],
        prediction=content["answer"]["prediction"],
        overrides=of_kind(EventKind.OVERRIDE),
        outcomes=of_kind(EventKind.OUTCOME),
        acknowledgements=of_kind(EventKind.ALARM_ACKNOWLEDGED),
        complete_to=evidence.complete_to,
        signed=Receipt(**checkpoint.head._asdict()),
        signed_at=checkpoint.time,
    )


def _check_record(line: dict[str, Any]) -> None:
    seq, at, commitment = line["seq"], line["at"], line["commitment"]
    header = chain.Header(*[line[name] for name in chain.HEADER_COLUMNS])
    is_linked = chain.link(line["previous"], seq, at, header, commitment) == line["hash"]
    if commitment is None:
        is_committed = line["salt"] is None and line["content"] is None
    else:
        salt, content = line["salt"], line["content"].encode()
        is_committed = (
            len(salt) == 2 * chain.SALT_BYTES and chain.commit_to(salt, content) == commitment
        )
    is_named = line["id"] == chain.record_id(seq, at, line["hash"]) and line["erased_by"] is None
    if not (is_linked and is_committed and is_named):
        raise _Refuted(f"Record {seq} does not match its hash.")
