"""How far a value is from a span, and a value inside the span that a person would accept."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import count

from whytree.core.data.features import Clean, Feature
from whytree.core.model.regions import Span

_DATE_STEPS = (60_000_000, 1_000_000, 1)
"""A minute, a second and a microsecond."""


def distance(feature: Feature, span: Span, value: Clean) -> float:
    """From a number or a date outside a span to its nearer limit, as a share of the training range.

    A change from missing counts as 1.
    """
    if value is None:
        return 1.0
    low, high = training_range(feature)
    gap = abs(Fraction(feature.encode(value)) - Fraction(_limit(feature, span, value)))
    return float(min(gap / (Fraction(high) - Fraction(low) or 1), Fraction(1e300)))


def nearest_value(feature: Feature, span: Span, value: Clean) -> Clean:
    """Some value in the span: for a number or a date, a round one on the side of `value`."""
    if not span.present:
        return None
    if not feature.is_ordered:
        listed = filter(span.holds, span.categories or feature.categories)
        return next(listed, pooled_value(feature) if feature.has_pool else None)
    aim = training_range(feature)[0] if value is None else _limit(feature, span, value)
    return round_value(feature, span, aim, value)


def round_value(feature: Feature, span: Span, aim: float, value: Clean) -> Clean:
    """A round value in the span and the training range, next to the code `aim`, if there is one."""
    low, high = training_range(feature)
    exact = Fraction(repr(aim))
    missing_codes = feature.reading.missing_codes if feature.reading else ()
    steps, reach = list(_steps(feature, aim, value)), high / 2 - low / 2
    if feature.kind == "number" and aim not in (span.above, span.up_to) and reach > 1e4:
        # It may be one training row's own value, so it gets fewer digits than a limit does.
        steps.insert(0, Fraction(10) ** (math.floor(math.log10(reach)) - 3))
    for step in steps:
        below = exact // step * step
        beside_a_code = (below - step, below + 2 * step) if missing_codes else ()
        for code in (below, below + step, *beside_a_code):
            is_usable = low <= code <= high and float(code) not in missing_codes
            if is_usable and span.holds(candidate := feature.decode(float(code))):
                return candidate
    unrounded = map(feature.decode, (aim, math.nextafter(aim, math.inf)))
    return next(filter(span.holds, unrounded), None)


def just_below(feature: Feature, value: Clean) -> Clean:
    """So that "above" it means "at least `value`", and "up to" it "under `value`"."""
    code = math.nextafter(feature.encode(value), -math.inf)
    if feature.kind == "date":
        with suppress(OverflowError):
            return feature.decode(math.floor(code))
        return ""  # as ISO text, it is before every date
    return feature.decode(code) if math.isfinite(code) else value


def pooled_value(feature: Feature) -> Clean:
    """A made-up value that stands for all those in the pool, whose names are not kept."""
    made_up = count() if feature.holds_numbers else (f"(a rare value{'!' * at})" for at in count())
    return next(v for v in made_up if feature.encode(feature.clean(v)) == feature.unknown_code)


def _limit(feature: Feature, span: Span, value: Clean) -> float:
    """The span's nearest code. A rule may list numbers, or leave out the value itself."""
    own = feature.encode(value)
    if span.categories:
        return min(map(feature.encode, span.categories), key=lambda code: abs(code - own))
    if span.up_to is not None and value > span.up_to:
        return feature.encode(span.up_to)
    return feature.encode(span.above) if span.above is not None and value <= span.above else own


def _steps(feature: Feature, aim: float, value: Clean) -> Iterator[Fraction]:
    """Grids to look for a value on, from the coarsest that is fine enough."""
    if feature.kind == "date":
        yield from map(Fraction, _DATE_STEPS if feature.has_time else (1,))
        return
    low, high = training_range(feature)
    reach = high / 2 - low / 2
    is_whole = value is None or float(value).is_integer()
    # Whole numbers have whole ends to their range, and thresholds on or midway between them.
    # An imported threshold is only next to such a point, where its source's rounding changes.
    twice = 2 * aim if feature.has_range else round(2 * aim, 4)
    looks_whole = all(end.is_integer() for end in (low, high, twice))
    if is_whole and (looks_whole or reach >= 5):
        yield Fraction(1)
    scale = min(abs(aim) or 1.0, 2 * reach or 1.0, 100.0)
    coarsest = math.floor(round(math.log10(scale), 3)) - 2
    yield from (Fraction(10) ** (coarsest - finer) for finer in range(17))


def training_range(feature: Feature) -> tuple[float, float]:
    return float(feature.low or 0), float(feature.high or 0)
