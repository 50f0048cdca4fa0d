"""A stream's vocabulary: the features, categories and classes seen so far.

Categories and classes are numbered as they arrive, so that no code ever changes its meaning.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.data import sources
from whytree.core.data.encoding import (
    EncodedTable,
    column_places,
    encode_column,
)
from whytree.core.data.features import MICROSECONDS_A_DAY, Feature, Label, is_missing, text_of
from whytree.core.data.schema import Schema
from whytree.core.data.type_inference import check_levels, infer_feature, ordinal_feature
from whytree.core.errors import DataError
from whytree.core.kernels.columns import HIGH, LOW, MISSING
from whytree.core.learn.streaming.parameters import StreamParameters
from whytree.core.learn.targets import read_classes
from whytree.core.learn.training_set import (
    check_sizes,
    declared_columns,
    summarise_table,
    with_summary,
)
from whytree.core.thread_pool import ThreadPool

MOST_CLASSES = 256
_WEIGHT_RANGE = 1e-50, 1e50  # products of sums of weights must neither overflow nor vanish


class Rows(NamedTuple):
    """A batch as codes, without its rows of no weight."""

    table: EncodedTable
    labels: Ints
    weights: Floats


@dataclass(frozen=True)
class Vocabulary:
    """A column counts as categorical, with no categories, until its first value arrives."""

    schema: Schema
    """Dates count microseconds here, since a time of day may yet come."""
    target: str
    declared: frozenset[str]
    ordinals: Mapping[str, Feature]
    """The ordered categories. Their levels are fixed at the start, and `schema` has their codes."""
    counts: tuple[int, ...]
    """How many values each feature has had."""
    timed: frozenset[str] = frozenset()
    """The dates that have shown a time of day."""
    arrived: tuple[Label, ...] = ()
    classes: tuple[Label, ...] = ()
    """Sorted, and with those that were announced but have not arrived."""

    @classmethod
    def blank(cls, source: sources.Source, target: str, params: StreamParameters) -> Self:
        names = source.column_names
        declared_columns(ordered := params.ordered or {}, names, "ordered")
        ordinals = {
            name: feature
            for place, name in enumerate(names)
            if (feature := ordinal_feature(name, source.column(place), ordered.get(name)))
        }
        features = tuple(Feature(name, "category") for name in names)
        declared = declared_columns(params.categorical_features, names)
        schema = Schema(features, names, named=bool(source.names))
        return cls(schema, target, frozenset(declared), ordinals, (0,) * len(names))

    def with_classes(self, values: list[Label]) -> Self:
        """The first classes settle their type: after 0 and 1, a label of 2.0 is the class 2."""
        if self.classes and type(self.classes[0]) is int:
            values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
        named = [*self.classes, *values]
        try:
            classes, _ = read_classes(self.target, sources.Coded(np.empty(0, np.int64), named))
        except DataError as error:
            if error.code != "single_class":  # a stream may well begin with one
                raise
            classes = (named[0],)
        if len(classes) > MOST_CLASSES:
            message = f"{self.target!r} has over {MOST_CLASSES} classes, the limit for a stream."
            raise DataError(message, "too_many_classes", self.target)
        return replace(self, classes=classes)

    def read(
        self,
        source: sources.Source,
        outcomes: sources.Column,
        weights: Floats | None,
        most_categories: int,
    ) -> tuple[Self, Rows]:
        """A batch, and the vocabulary that includes it. This one is left as it was."""
        check_sizes(source, outcomes, weights, self.target)
        places = column_places(self.schema, source, "HoeffdingClassifier")
        kept, weights = _weighted_rows(weights, source.rows)
        known = self.with_classes(sources.as_coded(outcomes).values)
        outcomes = sources.as_coded(sources.take(outcomes, kept))
        arrived = tuple(dict.fromkeys([*self.arrived, *_as_they_come(outcomes)]))
        labels = np.array([arrived.index(value) for value in outcomes.values], np.int32)

        features, columns, timed = [], [], set(self.timed)
        for feature in self.schema.features:
            column: sources.Column = np.full(len(weights), np.nan)
            if feature.name in places:
                column = sources.take(source.column(places[feature.name]), kept)
            if ordinal := self.ordinals.get(feature.name):
                codes = encode_column(ordinal, column)
                check_levels(ordinal, column, codes)
                column = codes
            if isinstance(column, sources.Coded) and column.untyped and _may_hold_numbers(feature):
                column = sources.nan_as_missing(column)
            feature = self._extended(feature, column, most_categories)
            features.append(feature)
            columns.append(encode_column(feature, column))
            if feature.kind == "date" and _shows_time(column, columns[-1]):
                timed.add(feature.name)
        table = EncodedTable(columns, len(weights))
        if table.rows:
            features = list(
                map(_widened, features, summarise_table(table, ThreadPool(1))[0].tolist())
            )
        schema = replace(self.schema, features=tuple(features))
        added = (int(np.count_nonzero(codes == codes)) for codes in columns)
        counts = tuple(map(add, self.counts, added))
        known = replace(
            known, schema=schema, counts=counts, timed=frozenset(timed), arrived=arrived
        )
        return known, Rows(table, labels[outcomes.positions], weights)

    def _extended(self, feature: Feature, column: sources.Column, most: int) -> Feature:
        """The feature with its kind settled, if the column has a value, and its new categories."""
        if feature.kind != "category" or len(feature.categories) >= most:
            return feature
        reader = feature
        if not feature.categories:
            if sources.missing_rows(column).all():
                return feature
            is_declared = feature.name in self.declared and feature.name not in self.ordinals
            reader = infer_feature(feature.name, column, is_declared)
            if reader.kind != "category":
                return replace(
                    reader, has_missing=feature.has_missing, has_time=reader.kind == "date"
                )
        categories = dict.fromkeys(feature.categories)
        for value in _as_they_come(sources.as_coded(column)):
            if len(categories) < most and not is_missing(value):
                label: Any = reader.clean(value)  # refuses a value of the wrong type
                categories[label if reader.holds_numbers else text_of(value)] = None
        if len(categories) == len(feature.categories):
            return feature
        return replace(feature, categories=tuple(categories))


def first_rows(codes: Ints, size: int) -> Ints:
    """The row where each code first comes, or the number of rows for one that does not."""
    first = np.full(size, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first


def _may_hold_numbers(feature: Feature) -> bool:
    return feature.holds_numbers or (feature.kind == "category" and not feature.categories)


def _as_they_come(column: sources.Coded) -> list[Label]:
    order = np.argsort(first_rows(column.positions, len(column.values)))
    return [column.values[at] for at in order.tolist()]


def _weighted_rows(weights: Floats | None, rows: int) -> tuple[Ints | None, Floats]:
    if weights is None:
        return None, np.ones(rows)
    kept, (least, most) = np.flatnonzero(weights), _WEIGHT_RANGE
    weights = weights[kept]
    if ((weights < least) | (weights > most)).any():
        message = f"Every weight must be 0, or between {least} and {most}. Rescale them."
        raise DataError(message, "invalid_weight", "sample_weight")
    return None if len(kept) == rows else kept, weights


def _shows_time(column: sources.Column, codes: Floats) -> bool:
    """Whether any date has a time of day, in UTC or in its own time zone."""
    written = column.values if isinstance(column, sources.Coded) else []
    local = (getattr(value, "hour", 0) or getattr(value, "minute", 0) for value in written)
    return bool((codes % MICROSECONDS_A_DAY > 0).any()) or any(part > 0 for part in local)


def _widened(feature: Feature, summary: list[float]) -> Feature:
    if feature.low is not None and feature.high is not None:
        summary[LOW] = min(summary[LOW], feature.low)
        summary[HIGH] = max(summary[HIGH], feature.high)
    summary[MISSING] += feature.has_missing
    widened = with_summary(feature, summary)
    return feature if widened == feature else widened  # the old one has cached look-up tables
