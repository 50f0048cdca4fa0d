"""Signs the log's head now and then, on a thread of its own. Every server and worker has one.

It signs only a head that it has linked to its last checkpoint. Reading each record back would slow
decisions, so it steps over what this process committed itself and what a trusted key has signed.
"""

import logging
import threading
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import pairwise

from sqlalchemy import Connection, select
from sqlalchemy.exc import SQLAlchemyError

from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.infra.errors import DATABASE_FAILURES
from whytree.service.infra.settings import Settings
from whytree.service.log import alarm, audit_log, chain
from whytree.service.log.integrity import (
    LINKS_PER_READ,
    START,
    Fault,
    Position,
    broken_chain,
    follow,
    read_as_is,
)
from whytree.service.log.kinds import EventKind
from whytree.service.log.tables import records
from whytree.service.schemas.audit import Acknowledgement, AlarmState, SignedCheckpoint
from whytree.service.schemas.problem import Problem
from whytree.service.signing import store
from whytree.service.signing.checkpoint import Checkpoint, Epoch, in_force
from whytree.service.signing.trust import Trust

logger = logging.getLogger("whytree.audit")

ANNOUNCE_SECONDS = 60
PATIENCE_SECONDS = 2  # at the start and the end, so that a silent database holds up neither
LONGEST_STEP = 100_000  # records between two checkpoints, which bounds the work of giving evidence
MOST_COMMITS = 100_000
WORKER_INTERVALS = 3  # a worker leaves signing to the servers, which need not read their records

Place = tuple[int, str]  # a Position as a plain tuple, which is quicker to make
Commit = tuple[Place, Place]  # the head before and after


