"""Works out a model's inputs from the way in which a source's columns read them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.data.features import Feature, is_missing, is_number, quoted, tidy
from whytree.core.data.schema import Schema
from whytree.core.importing.source import UNLISTED, Column, Source, unsupported
from whytree.core.model.tree import NO_BRANCH, Tree


def features_of(source: Source, names: Sequence[str]) -> dict[int, Feature]:
    """By input, for those that reach the trees. They have no ranges yet."""
    asked, unanswered = set[int](), set[int]()
    for tree in source.trees:
        splits = tree.children[:, 0] >= 0
        asked.update(tree.column[splits].tolist())
        unanswered.update(tree.column[splits & (tree.missing_branch == NO_BRANCH)].tolist())
    columns: dict[int, list[Column]] = defaultdict(list)
    never_missing = set()
    for at, column in enumerate(source.columns):
        columns[column.input].append(column)
        filled = column.of(np.nan)
        is_new = filled != filled and at in asked and at in source.never_missing
        if filled is None or is_new or at in unanswered:
            never_missing.add(column.input)
    return {
        at: replace(
            _feature(names[at], columns[at]),
            has_missing=at not in never_missing,
            bounds=source.bounds.get(at),
        )
        for at in sorted(columns)
    }


def _feature(name: str, columns: Sequence[Column]) -> Feature:
    lists = [column.categories for column in columns]
    values = list(dict.fromkeys(value for own in lists for value in own or ()))
    if not values:
        return Feature(name, "number")
    if None in lists:
        what = f"A model that reads {name!r} both as a number and as a category"
        raise unsupported(what, "Give it to one transformer only.")
    if all(isinstance(value, bool) for value in values):
        return Feature(name, "boolean", (False, True))
    if all(map(is_number, values)):
        values = [value if isinstance(value, int) else tidy(value) for value in values]
    elif odd := [value for value in values if not isinstance(value, str) or is_missing(value)]:
        what = f"A model in which {name!r} has the category {quoted(odd[0])}"
        remedy = "Categories must be all text or all numbers, and a blank must be NaN."
        raise unsupported(what, remedy)
    has_pool = all(column.of(UNLISTED) is not None for column in columns)
    return Feature(name, "category", tuple(values), has_pool=has_pool)


def values_of(feature: Feature) -> list[Any]:
    """A value for each of its codes."""
    return [*feature.categories, *[UNLISTED] * feature.has_pool]


def schema_of(
    features: Sequence[Feature], names: Sequence[str], is_named: bool, trees: Sequence[Tree]
) -> Schema:
    asked = np.concatenate([tree.feature for tree in trees])
    thresholds = np.concatenate([tree.threshold for tree in trees])
    ranged = [
        _spanning(feature, thresholds[asked == at]) if feature.is_ordered else feature
        for at, feature in enumerate(features)
    ]
    read = {feature.name for feature in features}
    return Schema(tuple(ranged), tuple(names), tuple(n for n in names if n not in read), is_named)


def _spanning(feature: Feature, thresholds: Floats) -> Feature:
    """A range with room on both sides of every threshold. It is not negative without need."""
    finite = thresholds[np.isfinite(thresholds)]
    least, most = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    room = (most - least) / 4 or abs(most) / 4 or 1.0
    low, high = least - room, most + room
    if high > 0.5 and not 0 < least <= most < 0.5:
        low, high = float(np.floor(low)), float(np.ceil(high))
    return replace(feature, low=max(low, 0.0) if least >= 0 else low, high=high, has_range=False)
