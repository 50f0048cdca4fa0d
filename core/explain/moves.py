"""The changes that a person could be asked to make to one row, and what each costs.

A move never touches a fixed or protected feature, never goes the way that is worse on the whole,
and ends on a valid value that training had others near.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from whytree.core.data.features import Clean, Feature
from whytree.core.explain.nearest import (
    distance,
    just_below,
    pooled_value,
    round_value,
    training_range,
)
from whytree.core.model.bounds import exceeded
from whytree.core.model.model import Model
from whytree.core.model.names import protected_characteristic
from whytree.core.model.profiles import looks_like_code
from whytree.core.model.regions import Region, Span
from whytree.core.model.trends import Trend

_GRID, _HALVINGS = 200, 60


class Cost(NamedTuple):
    """How large a change is. The fields count in this order."""

    blanked: int = 0
    features: int = 0
    distance: float = 0.0

    @classmethod
    def of(cls, region: Region, distances: Mapping[str, float]) -> "Cost":
        blanked = sum(not region[name].present for name in distances)
        return cls(blanked, len(distances), sum(distances.values()))


class _Move(NamedTuple):
    distance: float
    aim: Any
    """A category, None for missing, or the code of a number or a date, not yet rounded."""


class Change(NamedTuple):
    to: Clean
    span: Span
    """What the change must achieve. It may be of a feature that is derived from the input."""


class Moves:
    def __init__(self, model: Model, row: Mapping[str, Any]) -> None:
        self._model, self._schema = model, model.schema
        clean = model.read(row)
        self.values: dict[str, Any] = dict(zip(model.schema.positions, clean, strict=True))
        ranges = model.rulebook.ranges if model.rulebook else ()
        self._valid = {
            each.feature.name: between(each.feature, each.low, each.high)._replace(
                categories=each.values
            )
            for each in ranges
        }
        self.start: Region = {
            bound.feature: between(self._schema.feature(bound.feature), bound.low, bound.high)
            for bound in exceeded(model.bounds, clean)
        }
        """Every change must make an implausible value plausible."""
        self.is_fixed, self._move = cache(partial(is_fixed, model)), cache(self._find_move)

    def distance(self, span: Span) -> float | None:
        """To a span that does not hold the row's value. None if the row may not be moved there."""
        move = self._move(span, self.values.get(span.feature))
        return move and move.distance

    def from_typical(self, span: Span) -> float:
        """For a number that is missing: how far a span is from a typical value."""
        feature = self._schema.feature(span.feature)
        if self.values[span.feature] is not None or not (feature.is_ordered and span.present):
            return 0.0
        typical = feature.decode(self._typical(feature, Trend()))
        return 0.0 if span.holds(typical) else distance(feature, span, typical)

    def cost(self, region: Region) -> Cost | None:
        outside = (span for name, span in region.items() if not span.holds(self.values[name]))
        distances: dict[str, Any] = {span.feature: self.distance(span) for span in outside}
        return None if None in distances.values() else Cost.of(region, distances)

    def changes(self, region: Region) -> dict[str, Change] | None:
        """Of the inputs, such that the row lies in `region`. None if no such change is found."""
        formulas, changes = self._schema.formulas, {}
        for name, span in region.items():
            if name not in formulas and not span.holds(self.values[name]):
                changes[name] = Change(self._value_in(span, self.values[name]), span)
        for name in filter(region.__contains__, formulas):
            if not region[name].holds(self._after(changes)[name]):
                changes = self._through_an_operand(region, name, changes)
        after = self._after(changes)
        is_inside = all(span.holds(after[name]) for name, span in region.items())
        return changes if is_inside and self._spares_derived(after) else None

    def _after(self, changes: Mapping[str, Change]) -> dict[str, Any]:
        values = self.values | {name: change.to for name, change in changes.items()}
        listed = list(values.values())
        return values | {name: each.of_row(listed) for name, each in self._schema.formulas.items()}

    def _spares_derived(self, after: Mapping[str, Any]) -> bool:
        """A change of inputs moves the features derived from them, which must be allowed too."""
        return all(self._may_become(name, after[name]) for name in self._schema.formulas)

    def _may_become(self, name: str, to: Clean) -> bool:
        model, value = self._model, self.values[name]
        if to == value or self.is_fixed(name):
            return bool(to == value)
        if value is None or model.adversity is None or name not in model.used_features:
            return True
        encode = self._schema.feature(name).encode
        return to is not None and model.trends[name].improves(encode(value), encode(to))

    def _value_in(self, span: Span, value: Clean) -> Clean:
        feature, move = self._schema.feature(span.feature), self._move(span, value)
        if move is None or move.aim is None or not feature.is_ordered:
            return move and move.aim
        return round_value(feature, self._within_valid(span), move.aim, value)

    def _within_valid(self, span: Span) -> Span:
        valid = self._valid.get(span.feature)
        return span & valid._replace(missing=True) if valid else span

    def _find_move(self, span: Span, value: Clean) -> _Move | None:
        if self.is_fixed(span.feature):
            return None
        if not span.present:  # nobody is asked to withhold a value for a better decision
            return _Move(1.0, None) if span.missing and not self._model.adversity else None
        feature, valid = self._schema.feature(span.feature), self._within_valid(span)
        if not valid.present:
            return None
        trend = self._model.trends[feature.name] if self._model.adversity else Trend()
        if not feature.is_ordered:
            return self._to_category(feature, valid, value, trend)
        aim = self._aim(feature, valid, value, trend)
        return None if aim is None else _Move(distance(feature, span, value), aim)

    def _to_category(self, feature: Feature, span: Span, value: Any, trend: Trend) -> _Move | None:
        """The nearest level, or the commonest category. Missing counts as an average one."""
        listed = span.categories or feature.categories
        codes = [int(feature.codes[each]) for each in listed if each in feature.codes]
        excluded = set(span.excluded)
        codes = [code for code in codes if feature.categories[code] not in excluded]
        if profile := self._model.profiles.get(feature.name):
            codes = sorted(filter(profile.rows.__getitem__, codes), key=lambda c: -profile.rows[c])
        own = -1 if value is None else int(feature.encode(value))
        if trend.levels is not None:
            level = trend.levels[own] if own >= 0 else trend.level_of(range(feature.code_count))
            codes = [code for code in codes if not trend.levels[code] > level]
        if not codes:
            is_open = feature.has_pool and not span.categories and not self._model.adversity
            return _Move(1.0, pooled_value(feature)) if is_open else None
        if feature.is_ordinal and own >= 0:
            code = min(codes, key=lambda code: abs(code - own))
            return _Move(abs(code - own) / (len(feature.categories) - 1), feature.categories[code])
        return _Move(1.0, feature.categories[codes[0]])

    def _aim(self, feature: Feature, span: Span, value: Clean, trend: Trend) -> float | None:
        """The nearest code in the span, or for a missing value the one nearest to a typical row."""
        floor = -math.inf if span.above in (None, "") else feature.encode(span.above)
        ceiling = math.inf if span.up_to is None else feature.encode(span.up_to)
        stretches = self._stretches(feature)
        parts = [
            (max(a, floor), min(b, ceiling)) for a, b in stretches if b > floor and a <= ceiling
        ]
        if span.categories:  # the policy lists the valid values
            codes = map(feature.encode, filter(span.holds, span.categories))
            parts = [(code, code) for code in codes if stretches[0][0] <= code <= stretches[-1][1]]
        if not parts:
            return None
        start = self._typical(feature, trend) if value is None else feature.encode(value)
        start = min(max(start, stretches[0][0]), stretches[-1][1])
        aim = min((min(max(start, a), b) for a, b in parts), key=lambda code: abs(code - start))
        if floor < start <= ceiling:
            return aim
        end = aim if start > ceiling else max(aim, math.nextafter(floor, math.inf))
        return aim if trend.improves(start, end) else None

    def _stretches(self, feature: Feature) -> tuple[tuple[float, float], ...]:
        if profile := self._model.profiles.get(feature.name):
            return profile.stretches
        low, high = training_range(feature)
        is_code = feature.kind == "number" and 0 < -3 * low < high and looks_like_code(low)
        return ((0.0 if is_code else low, high),)

    def _typical(self, feature: Feature, trend: Trend) -> float:
        """The median or, where that is not known, the median of the feature's thresholds."""
        if profile := self._model.profiles.get(feature.name):
            held = np.cumsum(profile.rows)
            return profile.starts[int(held.searchsorted(held[-1] / 2))]
        position, (low, high) = self._schema.positions[feature.name], training_range(feature)
        cuts = np.concatenate([t.threshold[t.feature == position] for t in self._model.trees])
        if not len(cuts := np.sort(cuts[np.isfinite(cuts)])):
            return low / 2 + high / 2
        cut = float(cuts[len(cuts) // 2])
        return cut if trend.agrees("high", cut) else math.nextafter(cut, math.inf)

    def _through_an_operand(
        self, region: Region, name: str, changes: dict[str, Change]
    ) -> dict[str, Change]:
        """`changes` and the least more, to one input, that brings a derived feature in."""
        operands, span = self._schema.formulas[name].operands, region[name]
        changes = dict(changes)
        for operand in operands:
            if self._after(changes)[operand] is None:
                given = region.get(operand, Span(operand))._replace(missing=False)
                changes[operand] = Change(self._value_in(given, None), span)
        before = self._after(changes)
        if span.holds(before[name]) or None in map(before.get, operands):
            return changes
        kept = [each for key, each in region.items() if key == name or each.holds(before[key])]
        options = []
        for operand in operands:
            for needed in self._spans_of_operand(operand, span, before):
                within = needed & region.get(operand, needed)
                if move := self._move(within, before[operand]):
                    to = self._value_in(within, before[operand])
                    option = changes | {operand: Change(to, span)}
                    after = self._after(option)
                    if self._spares_derived(after) and all(s.holds(after[s.feature]) for s in kept):
                        options.append(((len(option), move.distance), option))
        return min(options, key=lambda pair: pair[0])[1] if options else changes

    def _spans_of_operand(
        self, operand: str, span: Span, values: Mapping[str, Any]
    ) -> Iterator[Span]:
        """Upward and downward: the input's values from where the formula first enters `span`."""
        feature, formula = self._schema.feature(operand), self._schema.formulas[span.feature]
        at, listed, own = (
            self._schema.positions[operand],
            list(values.values()),
            values[span.feature],
        )
        near = span  # only the limit to pass, so that the grid cannot step over a narrow span
        if own is not None:
            is_too_high = span.up_to is not None and own > span.up_to
            near = span._replace(above=None) if is_too_high else span._replace(up_to=None)

        def enters(code: float) -> bool:
            listed[at] = feature.decode(code)
            return (result := formula.of_row(listed)) is not None and near.holds(result)

        start = feature.encode(values[operand])
        for end in () if self.is_fixed(operand) else training_range(feature):
            shares = np.geomspace(1e-4, 1, _GRID)
            outside, grid = start, (start * (1 - shares) + end * shares).tolist()
            if (inside := next(filter(enters, grid), None)) is None:
                continue
            for _ in range(_HALVINGS):
                middle = inside / 2 + outside / 2
                inside, outside = (middle, outside) if enters(middle) else (inside, middle)
            limit = feature.decode(inside)
            yield between(feature, limit, None) if end > start else between(feature, None, limit)


def is_fixed(model: Model, name: str) -> bool:
    """Whether nobody is ever advised to change this feature."""
    policy, formula = model.effective_policy, model.schema.formulas.get(name)
    return (
        name in policy.fixed_features
        or (name not in policy.directions and protected_characteristic(name) is not None)
        or (formula is not None and all(is_fixed(model, each) for each in formula.operands))
    )


def between(feature: Feature, low: Clean, high: Clean) -> Span:
    """The values from `low` to `high`, both included. None is no limit."""
    above = None if low is None else just_below(feature, low)
    return Span(feature.name, above, high, missing=False)
