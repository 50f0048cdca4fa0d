"""Routes for versions: looking into one, and making another from it without training."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from whytree.core.learn.pruning.cost_complexity import pruning_path
from whytree.core.model.model import Model
from whytree.core.report.decision_types import Cutoffs, Targets
from whytree.service.http.authorisation import Admin, Reader, Trainer
from whytree.service.http.context import ServiceDep
from whytree.service.log import audit_log
from whytree.service.registry import comparison, deriving, listing, publishing, store, summaries
from whytree.service.registry.store import LIVE
from whytree.service.schemas.common import (
    PAGE_SIZE,
    Label,
    ModelName,
    Page,
    PageSize,
    VersionNumber,
    VersionRef,
)
from whytree.service.schemas.registry import (
    Comparison,
    PathEntry,
    PolicyChange,
    PruneRequest,
    PruningPath,
    Version,
)
from whytree.service.training import importing

router = APIRouter(prefix="/v1/models/{model}", tags=["versions"])

MODEL_FILE = {"content": {"application/json": {"schema": {"type": "object"}}}}


def _open(service: ServiceDep, model: ModelName, version: VersionRef) -> tuple[Version, Model]:
    return deriving.open_version(service.db, service.catalog, model, version)


# Dependencies run in order, so a route names its caller first.
Opened = Annotated[tuple[Version, Model], Depends(_open)]


async def _body(request: Request) -> bytes:
    return await request.body()


@router.get("/versions")
def list_versions(
    _caller: Reader,
    service: ServiceDep,
    model: ModelName,
    cursor: VersionNumber | None = None,
    limit: PageSize = PAGE_SIZE,
) -> Page[Version]:
    """A model's versions, oldest first."""
    with service.db.read() as conn:
        return listing.page_of_versions(conn, model, cursor or 0, limit)


@router.post(
    "/versions", status_code=201, openapi_extra={"requestBody": {"required": True, **MODEL_FILE}}
)
def publish_version(
    caller: Trainer,
    service: ServiceDep,
    model: ModelName,
    file: Annotated[bytes, Depends(_body)],
    source: Annotated[Label | None, Query(description="Where it came from, for the log.")] = None,
) -> Version:
    """Make a version of a model file, as an estimator's `save` writes it. It is checked as data.

    A model's first version goes live. The same request again gets the same version.
    """
    limits = service.settings.limits
    return importing.import_version(service.db, limits, model, file, source, caller.name)


@router.get("/versions/{version}/file", response_class=Response, responses={200: MODEL_FILE})
def get_model_file(
    _caller: Reader, service: ServiceDep, model: ModelName, version: VersionRef
) -> Response:
    """The version as it is stored, which `whytree.load` opens."""
    with service.db.read() as conn:
        found = store.find_version(conn, model, version)
        store.require_light_model(conn, model, found.version)
        content = store.model_file(conn, found)
    return Response(content, media_type="application/json")


@router.get("/versions/{version}")
def get_version(
    _caller: Reader, service: ServiceDep, model: ModelName, version: VersionRef
) -> Version:
    """A version's inputs, lineage and training report."""
    with service.db.read() as conn:
        return listing.describe_version(conn, model, version)


@router.delete("/versions/{version}", status_code=204)
def delete_version(
    caller: Admin, service: ServiceDep, model: ModelName, version: VersionRef
) -> None:
    """Only a version with no alias and no decision on record can be deleted."""
    with audit_log.change(service.db) as conn:
        publishing.withdraw(conn, model, version, caller.name)


@router.get("/versions/{version}/pruning-path")
def get_pruning_path(_caller: Reader, opened: Opened) -> PruningPath:
    """Every subtree that pruning can give, from the largest to the root alone."""
    return PruningPath(entries=[PathEntry(**entry._asdict()) for entry in pruning_path(opened[1])])


@router.get("/versions/{version}/cutoffs")
def get_cutoffs(
    _caller: Reader,
    service: ServiceDep,
    opened: Opened,
    targets: Annotated[Targets, Query()],
) -> Cutoffs:
    """Of the held-out rows, the share at or below each cut, and their adverse rate.

    With a target it also gives a policy whose bands meet it. Nothing is changed.
    """
    with service.db.read() as conn:
        return summaries.cutoffs_of(conn, *opened, targets)


@router.post("/versions/{version}/prune", status_code=201)
def prune_version(
    caller: Trainer, service: ServiceDep, opened: Opened, subtree: PruneRequest
) -> Version:
    """Make a new version from an entry of the pruning path. It is not promoted.

    The same request again gets the same version.
    """
    return deriving.pruned(service.db, *opened, subtree, caller.name)


@router.post("/versions/{version}/policy", status_code=201)
def change_policy(
    caller: Trainer, service: ServiceDep, opened: Opened, change: PolicyChange
) -> Version:
    """Make a new version with the same tree and another policy. It is not promoted.

    The same request again gets the same version.
    """
    return deriving.with_policy(service.db, *opened, change.policy, caller.name)


@router.get("/compare")
def compare_versions(
    _caller: Reader,
    service: ServiceDep,
    model: ModelName,
    candidate: VersionRef,
    base: VersionRef = LIVE,
) -> Comparison:
    """The metrics of two versions, and the rules, inputs and settings that differ."""
    return comparison.compare(_open(service, model, base), _open(service, model, candidate))
