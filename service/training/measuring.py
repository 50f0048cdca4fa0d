"""Settles a request to measure a published version, so that a wrong column is refused at once."""

from whytree.core.data.schema import suggestion
from whytree.core.errors import DataError, invalid_parameter
from whytree.service.datasets.reading.header import match_names
from whytree.service.schemas.datasets import Dataset
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import Version
from whytree.service.schemas.training import GivenGroups, MeasuringPlan, MeasuringRequest


def measuring_plan(version: Version, dataset: Dataset, request: MeasuringRequest) -> MeasuringPlan:
    """Its recipe ignores the table's other columns, so that a retraining uses the same inputs."""
    if version.dataset_id is not None:
        detail = (
            f"Version {version.version} was trained here, and has its own figures. To measure it "
            "on another table, retrain with validation_dataset_id."
        )
        raise Problem(422, "already_measured", detail)
    target, columns = request.target or version.target, [each.name for each in dataset.columns]
    inputs = [each.name for each in version.features if each.is_feature]
    grouped = [*request.monitor, *request.monitor_groups]
    named = {
        "the model's input": inputs,
        "the target": [target],
        "the weight": [request.weight] if request.weight else [],
        "the monitored column": grouped,
    }
    found = match_names([name for names in named.values() for name in names], columns)
    for role, names in named.items():
        if lacking := [name for name in names if name not in found]:
            hint = suggestion(lacking[0], columns) or f" It has {columns[:20]}."
            hint += " Name its column as target." if role == "the target" else ""
            message = f"The dataset lacks {role} {lacking[0]!r:.200}.{hint}"
            raise DataError(message, "unknown_column", lacking[0])
    if found[target] in (found[n] for n in (*inputs, *grouped, *named["the weight"])):
        message = f"The target {target!r} cannot also be an input, the weight or monitored."
        raise invalid_parameter(message, "target")
    input_of = {found[name]: name for name in inputs}
    groups = {
        input_of.get(found[name], name): request.monitor_groups.get(name, GivenGroups())
        for name in grouped
        if found[name] in input_of or name in request.monitor_groups
    }
    settled = {
        "target": target,
        "weight": request.weight,
        "monitor": [name for name in dict.fromkeys(grouped) if found[name] not in input_of],
        "monitor_groups": groups,
        "ignore": [name for name in columns if name not in found.values()],
    }
    return MeasuringPlan(
        parent=version.version,
        dataset_id=dataset.id,
        held_out=request.held_out,
        recipe=version.recipe.model_copy(update=settled),
    )
