"""Puts a column's values into the bins of its histogram, the same way in training and live."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, Context
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.data.encoding import encode_column
from whytree.core.data.features import UNSEEN, Feature, Label, text_of
from whytree.core.data.reading import Reading
from whytree.core.errors import DataError
from whytree.core.report.decision_types import BinKind
from whytree.service.registry.baselines import Histogram

_SHORT_DIGITS = 6
MOST_ROWS_FOR_EDGES = 100_000
_UNREADABLE = np.inf  # a code that no value has
_PLAIN_NUMBERS = {int, float, type(None)}


class Bin(NamedTuple):
    label: str
    kind: BinKind


class Binner:
    """`feature` is None for a monitored column, which the model has no range or categories for."""

    def __init__(
        self, histogram: Histogram, feature: Feature | None = None, reading: Reading | None = None
    ) -> None:
        self.histogram = histogram
        self._is_feature = feature is not None
        self.feature = feature or Feature(
            histogram.name,
            histogram.kind,
            tuple(histogram.categories),
            has_time=histogram.has_time,
            reading=reading,
        )
        self.bins = [Bin(label, "values") for label in self._labels()]
        self._other, self._missing, self._unseen = range(len(self.bins), len(self.bins) + 3)
        self.bins += [Bin("other", "other"), Bin("missing", "missing"), Bin("unseen", "unseen")]

    def place(self, rows: Sequence[dict[str, Any]]) -> Ints:
        """The bin of each row, from its value as the caller sent it."""
        return self.place_codes(codes_in(rows, self.feature))

    def place_codes(self, codes: Floats) -> Ints:
        feature = self.feature
        if feature.is_ordered:
            places = np.zeros(len(codes), np.int16)
            for edge in self.histogram.edges:  # with so few, this beats a binary search
                places += codes > edge
            if known := feature.training_range:
                places[(codes < known[0]) | (codes > known[1])] = self._unseen
        else:
            places = np.full(len(codes), self._other)
            categories = self.histogram.categories
            members = self.histogram.members or range(len(categories))
            for place, category in zip(members, categories, strict=True):
                places[codes == feature.codes[category]] = place
            if self._is_feature:
                places[codes == UNSEEN] = self._unseen
        places[codes == _UNREADABLE] = self._unseen
        places[np.isnan(codes)] = self._missing
        return places

    def count(self, places: Ints) -> list[int]:
        counts: list[int] = np.bincount(places, minlength=len(self.bins)).tolist()
        return counts

    def _labels(self) -> list[str]:
        if self.histogram.labels:
            return self.histogram.labels
        if not self.feature.is_ordered:
            return [text_of(category) for category in self.histogram.categories]
        edges = [text_of(self.feature.decode(edge)) for edge in self.histogram.edges]
        if not edges:
            return ["any value"]
        between = [f"> {low} and <= {high}" for low, high in pairwise(edges)]
        return [f"<= {edges[0]}", *between, f"> {edges[-1]}"]


def codes_in(rows: Sequence[dict[str, Any]], feature: Feature) -> Floats:
    """Of an input's values, as callers sent them."""
    name = feature.name
    values = [row.get(name) for row in rows]
    if feature.kind == "number" and set(map(type, values)) <= _PLAIN_NUMBERS:
        return encode_column(feature, np.array(values, np.float64))
    of_text = cache(code := partial(_code, feature))
    return np.array([of_text(v) if type(v) is str else code(v) for v in values], np.float64)


def _code(feature: Feature, value: Any) -> float:
    try:
        return feature.encode(feature.clean(value))
    except DataError:  # nothing checks a monitored column when a row is decided
        return _UNREADABLE


def choose_bins(
    feature: Feature, codes: Floats, ranges: int, most: int, fewest_rows: int
) -> Histogram:
    histogram = Histogram(name=feature.name, kind=feature.kind, has_time=feature.has_time)
    present = codes[~np.isnan(codes)]
    if feature.is_ordered:
        histogram.edges = _edges(present, ranges, feature.kind == "number")
    else:
        histogram.categories = _commonest(feature, present, most, fewest_rows)
    return histogram


def _edges(codes: Floats, ranges: int, may_round: bool) -> list[float]:
    """Quantiles. A value that would fill a range, such as a common 0, gets one to itself."""
    if len(codes) > MOST_ROWS_FOR_EDGES:
        codes = np.random.default_rng(0).choice(codes, MOST_ROWS_FOR_EDGES)
    values, counts = np.unique(codes, return_counts=True)
    is_edge = np.full(len(values), len(values) <= ranges)
    if len(values) > ranges:
        is_edge[np.searchsorted(counts.cumsum(), np.arange(1, ranges) * len(codes) / ranges)] = True
        is_edge[:-1] |= counts[1:] > len(codes) / ranges
    lows, highs = values[:-1][is_edge[:-1]].tolist(), values[1:][is_edge[:-1]].tolist()
    return list(map(_short, lows, highs) if may_round else lows)


def _short(low: float, high: float) -> float:
    """A number of few digits that parts the same rows as `low` does: 98.9584, for 98.958333…"""
    for digits in range(_SHORT_DIGITS, 17):
        rounded = Context(digits, ROUND_CEILING).create_decimal(repr(low))
        if float(rounded) < high:
            return float(rounded)
    return low


def _commonest(feature: Feature, codes: Floats, most: int, fewest_rows: int) -> list[Label]:
    counts = np.bincount(codes[codes != UNSEEN].astype(np.int64), minlength=len(feature.categories))
    counts = counts[: len(feature.categories)]  # without the pool, whose rows count as other
    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    return [feature.categories[code] for code in kept if counts[code] >= fewest_rows]
