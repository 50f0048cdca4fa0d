"""Routes for models, their aliases, and the release of their versions."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from whytree.service.auth.caller import Caller
from whytree.service.http.authorisation import Promoter, needs
from whytree.service.http.context import ServiceDep
from whytree.service.registry import aliases, approvals, listing, promotion, store
from whytree.service.schemas.common import (
    PAGE_SIZE,
    AliasName,
    ModelName,
    Moment,
    Page,
    PageSize,
    VersionRef,
)
from whytree.service.schemas.registry import (
    AliasChange,
    AliasMove,
    AliasSet,
    RegisteredModel,
    Rollback,
)
from whytree.service.schemas.release import (
    Approval,
    ApprovalRequest,
    ApprovalRequirement,
    Explanation,
    LastChange,
    Rollout,
    RolloutRequest,
)

router = APIRouter(prefix="/v1/models", tags=["models"])

# Whoever moves an alias must be able to see where it is.
Watcher = Annotated[Caller, Depends(needs("read", "promote"))]


@router.get("")
def list_models(
    service: ServiceDep,
    caller: Watcher,
    cursor: ModelName | None = None,
    limit: PageSize = PAGE_SIZE,
) -> Page[RegisteredModel]:
    with service.db.read() as conn:
        return listing.page_of_models(conn, caller, cursor, limit)


@router.get("/{model}")
def get_model(service: ServiceDep, _caller: Watcher, model: ModelName) -> RegisteredModel:
    with service.db.read() as conn:
        return listing.describe_model(conn, model)


@router.put("/{model}/aliases/{alias}")
def set_alias(
    service: ServiceDep, caller: Promoter, model: ModelName, alias: AliasName, change: AliasChange
) -> AliasSet:
    """Point an alias at a version. Moving `live` takes effect on every replica at once."""
    return promotion.set_alias(service.db, service.catalog, model, alias, change, caller.name)


@router.get("/{model}/aliases/{alias}")
def get_alias(
    service: ServiceDep,
    _caller: Watcher,
    model: ModelName,
    alias: AliasName,
    at: Annotated[Moment | None, Query(description="A past moment, with its offset.")] = None,
) -> AliasMove:
    """Where an alias points, or pointed at a moment, and who put it there."""
    with service.db.read() as conn:
        return aliases.move_in_force(conn, model, alias, at)


@router.delete("/{model}/aliases/{alias}", status_code=204)
def delete_alias(
    service: ServiceDep,
    caller: Promoter,
    model: ModelName,
    alias: AliasName,
    last_change: LastChange = None,
) -> None:
    promotion.remove_alias(service.db, model, alias, last_change, caller.name)


@router.get("/{model}/aliases/{alias}/history")
def list_alias_moves(
    service: ServiceDep,
    _caller: Watcher,
    model: ModelName,
    alias: AliasName,
    cursor: Annotated[int | None, Query(ge=0, le=2**53)] = None,
    limit: PageSize = PAGE_SIZE,
) -> Page[AliasMove]:
    """Every move of an alias, newest first."""
    with service.db.read() as conn:
        return aliases.history(conn, model, alias, cursor, limit)


@router.post("/{model}/rollback")
def roll_back_model(
    service: ServiceDep, caller: Promoter, model: ModelName, request: Rollback | None = None
) -> AliasMove:
    """Undo the last promotion, end any rollout, and pause the promotions of schedules."""
    request = request or Rollback()
    return promotion.roll_back(service.db, service.catalog, model, request, caller.name)


@router.post("/{model}/suspend")
def suspend_model(
    service: ServiceDep, caller: Promoter, model: ModelName, request: Explanation | None = None
) -> RegisteredModel:
    """Make every version refuse to decide, with a 409, until the model is resumed."""
    promotion.set_suspended(service.db, model, True, request or Explanation(), caller.name)
    return get_model(service, caller, model)


@router.post("/{model}/resume")
def resume_model(
    service: ServiceDep, caller: Promoter, model: ModelName, request: Explanation | None = None
) -> RegisteredModel:
    promotion.set_suspended(service.db, model, False, request or Explanation(), caller.name)
    return get_model(service, caller, model)


@router.put("/{model}/rollout")
def set_rollout(
    service: ServiceDep, caller: Promoter, model: ModelName, request: RolloutRequest
) -> Rollout:
    """Give a version a share of live traffic. A reference goes the same way on every replica."""
    return promotion.roll_out(service.db, service.catalog, model, request, caller.name)


@router.delete("/{model}/rollout", status_code=204)
def end_rollout(
    service: ServiceDep,
    caller: Promoter,
    model: ModelName,
    request: Annotated[Explanation, Query()],
) -> None:
    """Give all live traffic back to the live version."""
    promotion.end_rollout(service.db, model, request, caller.name)


@router.put("/{model}/approval")
def require_approval(
    service: ServiceDep, caller: Promoter, model: ModelName, request: ApprovalRequirement
) -> RegisteredModel:
    """Require a second person's approval before any version takes live traffic, or lift that."""
    approvals.set_required(service.db, caller, model, request)
    return get_model(service, caller, model)


@router.post("/{model}/versions/{version}/approvals", status_code=201)
def approve_version(
    service: ServiceDep,
    caller: Promoter,
    model: ModelName,
    version: VersionRef,
    request: ApprovalRequest,
) -> Approval:
    """Approve, by its number, a version that someone else made. It is not promoted."""
    return approvals.approve(service.db, model, version, request.reason, caller.name)


@router.get("/{model}/versions/{version}/approvals")
def list_approvals(
    service: ServiceDep, _caller: Watcher, model: ModelName, version: VersionRef
) -> Page[Approval]:
    """Oldest first."""
    with service.db.read() as conn:
        number = store.find_version(conn, model, version).version
        return Page(items=approvals.of_model(conn, model, number), next=None)
