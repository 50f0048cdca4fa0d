"""What an edit needs before its job is made, and what a retraining keeps of earlier edits."""

from sqlalchemy import Connection

from whytree.core.model.edits import checked_edits
from whytree.core.model.model import Model
from whytree.service.datasets import store as datasets
from whytree.service.schemas.edits import EditRequest
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import Version
from whytree.service.schemas.training import RetrainingRequest


def as_retraining(
    conn: Connection, version: Version, model: Model, request: EditRequest
) -> RetrainingRequest:
    """An edit reads its tables as a retraining on the version's own dataset would."""
    checked_edits(model, request.edits)
    if version.dataset_id is None:
        detail = (
            f"Version {version.version} was trained elsewhere, so there are no rows to count. "
            "Edit it with the estimator's edit and publish that, or train a version here."
        )
        raise Problem(422, "no_dataset", detail)
    remedy = "Retrain on a table that is stored, and edit that version."
    _require_stored(conn, version, version.dataset_id, "dataset", remedy)
    if "validation_dataset_id" in request.model_fields_set:
        return RetrainingRequest(validation_dataset_id=request.validation_dataset_id)
    if own := version.recipe.validation_dataset_id:
        remedy = "Give another validation_dataset_id, or null for none."
        _require_stored(conn, version, own, "validation table", remedy)
    return RetrainingRequest()


def _require_stored(
    conn: Connection, version: Version, dataset_id: str, noun: str, remedy: str
) -> None:
    try:
        datasets.describe(conn, dataset_id)
    except Problem:
        detail = f"An edit needs the {noun} of version {version.version}, which was deleted."
        raise Problem(409, "dataset_deleted", f"{detail} {remedy}") from None


def to_retrain(live: Version, changes: RetrainingRequest) -> Version:
    """The version with the recipe that a retraining starts from. No edit is dropped unasked."""
    recipe = live.recipe
    if not recipe.params.get("fixed_splits"):
        return live
    if not changes.keep_edits or "fixed_splits" in changes.params:
        params = {name: value for name, value in recipe.params.items() if name != "fixed_splits"}
        recipe = recipe.model_copy(update={"params": params, "edits": []})
        return live.model_copy(update={"recipe": recipe})
    wanted = changes.params.get("algorithm", live.algorithm), changes.target or live.target
    if wanted != (live.algorithm, live.target):
        detail = (
            f"Version {live.version} has edited splits, which another algorithm or target cannot "
            "keep. Set keep_edits to false to train without them."
        )
        raise Problem(422, "edits_not_kept", detail)
    return live
