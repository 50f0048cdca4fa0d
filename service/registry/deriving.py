"""New versions that need no training: another subtree, or another policy."""

from typing import Any

from whytree.core.learn.pruning.cost_complexity import prune, pruning_path
from whytree.core.model.model import Model
from whytree.core.model.policy import Policy
from whytree.core.report.types import Report
from whytree.service.infra.database import Database
from whytree.service.log import audit_log
from whytree.service.registry import listing, store
from whytree.service.registry.catalog import Catalog
from whytree.service.registry.publishing import LIBRARY_VERSION, NewVersion, publish_once
from whytree.service.schemas.registry import (
    Lineage,
    Metrics,
    Origin,
    Subtree,
    TuningFigures,
    Version,
)
from whytree.service.schemas.training import Recipe


def open_version(db: Database, catalog: Catalog, name: str, ref: str) -> tuple[Version, Model]:
    with db.read() as conn:
        version = listing.describe_version(conn, name, ref)
        store.require_light_model(conn, name, version.version)
        return version, catalog.open(conn, name, version.version).model


def pruned(db: Database, parent: Version, model: Model, subtree: Subtree, actor: str) -> Version:
    model = prune(model, alpha=subtree.alpha, leaves=subtree.leaves)
    entry = next(entry for entry in pruning_path(model) if entry.selected)
    # Retraining should not undo the choice.
    if subtree.leaves is not None and subtree.leaves > 1:
        size: dict[str, Any] = {"max_leaf_nodes": subtree.leaves, "ccp_alpha": None}
    else:
        size = {"ccp_alpha": subtree.alpha or entry.alpha, "shrinkage": model.shrinkage}
    recipe = parent.recipe.model_copy(update={"params": parent.recipe.params | size})
    loss = "squared_error" if model.classes is None else "log_loss"
    metrics = TuningFigures.model_validate({"loss": loss, **entry._asdict()})
    return _derive(db, parent, model, "pruning", recipe, metrics, actor)


def with_policy(
    db: Database, parent: Version, model: Model, policy: Policy | None, actor: str
) -> Version:
    recipe = parent.recipe.model_copy(update={"policy": policy})
    metrics = parent.metrics
    if isinstance(metrics, Report):  # its mix of decisions was measured under the old policy
        metrics = metrics.model_copy(update={"decisions": {}})
    return _derive(db, parent, model.with_policy(policy), "policy", recipe, metrics, actor)


def _derive(
    db: Database,
    parent: Version,
    model: Model,
    origin: Origin,
    recipe: Recipe,
    metrics: Metrics,
    actor: str,
) -> Version:
    lineage = Lineage(
        origin=origin,
        parent=parent.version,
        author=actor,
        job_id=None,
        dataset_id=parent.dataset_id,
        dataset_hash=parent.dataset_hash,
        source=parent.source,
        library_version=LIBRARY_VERSION,
    )
    new_version = NewVersion.of(model, lineage, recipe, metrics, parent.notices)
    with audit_log.change(db) as conn:
        number = publish_once(conn, parent.model, new_version)
        return listing.describe_version(conn, parent.model, number)
