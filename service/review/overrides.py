"""A person's decision in place of the model's. It is added to the log, and changes no record."""

from collections.abc import Sequence
from typing import Any

from whytree.core.data.features import Label, quoted
from whytree.core.model.policy import Policy
from whytree.service.auth.caller import Caller
from whytree.service.auth.visibility import find_decision
from whytree.service.decisions import queue, retries
from whytree.service.decisions.history import Document, follow_up
from whytree.service.decisions.request import stored_key
from whytree.service.infra.database import Database
from whytree.service.log import audit_log, lookup
from whytree.service.log.cases import Case, cases_of
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record, content_of
from whytree.service.monitoring import aggregate_cache
from whytree.service.registry.store import find_version
from whytree.service.review import claims, worklist
from whytree.service.schemas.decisions import OverrideRequest
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.release import ChangeSince, stale_view

MOST_LISTED = 20


def override(
    db: Database,
    caller: Caller,
    identifier: str,
    request: OverrideRequest,
    idempotency_key: str | None = None,
) -> Document:
    """Append a person's decision, unless this is a retry. The original stays as it is."""
    content = {"decision": request.decision, "reason": request.reason}
    with audit_log.change(db) as conn:
        decision = find_decision(conn, caller, identifier)
        lookup.content_of(decision)  # nothing personal may be added to what has been erased
        summary = find_version(conn, decision.model, decision.version).summary
        policy = Policy.of(summary["policy"]) or Policy()
        _require_known_decision(policy, summary["classes"], request.decision)
        (case,) = cases_of(conn, [decision])
        retry_key = stored_key(caller.name, f"override:{decision.seq}", idempotency_key)
        if earlier := _repeated(case, caller.name, content, retry_key):
            return follow_up(earlier)
        _require_as_seen(caller, case, request)
        if request.decision == queue.REVIEW and not worklist.is_visible(caller, case):
            detail = "Sending this decision to review would show you its row, so it needs 'read'."
            raise Problem(403, "missing_scope", detail)
        claims.require_free(conn, case, caller.name)
        entry = audit_log.follow_up(decision, EventKind.OVERRIDE, caller.name, content, retry_key)
        receipt = audit_log.append(conn, [entry])
        aggregate_cache.mark_behind(conn, decision.model, [decision.seq])
        case.overrides.append(lookup.at_seq(conn, receipt.seq))
        queue.follow_override(conn, case, policy)
        return follow_up(case.latest)


def _require_as_seen(caller: Caller, case: Case, request: OverrideRequest) -> None:
    seen, latest = request.last_change, case.latest.seq
    if seen in (None, latest) and request.expected in (None, case.standing):
        return
    if not worklist.is_visible(caller, case):
        raise stale_view("This case", latest, [])
    changes = [_described(each) for each in case.overrides[-MOST_LISTED:] if each.seq > (seen or 0)]
    subject = f"This case, which stands at {case.standing!r},"
    raise stale_view(subject, latest, changes, standing=case.standing)


def _described(override: Record) -> ChangeSince:
    said = content_of(override)
    text = f"overrode it to {said['decision']!r}"
    return ChangeSince(**override._asdict(), text=text, reason=said["reason"])


def choices(policy: Policy, classes: Sequence[Label] | None) -> tuple[list[str], bool]:
    """The version's decisions, and whether an override may name another.

    It may if the version has one final decision: its opposite then has no name.
    """
    final = [name for name in policy.decisions(classes) if name != policy.on_fallback]
    known = [*final, *policy.all_decisions(classes), policy.on_fallback]
    return list(dict.fromkeys(known)), len(final) <= 1


def _require_known_decision(policy: Policy, classes: list[Label] | None, wanted: str) -> None:
    known, is_open = choices(policy, classes)
    if not is_open and wanted not in known:
        detail = f"decision must be one of this version's: {known[:20]}; got {quoted(wanted)}."
        raise Problem(422, "unknown_decision", detail)


def _repeated(
    case: Case, actor: str, content: dict[str, Any], retry_key: str | None
) -> Record | None:
    """The override with this key. Without a key, the latest one, if the request only repeats it."""
    if retry_key is None:
        latest = case.overrides[-1] if case.overrides else None
        return latest if latest and (latest.actor, content_of(latest)) == (actor, content) else None
    earlier = next((each for each in case.overrides if each.retry_key == retry_key), None)
    if earlier and content_of(earlier) != content:
        raise retries.key_reused()
    return earlier
