"""A model's versions: comparing, promoting, rolling back and suspending."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from starlette.datastructures import FormData

from whytree.core.learn.pruning.cost_complexity import pruning_path
from whytree.service.console.forms import Form, filled, number_in
from whytree.service.console.gate import closed_router
from whytree.service.console.rendering import page, see_other
from whytree.service.console.viewing import RECENT_VERSIONS, Viewed
from whytree.service.http.authorisation import Promoter, Reader
from whytree.service.http.context import ServiceDep
from whytree.service.registry import aliases, comparison, deriving, listing, promotion
from whytree.service.registry.store import LIVE
from whytree.service.schemas.common import LARGEST_INTEGER, ModelName, VersionRef
from whytree.service.schemas.registry import AliasChange, Rollback
from whytree.service.schemas.release import Explanation

router = closed_router("/console/models/{model}")

RECENT_MOVES = 20


@router.get("/versions")
def show_versions(
    request: Request,
    _caller: Reader,
    view: Viewed,
    service: ServiceDep,
    up_to: Annotated[int | None, Query(ge=1, le=LARGEST_INTEGER)] = None,
) -> Response:
    name, last = view.registered.name, up_to or view.registered.latest_version
    before = max(last - RECENT_VERSIONS, 0)
    with service.db.read() as conn:
        found = listing.page_of_versions(conn, name, before, RECENT_VERSIONS).items
        moves = aliases.history(conn, name, LIVE, None, RECENT_MOVES).items
        earlier = aliases.version_before(conn, name)
    versions = [version for version in reversed(found) if version.version <= last]
    data = {"versions": versions, "moves": moves, "before": before, "earlier": earlier}
    return page(request, "versions", view=view, **data)


@router.get("/compare")
def show_comparison(
    request: Request, _caller: Reader, view: Viewed, service: ServiceDep, base: VersionRef = LIVE
) -> Response:
    old = deriving.open_version(service.db, service.catalog, view.registered.name, base)
    compared = comparison.compare(old, (view.version, view.model))
    figures = old[0].metrics.model_dump()
    if view.version.origin == "pruning" and view.version.parent == old[0].version:
        # A subtree has only its loss in tuning, so it is compared with its parent's tuning loss.
        figures["cv_loss"] = next((e.cv_loss for e in pruning_path(old[1]) if e.selected), None)
    return page(request, "compare", view=view, base=old[0], figures=figures, compared=compared)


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
    why = Explanation(**filled(form, "reason"))
    promotion.set_suspended(service.db, model, suspended, why, caller.name)
    return _to_versions(model)


def _move(form: FormData) -> dict[str, Any]:
    """`expected` is what was live when the page was drawn: a stale page moves nothing."""
    accepted = "accept_new_inputs" in form
    move = {"expected": number_in(form, "expected"), "accept_new_inputs": accepted}
    return move | filled(form, "reason")


def _to_versions(model: str) -> Response:
    return see_other(f"/console/models/{model}/versions")