class Signer:
    def __init__(self, db: Database, settings: Settings, is_worker: bool = False) -> None:
        self.trust = Trust(settings)
        self.latest: Checkpoint | None = None
        """The last checkpoint that this process has signed, or has linked to its own."""
        self.fault: Fault | None = None
        """What kept it from signing when it last tried."""
        self.commits: deque[Commit] = deque(maxlen=MOST_COMMITS)
        """The recorder adds each of its commits."""
        self._db = db
        self._interval = settings.checkpoint_seconds
        self._fresh_seconds = self._interval * (WORKER_INTERVALS if is_worker else 0.5)
        self._timeout = settings.database_timeout_seconds
        self._unsigned: list[Commit] = []
        self._announced: tuple[Position, Checkpoint | None] | None = None
        self._acknowledged = 0  # the last acknowledgement before `fault`
        self._can_keep = True
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def start(self) -> None:
        self.trust.signing_key()  # a damaged key stops the process now
        self._in_time()
        threading.Thread(target=self._run, name="signer", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._in_time()

    def sign(self, fresh_seconds: float = 0) -> Checkpoint | None:
        """A checkpoint of the head, or one that is this fresh. An empty log has none.

        If the log does not continue the last one, it sounds the alarm and raises the `Fault`.
        """
        with self._turn():
            with self._db.read() as conn:
                acknowledged = alarm.last_acknowledgement(conn)
                goal = audit_log.head(conn).seq
            try:
                while self._step(fresh_seconds) and self.latest and self.latest.head.seq < goal:
                    fresh_seconds = 0
            except Fault as fault:
                self.fault, self._acknowledged = fault, acknowledged
                alarm.sound(self._db, fault, "system", acknowledged)
                raise
            self.fault = None
            return self.latest

    def vouch(self) -> Checkpoint:
        """A checkpoint of the head, for a caller who is to be told why there is none."""
        try:
            checkpoint = self.sign()
        except Fault:
            detail = "The log does not continue its last checkpoint. See `whytree audit alarm`."
            raise Problem(409, "log_not_intact", detail) from None
        if checkpoint is None:
            raise Problem(404, "no_log", "The audit log has no records yet.")
        return checkpoint

    def describe(self, checkpoint: Checkpoint) -> SignedCheckpoint:
        return SignedCheckpoint(
            **checkpoint.head._asdict(),
            signed_at=checkpoint.time,
            note=checkpoint.note,
            public_key=str(self.trust.signing_key().public),
        )

    def alarm_state(self) -> AlarmState:
        """After a check of its own, so that it is not an interval behind."""
        with suppress(Fault):
            self.sign()
        with self._db.read() as conn:
            failures, why = alarm.standing(conn), self.fault and self.fault.reason
        return AlarmState(raised=bool(failures or why), failures=failures, unsigned_because=why)

    def is_alarmed(self, conn: Connection) -> bool:
        """Also if the database has kept this process's own alarm off the log."""
        if alarm.is_raised(conn):
            return True
        return self.fault is not None and self._acknowledged == alarm.last_acknowledgement(conn)

    def acknowledge(self, request: Acknowledgement, actor: str) -> Checkpoint:
        """Accept the log as it is now: record what is given up, and begin a new epoch there."""
        key, trusted = self.trust.signing_key(), self.trust.trusted_keys()
        with self._turn():
            with audit_log.change(self._db) as conn:
                failures = alarm.standing(conn)
                _require_seen(request, failures[0].seq if failures else None)
                if audit_log.hash_at(conn, (seq := audit_log.head(conn).seq) + 1):
                    detail = f"Records lie beyond the log's head, {seq}. Restore a backup."
                    raise Problem(409, "log_not_intact", detail)
                store.discard_altered(conn, trusted)
                known = [self.latest, store.newest(conn, trusted)]
                with suppress(Fault):
                    known += self.trust.kept(audit_log.hash_at(conn, 1))
                earlier = in_force(known)
                lost = [each for each in earlier if not _is_on_log(conn, each.head)]
                details = {
                    "reason": request.reason,
                    "failures": [each.seq for each in reversed(failures)],
                    "lost_checkpoint": lost[-1].note if lost else None,
                }
                event = audit_log.append_event(conn, EventKind.ALARM_ACKNOWLEDGED, actor, details)
                head = Position(event.seq, event.hash)
                epoch = Epoch(earlier[-1].epoch.number + 1 if earlier else 1, event.seq)
                checkpoint = Checkpoint.sign(key, _name_of(conn), head, head, epoch)
                store.save(conn, key.public, checkpoint)
            self._adopt(checkpoint)
            self.fault = None
        return checkpoint

    def _step(self, fresh_seconds: float) -> bool:
        """Link all known checkpoints, and sign what follows them. False if nothing was due."""
        key, trusted = self.trust.signing_key(), self.trust.trusted_keys()
        # What lies outside is read before the snapshot, and so cannot be ahead of it.
        self._unsigned += [self.commits.popleft() for _ in range(len(self.commits))]
        del self._unsigned[:-MOST_COMMITS]
        with read_as_is(self._db) as conn:
            first_hash = audit_log.hash_at(conn, 1)
        kept = self.trust.kept(first_hash)
        with read_as_is(self._db) as conn:
            newest = store.newest(conn, trusted)
            anchors = in_force([self.latest, *kept, newest])
            last = anchors[-1] if anchors else None
            if last and self.latest and last.epoch != self.latest.epoch:
                self._unsigned.clear()  # the acknowledgement covers any that were lost
            steps: dict[Place, Place] = dict(self._unsigned)
            if last:
                signed = store.since(conn, trusted, last.epoch.number, anchors[0].head.seq)
                _link(conn, anchors, steps, {each.continues: each.head for each in signed})
            _require_commits(conn, self._unsigned)
            head = _checked_head(conn)
            start = last.head if last else START
            is_stored = last and newest and newest.rank == last.rank
            is_stored = last and is_stored and (fresh_seconds > 0 or last.is_by([key.public]))
            if head == START or (
                last and is_stored and (start == head or _is_fresh(last, fresh_seconds))
            ):
                if last:
                    self._adopt(last)
                return False
            seq = min(head.seq, start.seq + LONGEST_STEP)
            end = head if seq == head.seq else Position(seq, audit_log.hash_at(conn, seq) or "")
            _require_linked(conn, start, end, steps, {})
            log, epoch = (last.log, last.epoch) if last else (_name_of(conn), Epoch())
        continues = last.continues if last and start == end else start
        checkpoint = Checkpoint.sign(key, log, end, continues, epoch)
        self._adopt(checkpoint)  # first where the database's administrator cannot refuse it
        with audit_log.change(self._db) as locked:
            store.save(locked, key.public, checkpoint)
        return True

    def _adopt(self, checkpoint: Checkpoint) -> None:
        if self.latest and checkpoint.epoch != self.latest.epoch:
            self.commits.clear()
            self._unsigned.clear()
        self.latest = checkpoint
        self._unsigned = [each for each in self._unsigned if each[1][0] > checkpoint.head.seq]
        try:
            self.trust.keep(checkpoint)
            self._can_keep = True
        except OSError as error:
            if self._can_keep:
                logger.warning("The data folder cannot keep the last checkpoint: %s", error)
            self._can_keep = False

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=self._timeout):
            raise Problem(503, "still_signing", "The log is still being signed. Retry.")
        try:
            yield
        finally:
            self._lock.release()

    def _run(self) -> None:
        announced_at = time.monotonic()
        while not self._stopping.wait(self._interval):
            if is_due := time.monotonic() - announced_at >= ANNOUNCE_SECONDS:
                announced_at = time.monotonic()
            self._try(self._fresh_seconds, is_due)

    def _in_time(self) -> None:
        signing = threading.Thread(target=self._try, args=(0, True), daemon=True)
        signing.start()
        signing.join(PATIENCE_SECONDS)

    def _try(self, fresh_seconds: float, announce: bool) -> None:
        try:
            try:
                with suppress(Fault):
                    self.sign(fresh_seconds)
            finally:
                if announce:
                    self._announce()
        except (SQLAlchemyError, *DATABASE_FAILURES):
            logger.warning("The audit log's head could not be signed: the database failed.")
        except Problem as problem:
            logger.warning("The audit log's head could not be signed. %s", problem)
        except Exception:
            logger.exception("The audit log's head could not be signed.")

    def _announce(self) -> None:
        """The process log keeps a receipt and a checkpoint outside the database."""
        with self._db.read() as conn:
            head = Position(*audit_log.head(conn)[:2])
        if (head, self.latest) != self._announced:
            self._announced = head, self.latest
            fields = {"checkpoint": self.latest and self.latest.note}
            logger.info("Audit log head: %s", str(head), extra={"fields": fields})


