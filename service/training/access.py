"""Keeps a key from learning, through a job, columns of a dataset that it may not read.

A key that is limited to some models may run jobs on their datasets. A tree, a report or a list of
changed rows would show it any column that the job used, so the job may use only those that a
version of the model has used already, each in the same role.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from whytree.core.data.features import quoted
from whytree.service.auth.caller import Caller
from whytree.service.datasets import store as datasets
from whytree.service.datasets.reading.header import name_key
from whytree.service.registry.store import find_version
from whytree.service.registry.tables import versions
from whytree.service.schemas.datasets import Dataset
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.training import Recipe, TrainingPlan
from whytree.service.training.columns import names_as_planned

FEATURE, TARGET, GROUP = "a feature", "the target", "the group"
RULED = "read by the policy"


class Use(NamedTuple):
    role: str
    column: str
    """Its name as `name_key` gives it, since a job finds a column in any letter case."""
    is_clear: bool = True


def require_known(conn: Connection, caller: Caller, model: str, dataset_id: str) -> None:
    """The dataset is one that the caller may read, or that a version of the model learned from."""
    is_ours = select(versions.c.version).filter_by(model=model, dataset_id=dataset_id)
    datasets.describe(conn, dataset_id, None if conn.scalar(is_ours.limit(1)) else caller)


def require_inputs(
    conn: Connection, caller: Caller, model: str, dataset_id: str, summary: Mapping[str, Any]
) -> None:
    """For a job in which the version with this `summary` reads its inputs from the dataset."""
    dataset = datasets.describe(conn, dataset_id)
    if not _may_read(caller, dataset):
        allowed, _ = _earlier_uses(conn, model, dataset_id)
        _require(caller, _uses(dataset, _input_roles(summary)) - allowed)


def confined(
    conn: Connection, caller: Caller, model: str, plan: TrainingPlan, columns: Sequence[str]
) -> TrainingPlan:
    """The plan for a table with these `columns`, if it keeps to the rule.

    A column that training left out as an identifier is now ignored by name, since other parameters
    or added rows could make a feature of it. If it grouped the folds, it is now the group by name.
    """
    if caller.models is None:
        return plan
    recipe = plan.recipe
    names = names_as_planned(columns, plan)
    for dataset_id in filter(None, (plan.dataset_id, recipe.validation_dataset_id)):
        dataset = datasets.describe(conn, dataset_id)
        if _may_read(caller, dataset):
            continue
        allowed, identifiers = _earlier_uses(conn, model, dataset_id)
        unused = {recipe.target, recipe.weight, *recipe.not_inputs}
        features = [name for name in names if name not in unused]
        dropped = [name for name in features if Use(FEATURE, name_key(name)) in identifiers]
        kept = set(features).difference(dropped) | recipe.operands
        ruled = set(recipe.policy.named_inputs if recipe.policy else ()) - kept
        _require(caller, _uses(dataset, _roles(recipe, kept) | {RULED: ruled}) - allowed)
        grouped = (name for name in dropped if Use(GROUP, name_key(name)) in allowed)
        if plan.promote == "if_better" and plan.expected_live:  # the live version reads it too
            live = find_version(conn, model, plan.expected_live).summary
            roles = {**_input_roles(live), TARGET: [live["target"]]}
            _require(caller, _uses(dataset, roles) - allowed)
        recipe = recipe.model_copy(
            update={
                "ignore": [*recipe.ignore, *dropped],
                "group": recipe.group or next(grouped, None),
            }
        )
    return plan.model_copy(update={"recipe": recipe})


def _may_read(caller: Caller, dataset: Dataset) -> bool:
    return caller.models is None or dataset.created_by == caller.name


def _roles(recipe: Recipe, features: Iterable[str]) -> dict[str, Iterable[str]]:
    return {
        TARGET: [recipe.target],
        "the weight": [recipe.weight] if recipe.weight else [],
        "the time": [recipe.time] if recipe.time else [],
        GROUP: [recipe.group] if recipe.group else [],
        "a monitored column": recipe.grouped,
        FEATURE: features,
    }


def _input_roles(summary: Mapping[str, Any]) -> dict[str, list[str]]:
    roles: dict[str, list[str]] = {FEATURE: [], RULED: []}
    for each in summary["features"]:
        roles[FEATURE if each.get("is_feature", True) else RULED].append(each["name"])
    return roles


def _uses(dataset: Dataset, roles: Mapping[str, Iterable[str]]) -> set[Use]:
    """Of the dataset's columns. One that shares its loose name with another matches no earlier use.

    Which of the two a job would read depends on how the job spells it.
    """
    counts = Counter(name_key(column.name) for column in dataset.columns)
    return {
        use._replace(is_clear=counts[use.column] == 1)
        for use in _named(roles)
        if counts[use.column]
    }


def _named(roles: Mapping[str, Iterable[str]]) -> set[Use]:
    return {Use(role, name_key(name)) for role, names in roles.items() for name in names}


def _earlier_uses(conn: Connection, model: str, dataset_id: str) -> tuple[set[Use], set[Use]]:
    """What the model's versions used of the dataset, and the identifiers that they left out."""
    used: set[Use] = set()
    identifiers: set[Use] = set()
    query = select(*versions.c["dataset_id", "recipe", "summary", "job_id"]).filter_by(model=model)
    for trained_on, recipe, summary, job_id in conn.execute(query):
        if dataset_id in (trained_on, recipe["validation_dataset_id"]):
            inputs = _input_roles(summary)
            # A policy that was changed without a job has read nothing, whatever it names.
            ruled = [*inputs[FEATURE], *(inputs[RULED] if job_id else ())]
            used |= _named(_roles(Recipe(**recipe), inputs[FEATURE]) | {RULED: ruled})
            left_out = (n["feature"] for n in summary["notices"] if n["code"] == "id_column")
            identifiers |= _named({FEATURE: left_out})
            repeating = (n["feature"] for n in summary["notices"] if n["code"] == "id_group")
            used |= _named({GROUP: repeating})
    return used, identifiers - used


def _require(caller: Caller, new_uses: set[Use]) -> None:
    if new_uses:
        role, column, _ = min(new_uses)
        detail = (
            f"The key {caller.name!r} may not read this dataset, so it may use only the columns "
            f"that the model's versions used, each in the same role. {quoted(column)} was not "
            f"{role}. Leave it out with ignore, or use a key that covers every model."
        )
        raise Problem(403, "column_not_allowed", detail, feature=column)
