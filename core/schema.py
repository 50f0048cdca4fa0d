"""A model's inputs, and the rules by which a row's keys are matched to them."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from whytree.core.answer import Notice
from whytree.core.errors import DataError
from whytree.core.features import Feature, checked_text, quoted

_MOST_KEYS_NAMED = 20


@dataclass(frozen=True)
class Schema:
    features: tuple[Feature, ...]
    columns: tuple[str, ...]
    """The training table's inputs in order: the features, and any that were left out as ids."""
    other_columns: tuple[str, ...] = ()
    """Training columns that are not features. A row may hold them; they are never scored."""
    named: bool = True
    """False if the table had no column names, so that they are x0, x1 and so on."""

    @cached_property
    def positions(self) -> dict[str, int]:
        return {feature.name: position for position, feature in enumerate(self.features)}

    def read(self, row: Mapping[str, Any]) -> tuple[list[Any], list[Notice]]:
        """A row's clean values in the order of `features`, and warnings about its keys."""
        try:
            values = [row[name] for name in self.positions]
        except KeyError:
            values = [row.get(name) for name in self.positions]
            warnings = self.check_keys(row.keys())
        except (TypeError, IndexError):
            message = f"A row must map feature names to values; got a {type(row).__name__}."
            raise DataError(message, "wrong_type") from None
        else:
            warnings = self.check_keys(row.keys()) if len(row) > len(values) else []

        # Finite floats and exact categories are clean already, and are nearly all that arrives.
        for position in self._numbers:
            value = values[position]
            if type(value) is not float or value - value != 0.0:
                values[position] = self.features[position].clean(value)
        for position, feature in self._others:
            value = values[position]
            if type(value) is not str or value not in feature.codes:
                values[position] = feature.clean(value)
        return values, warnings

    def check_keys(self, keys: Collection[str]) -> list[Notice]:
        """Refuse keys that leave a feature out by mistake, and warn of those that name nothing."""
        unknown = [key for key in keys if key not in self._known]
        absent = [feature for feature in self.features if feature.name not in keys]
        for feature in absent:
            if unknown or not feature.has_missing:
                raise _absence(absent, feature, unknown[:_MOST_KEYS_NAMED])
        return [_ignored(key) for key in unknown[:_MOST_KEYS_NAMED]]

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset((*self.positions, *self.other_columns))

    @cached_property
    def _numbers(self) -> list[int]:
        return [at for at, feature in enumerate(self.features) if feature.kind == "number"]

    @cached_property
    def _others(self) -> list[tuple[int, Feature]]:
        return [pair for pair in enumerate(self.features) if pair[1].kind != "number"]


def nearest(name: str, names: Collection[Any]) -> str | None:
    """The one of `names` that `name` is most likely a misspelling of, if any is close."""
    by_folded = {str(other)[:200].casefold(): str(other) for other in names}
    matches = difflib.get_close_matches(name[:200].casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggestion(name: str, names: Collection[Any]) -> str:
    """A sentence to end an error message with, or nothing."""
    match = nearest(name, names)
    return f" Did you mean {match!r}?" if match else ""


def _ignored(key: Any) -> Notice:
    message = f"{quoted(key)} is not an input, and was ignored."
    return Notice.of("unknown_key", checked_text(str(key)), message)


def _absence(absent: list[Feature], first: Feature, unknown: list[str]) -> DataError:
    for feature in absent[:_MOST_KEYS_NAMED]:
        if match := nearest(feature.name, unknown):
            message = f"{quoted(match)} is not an input. Did you mean {feature.name!r}?"
            return DataError(message, "missing_feature", feature.name)
    beside = f", and {quoted(unknown[0])} is not an input" if unknown else ""
    message = f"{first.name!r} is absent{beside}. Send its value, or null if it is unknown."
    return DataError(message, "missing_feature", first.name)
