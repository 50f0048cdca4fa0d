"""New versions that need no training: another subtree, or another policy."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection

from whytree.core.explain.notices import with_explanation_notices
from whytree.core.learn.pruning.cost_complexity import prune, pruning_path
from whytree.core.model.model import Model
from whytree.core.model.policy import Policy
from whytree.core.report.decision_figures import decision_figures, left_out
from whytree.core.report.types import Report
from whytree.service.infra.database import Database
from whytree.service.log import audit_log
from whytree.service.registry import listing, store, summaries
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

Check = Callable[[Connection], None]
"""It may refuse the new version, under the lock that publishes it."""


def open_version(db: Database, catalog: Catalog, name: str, ref: str) -> tuple[Version, Model]:
    with db.read() as conn:
        version = listing.describe_version(conn, name, ref)
        store.require_light_model(conn, name, version.version)
        return version, catalog.open(conn, name, version.version).model


def pruned(
    db: Database,
    parent: Version,
    model: Model,
    subtree: Subtree,
    actor: str,
    check: Check | None = None,
) -> Version:
    model = prune(model, **subtree.size)
    entry = next(entry for entry in pruning_path(model) if entry.selected)
    # Retraining should not undo the choice.
    size: dict[str, Any]
    if model.can.points:
        size = {"max_splits": max(entry.splits, 1), "pruning": "none"}
    elif subtree.leaves is not None and subtree.leaves > 1:
        size = {"max_leaf_nodes": subtree.leaves, "ccp_alpha": None}
    else:
        size = {"ccp_alpha": subtree.alpha or entry.alpha, "shrinkage": model.shrinkage}
    recipe = parent.recipe.model_copy(update={"params": parent.recipe.params | size})
    loss = "squared_error" if model.classes is None else "log_loss"
    metrics = TuningFigures.model_validate({"loss": loss, **entry._asdict()})
    return _derive(db, parent, model, "pruning", recipe, metrics, actor, check)


def with_policy(
    db: Database,
    parent: Version,
    model: Model,
    policy: Policy | None,
    actor: str,
    check: Check | None = None,
) -> Version:
    recipe = parent.recipe.model_copy(update={"policy": policy})
    changed = model.with_policy(policy)
    return _derive(db, parent, changed, "policy", recipe, parent.metrics, actor, check)


def _derive(
    db: Database,
    parent: Version,
    model: Model,
    origin: Origin,
    recipe: Recipe,
    metrics: Metrics,
    actor: str,
    check: Check | None = None,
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
    with db.read() as conn:
        held_out = summaries.packed(conn, parent)
    metrics = _measured_again(metrics, model, held_out)
    notices = with_explanation_notices(model, parent.notices)
    new_version = NewVersion.of(model, lineage, recipe, metrics, notices, held_out)
    with audit_log.change(db) as conn:
        if check:
            check(conn)
        number = publish_once(conn, parent.model, new_version)
        return listing.describe_version(conn, parent.model, number)


def _measured_again(metrics: Metrics, model: Model, held_out: bytes | None) -> Metrics:
    """The parent's figures on decisions were of another tree or policy."""
    summary = summaries.summary_for(held_out, metrics, model.leaves)
    figures = summary and decision_figures(summary, model.effective_policy)
    changed: dict[str, Any] = {"decision_figures": figures}
    if isinstance(metrics, Report):
        changed |= {"decisions": {}, "notices": with_explanation_notices(model, metrics.notices)}
        if summary and figures and not left_out(summary, model.effective_policy):
            shares = {each.decision: each.share for each in figures.decisions if each.share}
            changed |= {"decisions": shares, "fallback_rate": figures.fallback_rate}
    return metrics.model_copy(update=changed)