def _link(
    conn: Connection,
    anchors: Sequence[Checkpoint],
    commits: Mapping[Place, Place],
    signed: Mapping[Place, Place],
) -> None:
    for each in anchors:
        if not _is_on_log(conn, each.head):
            reason = (
                f"The log no longer holds record {each.head.seq} as it was signed at {each.time}. "
                "It was cut or rewritten, or an older copy was put in its place."
            )
            raise Fault(each.head.seq, reason)
    for earlier, later in pairwise(anchors):
        _require_linked(conn, earlier.head, later.head, commits, signed)


def _require_linked(
    conn: Connection,
    start: Position,
    end: Position,
    commits: Mapping[Place, Place],
    signed: Mapping[Place, Place],
) -> None:
    """`commits` and `signed` map a head to a later one that is known to continue it."""
    commit_seqs, signed_seqs = (sorted(seq for seq, _ in each) for each in (commits, signed))
    at: Place = start
    while (seq := at[0]) < end.seq:
        if (known := signed.get(at) or commits.get(at)) and seq < known[0] <= end.seq:
            at = known
            continue
        # Read on to where a known step begins: the next signed one, or a commit a page ahead.
        stop = min(
            [end.seq, seq + LINKS_PER_READ, *signed_seqs[bisect_right(signed_seqs, seq) :][:1]]
        )
        if stop == seq + LINKS_PER_READ and (before := bisect_right(commit_seqs, stop)):
            stop = commit_seqs[before - 1] if commit_seqs[before - 1] > seq else stop
        at = follow(conn, Position(*at), stop)
    if at != end:
        raise broken_chain(start)


def _require_commits(conn: Connection, commits: Sequence[Commit]) -> None:
    """A cut of records that are not signed yet shows as a commit that the next does not follow."""
    ends = [
        end for (_, end), (start, _) in pairwise(commits) if start[0] <= end[0] and start != end
    ]
    for end in map(Position._make, ends + [end for _, end in commits[-1:]]):
        if not _is_on_log(conn, end):
            raise Fault(end.seq, f"The log no longer holds the record {end}, which it once took.")


def _checked_head(conn: Connection) -> Position:
    head = audit_log.head(conn)
    query = select(*records.c["seq", "hash", "at"]).order_by(records.c.seq.desc()).limit(1)
    last = conn.execute(query).first()
    if head[:2] != (last[:2] if last else START):
        raise Fault(last.seq if last else 1, "The log's head is not its last record.")
    if last and last.at != head.at:
        raise Fault(head.seq, f"The log's head has another time than record {head.seq}.")
    return Position(head.seq, head.hash)


def _is_on_log(conn: Connection, position: Position) -> bool:
    return audit_log.hash_at(conn, position.seq) == position.hash


def _name_of(conn: Connection) -> str:
    return follow(conn, START, 1).hash


def _is_fresh(checkpoint: Checkpoint, seconds: float) -> bool:
    moment = now()
    return (
        chain.timestamp(moment - timedelta(seconds=seconds))
        < checkpoint.time
        <= chain.timestamp(moment)
    )


def _require_seen(request: Acknowledgement, latest: int | None) -> None:
    if "expected" in request.model_fields_set and request.expected != latest:
        found = f"The latest failure is record {latest}" if latest else "No failure stands"
        detail = f"{found}, and `expected` is {request.expected}. Read the alarm again."
        raise Problem(409, "alarm_changed", detail, current=latest)
