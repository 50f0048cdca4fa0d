"""Plausible bounds for numbers and dates. A row with a value beyond them is a fallback.

They follow from a column's least and greatest value and its count of values, so row order cannot
change them, and a stream can keep them. They are wide: they catch a missing code or a wrong unit,
and let growth pass.
"""

import sys
from dataclasses import replace
from datetime import date
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from math import ceil, floor, inf

import numpy as np

from whytree.core.arrays import Ints
from whytree.core.data.encoding import EncodedTable
from whytree.core.data.features import MICROSECONDS_A_DAY, Feature
from whytree.core.data.schema import Schema

_FEW_VALUES = 100
"""With fewer, the margin grows in proportion. Under a tail as heavy as 1 / x, a new value exceeds m
times the greatest of n with a chance of 1 / (m * n). That stays under 0.1% at a margin of 10."""

_VALUES_FOR_A_SIGN = 500
"""Whatever the distribution, a new value is below all of n others with a chance under 1 / n."""

_LEAST_DAYS, _SHARE_OF_PERIOD = 3 * 365.25, 0.2  # a date's scale; dates have no meaningful zero
_FIRST_DAY, _LAST_DAY = ((day - date(1970, 1, 1)).days for day in (date.min, date.max))
_DOWN, _UP = Context(2, ROUND_FLOOR), Context(2, ROUND_CEILING)  # two digits are easy to read


def bounded_schema(schema: Schema, table: EncodedTable, rows: Ints, margin: float | None) -> Schema:
    """With bounds from these rows alone, so that held-out rows cannot widen them."""
    if margin is None:
        return schema
    features = []
    for feature, column in zip(schema.features, table.columns, strict=True):
        if feature.low is not None and feature.high is not None:
            low, high, values = feature.low, feature.high, column
            if len(rows) < table.rows:
                values = column[rows]
                low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
            count = np.count_nonzero(values == values) if feature.has_missing else len(values)
            if count:
                feature = with_bounds(feature, low, high, int(count), margin)
        features.append(feature)
    return replace(schema, features=tuple(features))


def with_bounds(feature: Feature, low: float, high: float, count: int, margin: float) -> Feature:
    """The feature, bounded by `count` values whose codes go from `low` to `high`."""
    margin *= max(_FEW_VALUES / count, 1)
    if feature.kind == "date":
        return replace(feature, bounds=_date_bounds(low, high, margin, feature.has_time))
    # The size counts beside the spread, so that a narrow or constant column, such as a year, can
    # move. A column of zeros has neither, and says nothing of how large a value may be.
    scale = max(high - low, abs(low), abs(high))
    reach = margin * scale if scale else inf
    least, most = _rounded(low - reach, _DOWN), _rounded(high + reach, _UP)
    if low >= 0 and count >= _VALUES_FOR_A_SIGN:
        least = max(least, 0.0)
    return replace(feature, bounds=(least, most))


def _date_bounds(low: float, high: float, margin: float, has_time: bool) -> tuple[float, float]:
    """Midnights within the calendar. With times, the last may be the one that ends it."""
    day = MICROSECONDS_A_DAY if has_time else 1
    reach = margin * max(_SHARE_OF_PERIOD * (high - low) / day, _LEAST_DAYS)
    first = floor(max(low / day - reach, _FIRST_DAY))
    last = ceil(min(high / day + reach, _LAST_DAY + has_time))
    return float(first * day), float(last * day)


def _rounded(bound: float, context: Context) -> float:
    rounded = float(context.plus(Decimal(repr(bound))))
    return min(max(rounded, -sys.float_info.max), sys.float_info.max) + 0.0
