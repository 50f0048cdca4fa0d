"""A model's versions: comparing, approving, promoting, rolling out, rolling back and suspending."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from starlette.datastructures import FormData

from whytree.core.learn.pruning.cost_complexity import pruning_path
from whytree.service.console.forms import Form, filled, number_in
from whytree.service.console.gate import closed_router
from whytree.service.console.rendering import link, page, see_other
from whytree.service.console.viewing import RECENT_VERSIONS, Viewed
from whytree.service.http.authorisation import Promoter, Reader
from whytree.service.http.context import ServiceDep
from whytree.service.registry import (
    aliases,
    approvals,
    changes,
    comparison,
    deriving,
    listing,
    promotion,
)
from whytree.service.registry.store import LIVE
from whytree.service.schemas.audit import LARGEST_SEQ
from whytree.service.schemas.common import LARGEST_INTEGER, ModelName, VersionRef
from whytree.service.schemas.registry import AliasChange, Rollback
from whytree.service.schemas.release import (
    ApprovalRequest,
    ApprovalRequirement,
    Explanation,
    RolloutRequest,
)

router = closed_router("/console/models/{model}")

CHANGES_PER_PAGE = 20


@router.get("/versions")
def show_versions(
    request: Request,
    _caller: Reader,
    view: Viewed,
    service: ServiceDep,
    up_to: Annotated[int | None, Query(ge=1, le=LARGEST_INTEGER)] = None,
    before_record: Annotated[int | None, Query(ge=1, le=LARGEST_SEQ)] = None,
) -> Response:
    name, last = view.registered.name, up_to or view.registered.latest_version
    before = max(last - RECENT_VERSIONS, 0)
    with service.db.read() as conn:
        found = listing.page_of_versions(conn, name, before, RECENT_VERSIONS).items
        history = changes.history(conn, name, before_record, CHANGES_PER_PAGE)
        earlier = aliases.version_before(conn, name)
        approved = {approval.version for approval in approvals.of_model(conn, name)}
    versions = [version for version in reversed(found) if version.version <= last]
    data = {"versions": versions, "history": history, "before": before, "earlier": earlier}
    return page(request, "versions", view=view, approved=approved, **data)


@router.get("/compare")
def show_comparison(
    request: Request, caller: Reader, view: Viewed, service: ServiceDep, base: VersionRef = LIVE
) -> Response:
    old = deriving.open_version(service.db, service.catalog, view.registered.name, base)
    compared = comparison.compare(old, (view.version, view.model))
    figures = old[0].metrics.model_dump()
    if view.version.origin == "pruning" and view.version.parent == old[0].version:
        # A subtree has only its loss in tuning, so it is compared with its parent's tuning loss.
        figures["cv_loss"] = next((e.cv_loss for e in pruning_path(old[1]) if e.selected), None)
    which = view.registered.name, view.version.version
    with service.db.read() as conn:
        authors = approvals.authors_of(conn, *which)
        approval = {
            "given": approvals.of_model(conn, *which),
            "is_needed": approvals.needs_approval(conn, *which),
            "authors": authors,
            "is_own": approvals.is_among(caller.name, authors),
        }
    data = {"figures": figures, "compared": compared, "approval": approval}
    return page(request, "compare", view=view, base=old[0], **data)


@router.post("/promote")
def promote_version(
    caller: Promoter, form: Form, service: ServiceDep, model: ModelName, version: VersionRef
) -> Response:
    change = AliasChange(version=version, **_move(form))
    promotion.set_alias(service.db, service.catalog, model, LIVE, change, caller.name)
    return _to_versions(model)


@router.post("/rollback")
def undo_promotion(caller: Promoter, form: Form, service: ServiceDep, model: ModelName) -> Response:
    promotion.roll_back(service.db, service.catalog, model, Rollback(**_move(form)), caller.name)
    return _to_versions(model)


@router.post("/suspension")
def set_suspension(
    caller: Promoter, form: Form, service: ServiceDep, model: ModelName, suspended: bool
) -> Response:
    why = Explanation(**_act(form))
    promotion.set_suspended(service.db, model, suspended, why, caller.name)
    return _to_versions(model)


@router.post("/rollout")
def share_traffic(
    caller: Promoter, form: Form, service: ServiceDep, model: ModelName, version: VersionRef
) -> Response:
    share = round((number_in(form, "percent") or 0) / 100, 12)
    wanted = RolloutRequest(version=version, share=share, **_move(form))
    promotion.roll_out(service.db, service.catalog, model, wanted, caller.name)
    return _to_versions(model)


@router.post("/rollout/end")
def stop_rollout(caller: Promoter, form: Form, service: ServiceDep, model: ModelName) -> Response:
    promotion.end_rollout(service.db, model, Explanation(**_act(form)), caller.name)
    return _to_versions(model)


@router.post("/approval")
def set_requirement(
    caller: Promoter, form: Form, service: ServiceDep, model: ModelName, required: bool
) -> Response:
    wanted = ApprovalRequirement(required=required, **_act(form))
    approvals.set_required(service.db, caller, model, wanted)
    return _to_versions(model)


@router.post("/approvals")
def give_approval(
    caller: Promoter, form: Form, service: ServiceDep, model: ModelName, version: VersionRef
) -> Response:
    reason = ApprovalRequest(**filled(form, "reason")).reason
    given = approvals.approve(service.db, model, version, reason, caller.name)
    return see_other(link(f"/console/models/{model}/compare", version=given.version))


def _act(form: FormData) -> dict[str, Any]:
    """A form that names no last change is as stale as one that names an old one."""
    return {"last_change": form.get("last_change", 0), **filled(form, "reason")}


def _move(form: FormData) -> dict[str, Any]:
    return _act(form) | {"accept_new_inputs": "accept_new_inputs" in form}


def _to_versions(model: str) -> Response:
    return see_other(f"/console/models/{model}/versions")
