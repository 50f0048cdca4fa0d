"""Versions that were fitted elsewhere, and arrive as a model file."""

from whytree.core.errors import DataError, ParameterError
from whytree.core.learn.parameters import Parameters
from whytree.core.model import artifact
from whytree.core.model.model import Model
from whytree.core.notices import Notice
from whytree.core.report.types import Report
from whytree.service.infra.database import Database
from whytree.service.infra.limits import Limits
from whytree.service.log import audit_log
from whytree.service.registry import listing
from whytree.service.registry.publishing import (
    LIBRARY_VERSION,
    NewVersion,
    publish_once,
    size_limit,
)
from whytree.service.schemas.registry import Lineage, Version
from whytree.service.schemas.training import Recipe, Task
from whytree.service.training import checks

UNMEASURED = "This model was fitted elsewhere, so it has no figures until it is given a table."
NO_RECIPE = Notice(
    code="no_recipe",
    message="A job cannot train this kind of model, so retraining uses the default parameters.",
)


def import_version(
    db: Database, limits: Limits, name: str, file: bytes, source: str | None, actor: str
) -> Version:
    model = artifact.loads(file, size_limit(limits))
    _check_limits(model, limits)
    new_version = _new_version(model, source, actor)
    with audit_log.change(db) as conn:
        return listing.describe_version(conn, name, publish_once(conn, name, new_version))


def _check_limits(model: Model, limits: Limits) -> None:
    """What would have stopped a job from training it."""
    if (count := len(model.schema.columns) + len(model.schema.other_columns)) > limits.columns:
        message = (
            f"The model has {count:,} columns, and the limit is {limits.columns:,}. "
            "Fit it on fewer, or raise WHYTREE_LIMITS__COLUMNS."
        )
        raise DataError(message, "too_many_columns")
    if model.classes is not None:
        checks.check_class_count(model.target, len(model.classes), limits)
    checks.check_categories(model.schema, limits)


def _new_version(model: Model, source: str | None, actor: str) -> NewVersion:
    lineage = Lineage(
        origin="import",
        parent=None,
        author=actor,
        job_id=None,
        dataset_id=None,
        dataset_hash=None,
        source=source,
        library_version=LIBRARY_VERSION,
    )
    task: Task = "regression" if model.classes is None else "classification"
    try:
        own = {name: value for name, value in model.params.items() if name != "imported_from"}
        params = Parameters.of(own).model_dump(mode="json", exclude_defaults=True)
        notices = []
    except ParameterError:
        params, notices = {}, [NO_RECIPE]
    recipe = Recipe(target=model.target, task=task, params=params, policy=model.policy)
    report = Report(
        task=task,
        method="none",
        description=UNMEASURED,
        rows=0,
        importances=model.importances,
        notices=[],
    )
    return NewVersion.of(model, lineage, recipe, report, notices)
