"""What can be found wrong with a training job before it is queued."""

from collections.abc import Collection, Sequence

import polars as pl

from whytree.core.data.features import Feature, Label
from whytree.core.data.schema import Schema, suggestion
from whytree.core.data.sources import missing_rows, open_column
from whytree.core.errors import DataError, invalid_parameter
from whytree.core.learn import targets
from whytree.core.learn.derived import check_formulas
from whytree.core.learn.fold_columns import Groups, Times
from whytree.core.learn.parameters import Parameters
from whytree.core.model.policy import Policy
from whytree.core.model.policy_checks import check_policy
from whytree.core.model.rules.checks import check_rules
from whytree.core.model.rules.inputs import with_rules_on
from whytree.core.model.rules.rulebook import Rulebook
from whytree.service.datasets.packing import kind_of
from whytree.service.datasets.reading.header import match_name
from whytree.service.infra.limits import Limits
from whytree.service.monitoring.groups import group_histogram
from whytree.service.schemas.datasets import Dataset
from whytree.service.schemas.training import Recipe, TrainingPlan


def check_frame(recipe: Recipe, frame: pl.DataFrame, limits: Limits) -> None:
    check_columns(recipe, frame.columns)
    _check_target(recipe, frame, limits)
    if recipe.weight is not None:
        weights = frame[recipe.weight].filter(~missing_rows(open_column(frame[recipe.target])))
        targets.read_weights(recipe.weight, open_column(weights))
    if recipe.time is not None:
        Times.of(recipe.time, open_column(frame[recipe.time]))
    if recipe.group is not None:
        Groups.of(recipe.group, open_column(frame[recipe.group]))
    for name, given in recipe.monitor_groups.items():
        group_histogram(frame[name], given)


def check_columns(recipe: Recipe, columns: Collection[str]) -> None:
    """Every column that the recipe names is there, and some column is left to learn from."""
    params = Parameters.of(recipe.params)
    categorical = params.categorical_features or ()
    for_folds = {"time": recipe.time, "group": recipe.group}
    named = {
        "target": [recipe.target],
        "weight": [] if recipe.weight is None else [recipe.weight],
        **{field: [name] for field, name in for_folds.items() if name is not None},
        "keep_features": list(params.keep_features or ()),
        "ignore": [*recipe.ignore, *(params.ignore or ())],
        "monitor": recipe.monitor,
        "monitor_groups": list(recipe.monitor_groups),
        "categorical_features": [name for name in categorical if isinstance(name, str)],
    }
    if params.monotone:
        named["monotone"] = [n for n in params.monotone.signs if n not in (params.derive or ())]
    for field, names in named.items():
        for name in names:
            if name not in columns:
                hint = suggestion(name, columns) or f" It has {list(columns)[:20]}."
                message = f"{field} names {name!r:.200}, but the dataset has no such column.{hint}"
                raise DataError(message, "unknown_column", name)
    if recipe.weight == recipe.target:
        raise invalid_parameter("The target cannot be the weight too.", "weight")
    for field, column in for_folds.items():
        if column is not None and column in (recipe.target, recipe.weight):
            message = f"The {field} cannot be the target or the weight too."
            raise invalid_parameter(message, field)
    if recipe.target in recipe.monitor:
        raise invalid_parameter("The target cannot be monitored.", "monitor")
    unused = {recipe.target, recipe.weight, *recipe.not_features}.difference(recipe.monitor)
    for name in recipe.monitor_groups:
        if name in unused:
            message = f"monitor_groups names {name!r:.200}, which is no feature. Add it to monitor."
            raise invalid_parameter(message, "monitor_groups")
    unscored = {recipe.target: "the target", recipe.weight: "the weight", recipe.group: "the group"}
    unscored |= dict.fromkeys(recipe.monitor, "only monitored")
    check_formulas(params.derive or {}, columns, unscored)
    if not set(columns) - {recipe.target, recipe.weight, *recipe.not_inputs}:
        raise DataError("No column is left to learn from beside the target.", "no_features")


def check_validation(plan: TrainingPlan, validation: Dataset) -> None:
    target = plan.recipe.target
    if validation.id == plan.dataset_id:
        message = "validation_dataset_id is the training dataset. Give rows that it does not hold."
        raise invalid_parameter(message, "validation_dataset_id")
    if match_name(target, [column.name for column in validation.columns]) is None:
        message = f"The validation dataset has no column {target!r}, which is the target."
        raise DataError(message, "unknown_column", target)


def _check_target(recipe: Recipe, frame: pl.DataFrame, limits: Limits) -> None:
    """The target has something to learn, and the parameters and the policy suit it."""
    name, values = recipe.target, frame[recipe.target].drop_nulls()
    if values.is_empty():
        raise DataError(f"The target {name!r} is empty in every row.", "missing_target", name)
    classes = None
    if (recipe.task or targets.infer_task(name, open_column(values))) != "regression":
        check_class_count(name, values.n_unique(), limits)
        classes = values.unique().sort().to_list()
    params = Parameters.of(recipe.params)
    params.criterion_for(regression=classes is None)
    if params.monotone:
        params.monotone.outputs(classes)
    if recipe.policy:
        columns = Schema(
            features=(), columns=(), other_columns=(*frame.columns, *(params.derive or ()))
        )
        check_policy(recipe.policy, columns, classes, params.class_weight is not None)
        _check_rules(recipe.policy, name, classes, _plain_schema(frame, params, recipe.policy))


def _plain_schema(frame: pl.DataFrame, params: Parameters, policy: Policy) -> Schema:
    """The columns that are sure to be read as numbers. The others are `other_columns`."""
    declared = {*(params.categorical_features or ()), *(params.ordered or ()), *policy.inputs}
    kinds = {column.name: kind_of(column.dtype) for column in frame}
    if any(isinstance(each, int) for each in declared):
        declared = set(kinds)
    numbers = [name for name in kinds if kinds[name] == "number" and name not in declared]
    numbers += [name for name in params.derive or () if name not in kinds]
    features = tuple(Feature(name, "number") for name in numbers)
    return Schema(features, (), tuple(name for name in kinds if name not in numbers))


def _check_rules(
    policy: Policy, target: str, classes: Sequence[Label] | None, schema: Schema
) -> None:
    """Of the rules on numbers and on new inputs. Training checks the rest when it starts."""
    known = with_rules_on(policy, set(policy.named_inputs).difference(schema.other_columns))
    check_rules(Rulebook.of(known, schema), known, target, classes)


def check_class_count(target: str, count: int, limits: Limits) -> None:
    if count == 1:
        message = f"The target {target!r} has only one class. A tree needs two to tell apart."
        raise DataError(message, "single_class", target)
    if count > limits.classes:
        message = (
            f"The target {target!r} has {count:,} classes, and the limit is {limits.classes:,}. "
            "Check that it is the right column, or raise WHYTREE_LIMITS__CLASSES."
        )
        raise DataError(message, "too_many_classes", target)


def check_categories(schema: Schema, limits: Limits) -> None:
    for feature in schema.features:
        if len(feature.categories) > limits.categories:
            message = (
                f"{feature.name!r} has {len(feature.categories):,} categories, and the limit is "
                f"{limits.categories:,}. Add it to ignore, or raise WHYTREE_LIMITS__CATEGORIES."
            )
            raise DataError(message, "too_many_categories", feature.name)
