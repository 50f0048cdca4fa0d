"""The stage of the pipeline that makes a fallback of a row with an implausible value."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from whytree.core.data.features import text_of
from whytree.core.data.schema import Schema
from whytree.core.model.rules.predicates import Range
from whytree.core.notices import Notice


class Bound(NamedTuple):
    """A feature's least and greatest plausible value, as clean values."""

    position: int
    feature: str
    low: Any
    high: Any

    @property
    def text(self) -> str:
        return f"{text_of(self.low)} to {text_of(self.high)}"

    def notice(self, value: Any) -> Notice:
        message = (
            f"{self.feature} is {text_of(value)}, outside the plausible range of {self.text}: "
            "this is a fallback."
        )
        return Notice("out_of_bounds", message, self.feature)


def bounds_of(schema: Schema, names: Iterable[str], ranges: Sequence[Range]) -> tuple[Bound, ...]:
    """A valid range replaces the learned bounds, on each side for which it has a limit."""
    valid, bounds = {each.feature.name: each for each in ranges}, []
    for feature in map(schema.feature, names):
        if not feature.bounds:
            continue
        low, high = map(feature.decode, feature.bounds)
        if given := valid.get(feature.name):
            if (given.low is None) == (given.high is None):
                continue
            low, high = (low, given.high) if given.low is None else (given.low, high)
        bounds.append(Bound(schema.positions[feature.name], feature.name, low, high))
    return tuple(bounds)


def exceeded(bounds: Iterable[Bound], values: Sequence[Any]) -> list[Bound]:
    """The bounds that a row's clean values are beyond."""
    return [
        bound
        for bound in bounds
        if (value := values[bound.position]) is not None and not bound.low <= value <= bound.high
    ]
