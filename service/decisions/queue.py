"""Keeps the review queue in step with the log: it holds the real cases that stand at `review`.

A decision joins it in the commit that records it, which `log/appender` makes. Overrides and
erasures bring it up to date in theirs.
"""

from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import Connection, delete, insert, text

from whytree.core.model.policy import Policy
from whytree.service.log import chain, lookup
from whytree.service.log.audit_log import Locked
from whytree.service.log.cases import Case, cases_of
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.log.tables import ADD_WAITING, review_queue

REVIEW = "review"


def risk_of(policy: Policy | None, answer: Mapping[str, Any]) -> float:
    """The adverse classes' probability, or without any the chance that the prediction is wrong.

    For a regression it is the prediction, negated if low values are adverse.
    """
    if (shares := answer["probabilities"]) is None:
        is_low_adverse = policy is not None and policy.adverse_direction == "low"
        return float(-answer["prediction"] if is_low_adverse else answer["prediction"])
    if policy is not None and (adverse := policy.adverse_names):
        return float(sum([shares[name] for name in adverse]))
    return float(1 - max(shares.values()))


def openers(case: Case) -> list[Record]:
    """The records that sent the case to review: the decision itself, or overrides of it."""
    if not case.is_real:
        return []
    steps = [case.record, *case.overrides]
    before = [None, *(step.decision for step in steps)]
    return [
        step for step, was in zip(steps, before, strict=False) if was != step.decision == REVIEW
    ]


def opener(case: Case) -> Record | None:
    """The record since which the case has been waiting, or None if it is not."""
    return next(reversed(openers(case)), None) if case.standing == REVIEW else None


def opens_case(conn: Connection, record: Record) -> bool:
    """Whether this record of the log put a case in the queue. False once it is erased."""
    if record.kind not in (chain.DECISION, EventKind.OVERRIDE) or record.decision != REVIEW:
        return False
    (case,) = cases_of(conn, [lookup.at_seq(conn, record.subject) if record.subject else record])
    return any(each.seq == record.seq for each in openers(case))


def follow_override(conn: Locked, case: Case, policy: Policy | None) -> None:
    """`case` has its new override. Sent from review to review, it keeps its place, unclaimed."""
    model = case.record.model
    remove(conn, model, [record.seq for record in openers(case)])
    if since := opener(case):
        priority = -risk_of(policy, case.content["answer"])
        conn.execute(insert(review_queue).values(model=model, seq=since.seq, priority=priority))
        _count(conn, model, 1)


def remove(conn: Locked, model: str, seqs: Collection[int]) -> None:
    """Take out the cases that any of these records opened."""
    theirs = review_queue.c.model == model, review_queue.c.seq.in_(seqs)
    if removed := conn.execute(delete(review_queue).where(*theirs)).rowcount:
        _count(conn, model, -removed)


def _count(conn: Locked, model: str, added: int) -> None:
    conn.execute(text(ADD_WAITING.format(":model", ":added")), {"model": model, "added": added})
