"""Finds a model's columns in a dataset. Next week's export may spell `Class` as `CLASS`."""

from collections.abc import Iterable, Sequence

import polars as pl

from whytree.core.data.features import Label
from whytree.core.data.reading import Reading
from whytree.core.data.schema import Schema
from whytree.service.datasets import reading
from whytree.service.datasets.packing import kind_of, with_zones
from whytree.service.datasets.reading import labels
from whytree.service.datasets.reading.header import match_names
from whytree.service.schemas.training import TrainingPlan
from whytree.service.training.later_tables import (
    Readings,
    as_labelled,
    check_alike,
    read_like,
    scored_readings,
)


def respelled(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """The frame, with each column that one of `names` means under that very name."""
    return frame.rename(_renaming(frame.columns, names))


def _renaming(columns: Sequence[str], names: Iterable[str]) -> dict[str, str]:
    wanted = dict.fromkeys(names)
    found = {old: new for new, old in match_names(wanted, columns).items()}
    return {old: new for old, new in found.items() if old not in wanted}


def renamed(
    frame: pl.DataFrame, readings: Readings, names: Iterable[str]
) -> tuple[pl.DataFrame, dict[str, Reading]]:
    """`respelled`, for a frame and its readings."""
    new = _renaming(frame.columns, names)
    return frame.rename(new), {new.get(name, name): own for name, own in readings.items()}


def inherited_readings(frame: pl.DataFrame, plan: TrainingPlan) -> dict[str, Reading]:
    """The parent's readings. With new inputs, only a column's missing values and spellings last."""
    unscored, found = plan.recipe.not_inputs, {}
    for name in plan.readings.keys() & set(frame.columns):
        own = plan.readings[name]
        if kind_of(frame.schema[name]) != own.kind and (plan.accept_new_inputs or name in unscored):
            continue
        lasting = Reading(own.kind, own.missing, own.missing_codes, own.spellings)
        found[name] = lasting if plan.accept_new_inputs else own
    return found


def with_labels(frame: pl.DataFrame, name: str, known: Iterable[Label] | None) -> pl.DataFrame:
    """The frame, with each label in that column that means one of `known` spelled like it.

    Spellings that the upload kept apart, such as the ratings Aa and AA, stay apart.
    """
    texts = [label for label in known or () if isinstance(label, str)]
    if not texts or frame.schema.get(name) != pl.String:
        return frame
    found = frame[name].drop_nulls().unique()
    found = found.filter(labels.folded(found).is_unique())
    return frame.with_columns(frame[name].replace(found, labels.respelled(found, pl.Series(texts))))


def with_categories(frame: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """The frame, with its categories spelled as a model spells them."""
    for feature in schema.features:
        frame = with_labels(frame, feature.name, feature.categories)
    return frame


def spelled_like(columns: Sequence[str], plan: TrainingPlan) -> TrainingPlan:
    """The plan, naming columns as its parent version does, or else as the dataset's `columns` do.

    Callers send rows with those names, whatever letter case the job was typed in.
    """
    recipe = plan.recipe
    levels = recipe.params.get("ordered") or {}
    given = [recipe.target, recipe.weight or "", *recipe.not_features, *levels]
    monotone = recipe.params.get("monotone") or {}
    constrained = {way: monotone[way] for way in ("raises", "lowers") if way in monotone}
    given += [name for names in constrained.values() for name in names]
    given += recipe.monitor_groups
    inherited = match_names(given, [*plan.inputs, *plan.other_columns])
    found = match_names([*given, *inherited.values()], columns)

    def spelled(name: str) -> str:
        if name in inherited and found.get(inherited[name]) == found.get(name):
            return inherited[name]
        return found.get(name, name)

    respelled = {
        "ordered": {spelled(name): levels[name] for name in levels},
        "monotone": monotone | {way: list(map(spelled, constrained[way])) for way in constrained},
    }
    names = {
        "params": recipe.params | {name: value for name, value in respelled.items() if value},
        "target": spelled(recipe.target),
        "weight": recipe.weight and spelled(recipe.weight),
        "time": recipe.time and spelled(recipe.time),
        "group": recipe.group and spelled(recipe.group),
        "ignore": list(map(spelled, recipe.ignore)),
        "monitor": list(map(spelled, recipe.monitor)),
        "monitor_groups": {spelled(name): each for name, each in recipe.monitor_groups.items()},
    }
    return plan.model_copy(update={"recipe": recipe.model_copy(update=names)})


def planned_names(plan: TrainingPlan) -> list[str]:
    recipe = plan.recipe
    return [recipe.target, *filter(None, [recipe.weight]), *recipe.not_features, *plan.inputs]


def as_planned(frame: pl.DataFrame, plan: TrainingPlan) -> pl.DataFrame:
    """A dataset with its columns under the names and types that a training job expects."""
    recipe = plan.recipe
    weight = [] if recipe.weight is None else [recipe.weight]
    frame = respelled(frame, planned_names(plan))
    frame = read_like(frame, readings := inherited_readings(frame, plan))
    unread = {recipe.target, *weight, *recipe.not_inputs, *readings}
    frame = reading.conform(frame, {n: kind for n, kind in plan.kinds.items() if n not in unread})
    frame = with_labels(frame, recipe.target, plan.classes)
    # They stay in the recipe, so that they are ignored again if they come back.
    present = {*frame.columns, *recipe.operands}
    absent = [name for name in plan.may_lack if name not in present]
    return frame.with_columns(pl.lit(None).alias(name) for name in dict.fromkeys(absent))


def names_as_planned(columns: Sequence[str], plan: TrainingPlan) -> list[str]:
    """The columns that `as_planned` would give a dataset, without loading it."""
    return as_planned(
        pl.DataFrame(schema=columns), plan.model_copy(update={"kinds": {}, "readings": {}})
    ).columns


def read_by(
    schema: Schema, frame: pl.DataFrame, readings: Readings | None = None, target: str | None = None
) -> pl.DataFrame:
    """A dataset with the names, types and readings of a model, whatever its upload guessed.

    With the dataset's own `readings`, one that cannot mean the same is refused.
    """
    frame, own = renamed(frame, readings or {}, (*schema.input_names, *schema.other_columns))
    frame = as_labelled(frame, own, schema)
    if readings is not None:
        check_alike(frame, own, schema, target)
    kinds = {f.name: f.kind for f in schema.inputs if f.reading is None}
    frame = reading.conform(read_like(frame, scored_readings(schema, target)), kinds)
    return with_zones(frame, {f.name: f.reading for f in schema.features if f.reading})
