"""Finds a model's columns in a dataset. Next week's export may spell `Class` as `CLASS`."""

from collections.abc import Iterable, Sequence

import polars as pl

from whytree.core.data.features import Label
from whytree.core.data.schema import Schema
from whytree.service.datasets import reading
from whytree.service.datasets.reading import labels
from whytree.service.datasets.reading.header import match_names
from whytree.service.schemas.training import TrainingPlan


def respelled(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """The frame, with each column that one of `names` means under that very name."""
    wanted = dict.fromkeys(names)
    found = {old: new for new, old in match_names(wanted, frame.columns).items()}
    return frame.rename({old: new for old, new in found.items() if old not in wanted})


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


def spelled_like(columns: Sequence[str], order: TrainingPlan) -> TrainingPlan:
    """The order, naming columns as its parent version does, or else as the dataset's `columns` do.

    Callers send rows with those names, whatever letter case the job was typed in.
    """
    recipe = order.recipe
    levels = recipe.params.get("ordered") or {}
    given = [recipe.target, recipe.weight or "", *recipe.not_features, *levels]
    inherited = match_names(given, [*order.inputs, *order.other_columns])
    found = match_names([*given, *inherited.values()], columns)

    def spelled(name: str) -> str:
        if name in inherited and found.get(inherited[name]) == found.get(name):
            return inherited[name]
        return found.get(name, name)

    ordered = {spelled(name): levels[name] for name in levels}
    names = {
        "params": recipe.params | ({"ordered": ordered} if ordered else {}),
        "target": spelled(recipe.target),
        "weight": recipe.weight and spelled(recipe.weight),
        "ignore": list(map(spelled, recipe.ignore)),
        "monitor": list(map(spelled, recipe.monitor)),
    }
    return order.model_copy(update={"recipe": recipe.model_copy(update=names)})


def as_ordered(frame: pl.DataFrame, order: TrainingPlan) -> pl.DataFrame:
    """A dataset with its columns under the names and types that a training job expects."""
    recipe = order.recipe
    weight = [] if recipe.weight is None else [recipe.weight]
    frame = respelled(frame, [recipe.target, *weight, *recipe.not_features, *order.inputs])
    unread = {recipe.target, *weight, *recipe.not_features}
    frame = reading.conform(frame, {n: kind for n, kind in order.kinds.items() if n not in unread})
    frame = with_labels(frame, recipe.target, order.classes)
    # They stay in the recipe, so that they are ignored again if they come back.
    present = set(frame.columns)
    absent = [name for name in order.may_lack if name not in present]
    return frame.with_columns(pl.lit(None).alias(name) for name in dict.fromkeys(absent))


def names_as_ordered(columns: Sequence[str], order: TrainingPlan) -> list[str]:
    """The columns that `as_ordered` would give a dataset, without loading it."""
    return as_ordered(pl.DataFrame(schema=columns), order.model_copy(update={"kinds": {}})).columns


def read_by(schema: Schema, frame: pl.DataFrame) -> pl.DataFrame:
    """A dataset with the names and types that a model expects, whatever its upload guessed."""
    kinds = {feature.name: feature.kind for feature in schema.features}
    return reading.conform(respelled(frame, (*kinds, *schema.other_columns)), kinds)
