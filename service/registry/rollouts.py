"""Gradual rollout: a share of a model's live traffic goes to another version.

The rollout in force is the model's last `rollout.set` event, unless a `rollout.ended` follows it.
"""

import random
from hashlib import sha256

import orjson
from sqlalchemy import Connection

from whytree.service.log import audit_log, chain, lookup
from whytree.service.log.audit_log import Locked
from whytree.service.log.kinds import EventKind
from whytree.service.registry import approvals
from whytree.service.schemas.release import Rollout, RolloutEnd


def in_force(conn: Connection, model: str) -> Rollout | None:
    event = lookup.last_event(conn, model, EventKind.ROLLOUT_SET, EventKind.ROLLOUT_ENDED)
    if event is None or event.kind == EventKind.ROLLOUT_ENDED:
        return None
    details = orjson.loads(event.details)
    return Rollout(**event._asdict(), **details | {"started": details["started"] or event.seq})


def takes(rollout: Rollout, reference: str | None) -> bool:
    """Whether a row goes to the rollout's version. One without a reference goes by chance.

    A reference has a fixed place from 0 to 1, so a larger share keeps all that a smaller one took.
    The place depends on the version, so that it is not always the same people who go first.
    """
    if reference is None:
        return random.random() < rollout.share
    text = f"{rollout.model}\0{rollout.version}\0{chain.tidy_reference(reference)}"
    return int.from_bytes(sha256(text.encode()).digest()[:6], "big") < rollout.share * 2**48


def set_share(
    conn: Locked, model: str, version: int, share: float, actor: str, reason: str | None
) -> Rollout:
    """Start a rollout, or change its share. It replaces that of another version."""
    approvals.require_cleared(conn, model, version)
    running = in_force(conn, model)
    if running and running.version != version:
        end(conn, model, "request", actor, reason)
        running = None
    if running and running.share == share:
        return running
    details = {"share": share, "reason": reason, "started": running and running.started}
    audit_log.append_event(conn, EventKind.ROLLOUT_SET, actor, details, model, version)
    started = in_force(conn, model)
    assert started is not None
    return started


def end(conn: Locked, model: str, cause: RolloutEnd, actor: str, reason: str | None) -> None:
    """Give all live traffic back to the live version, if a rollout has some."""
    if running := in_force(conn, model):
        details = {"cause": cause, "reason": reason}
        audit_log.append_event(
            conn, EventKind.ROLLOUT_ENDED, actor, details, model, running.version
        )
