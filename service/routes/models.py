"""Routes for models and their aliases."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from whytree.service.auth.caller import Caller
from whytree.service.http.authorisation import Promoter, needs
from whytree.service.http.context import ServiceDep
from whytree.service.registry import aliases, listing, promotion
from whytree.service.schemas.common import PAGE_SIZE, AliasName, ModelName, Moment, Page, PageSize
from whytree.service.schemas.registry import (
    AliasChange,
    AliasMove,
    AliasSet,
    Explanation,
    RegisteredModel,
    Rollback,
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
def delete_alias(service: ServiceDep, caller: Promoter, model: ModelName, alias: AliasName) -> None:
    promotion.remove_alias(service.db, model, alias, caller.name)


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
    """Undo the last promotion, and pause the promotions of the model's schedules."""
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
