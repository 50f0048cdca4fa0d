"""How far a value is from a span, and a value inside the span that a person would accept."""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import count

from whytree.core.data.features import Clean, Feature
from whytree.core.model.regions import Span

_DATE_STEPS = (60_000_000, 1_000_000, 1)
"""A minute, a second and a microsecond."""


def distance(feature: Feature, span: Span, value: Clean) -> float:
    """From a value outside a span to its nearer limit, as a share of the training range.

    Between ordered categories it is a share of their levels. Any other change counts as 1: to
    another category, or from or to missing.
    """
    if feature.is_ordinal and span.categories and value in feature.codes:
        steps = feature.encode(nearest_value(feature, span, value)) - feature.encode(value)
        return abs(steps) / (len(feature.categories) - 1)
    if value is None or not (span.present and feature.is_ordered):
        return 1.0
    low, high = _range(feature)
    gap = abs(Fraction(feature.encode(value)) - Fraction(_limit(feature, span, value)))
    return float(min(gap / (Fraction(high) - Fraction(low) or 1), Fraction(1e300)))


def nearest_value(feature: Feature, span: Span, value: Clean) -> Clean:
    """A round value just inside the span, on the side of `value`, or central if that is missing."""
    if not span.present:
        return None
    if feature.is_ordinal and span.categories and value in feature.codes:
        own = feature.encode(value)
        return min(span.categories, key=lambda level: abs(feature.codes[level] - own))
    if span.categories:
        return span.categories[0]
    if feature.has_pool:
        return next(filter(span.holds, feature.categories), _pooled_value(feature))
    low, high = _range(feature)
    floor = low if span.above is None else feature.encode(span.above)
    ceiling = high if span.up_to is None else feature.encode(span.up_to)
    aim = floor / 2 + ceiling / 2 if value is None else _limit(feature, span, value)
    exact = Fraction(repr(aim))
    missing_codes = feature.reading.missing_codes if feature.reading else ()
    for step in _steps(feature, aim, value):
        below = exact // step * step
        beside_a_code = (below - step, below + 2 * step) if missing_codes else ()
        for code in (below, below + step, *beside_a_code):
            is_usable = low <= code <= high and float(code) not in missing_codes
            if is_usable and span.holds(candidate := feature.decode(float(code))):
                return candidate
    return feature.decode(ceiling if ceiling > floor else math.nextafter(floor, math.inf))


def nearest_seen(feature: Feature, value: Clean) -> tuple[Clean, float]:
    """For a value outside the training range: its nearer end, and the `distance` to that."""
    low, high = map(feature.decode, _range(feature))
    span = Span(feature.name, low, high)
    return feature.decode(_limit(feature, span, value)), distance(feature, span, value)


def _pooled_value(feature: Feature) -> Clean:
    """A made-up value that stands for all those in the pool, whose names are not kept."""
    made_up = count() if feature.holds_numbers else (f"(a rare value{'!' * at})" for at in count())
    return next(v for v in made_up if feature.encode(feature.clean(v)) == feature.unknown_code)


def _limit(feature: Feature, span: Span, value: Clean) -> float:
    is_too_high = span.up_to is not None and value > span.up_to
    return feature.encode(span.up_to if is_too_high else span.above)


def _steps(feature: Feature, aim: float, value: Clean) -> Iterator[Fraction]:
    """Grids to look for a value on, from the coarsest that is fine enough."""
    if feature.kind == "date":
        yield from map(Fraction, _DATE_STEPS if feature.has_time else (1,))
        return
    low, high = _range(feature)
    reach = high / 2 - low / 2
    is_whole = value is None or float(value).is_integer()
    # Whole numbers have whole ends to their range, and thresholds on or midway between them.
    looks_whole = all(end.is_integer() for end in (low, high, 2 * aim))
    if is_whole and (looks_whole or reach >= 5):
        yield Fraction(1)
    scale = min(abs(aim) or 1.0, 2 * reach or 1.0, 100.0)
    coarsest = math.floor(round(math.log10(scale), 3)) - 2
    yield from (Fraction(10) ** (coarsest - finer) for finer in range(17))


def _range(feature: Feature) -> tuple[float, float]:
    return float(feature.low or 0), float(feature.high or 0)
