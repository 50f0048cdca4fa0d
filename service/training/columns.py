"""Finds a model's columns in a dataset. Next week's export may spell `Class` as `CLASS`."""

from collections.abc import Iterable, Sequence

import polars as pl

from whytree.core.features import Label
from whytree.core.schema import Schema
from whytree.service.datasets import reading
from whytree.service.datasets.reading import labels
from whytree.service.schemas.training import TrainingOrder


def respelled(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """The frame, with each column that one of `names` means under that very name."""
    wanted, columns = dict.fromkeys(names), frame.columns
    found = {reading.match_name(name, columns): name for name in wanted}
    return frame.rename({old: new for old, new in found.items() if old and old not in wanted})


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


def spelled_like(columns: Sequence[str], order: TrainingOrder) -> TrainingOrder:
    """The order, naming columns as its parent version does, or else as the dataset's `columns` do.

    Callers send rows with those names, whatever letter case the job was typed in.
    """

    def spelled(name: str) -> str:
        found = reading.match_name(name, columns)
        inherited = reading.match_name(name, [*order.inputs, *order.other_columns])
        if inherited and reading.match_name(inherited, columns) == found:
            return inherited
        return found or name

    recipe = order.recipe
    names = {
        "target": spelled(recipe.target),
        "weight": recipe.weight and spelled(recipe.weight),
        "ignore": list(map(spelled, recipe.ignore)),
        "monitor": list(map(spelled, recipe.monitor)),
    }
    return order.model_copy(update={"recipe": recipe.model_copy(update=names)})


def as_ordered(frame: pl.DataFrame, order: TrainingOrder) -> pl.DataFrame:
    """A dataset with its columns under the names and types that a training job expects."""
    recipe = order.recipe
    weight = [] if recipe.weight is None else [recipe.weight]
    frame = respelled(frame, [recipe.target, *weight, *recipe.not_features, *order.inputs])
    unread = (recipe.target, *weight, *recipe.not_features)
    frame = reading.conform(frame, {n: kind for n, kind in order.kinds.items() if n not in unread})
    frame = with_labels(frame, recipe.target, order.classes)
    # They stay in the recipe, so that they are ignored again if they come back.
    absent = [name for name in order.may_lack if name not in frame.columns]
    return frame.with_columns(pl.lit(None).alias(name) for name in dict.fromkeys(absent))


def read_by(schema: Schema, frame: pl.DataFrame) -> pl.DataFrame:
    """A dataset with the names and types that a model expects, whatever its upload guessed."""
    kinds = {feature.name: feature.kind for feature in schema.features}
    return reading.conform(respelled(frame, (*kinds, *schema.other_columns)), kinds)
