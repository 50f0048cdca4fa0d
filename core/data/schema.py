"""A model's inputs, and the rules by which a row's keys are matched to them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, filterfalse, islice, product
from operator import add
from typing import Any

from whytree.core.data.features import LONGEST_ECHO, Clean, Feature, abridged, checked_text, quoted
from whytree.core.data.formulas import Formula
from whytree.core.data.nested import MOST_LEVELS, flatten
from whytree.core.data.reading import Reading
from whytree.core.errors import DataError
from whytree.core.notices import Notice

_SMALL = 10**15
_MOST_KEYS_NAMED = 20
_MOST_COMPARISONS = 3  # for one row, so that refusing it costs about as much as answering it
_LONGEST_COMPARED = 48
_LEAST_SIMILARITY = 0.55


@dataclass(frozen=True)
class Schema:
    features: tuple[Feature, ...]
    """The inputs, and after them the derived features."""
    columns: tuple[str, ...]
    """The training table's inputs in order: the features, and any ids, time and group."""
    other_columns: tuple[str, ...] = ()
    """Training columns that are not features. A row may hold them; they are never scored."""
    named: bool = True
    """False if the table had no column names, so that they are x0, x1 and so on."""
    other_readings: tuple[tuple[str, Reading], ...] = ()
    """How the target and the monitored columns were written, by name."""

    @cached_property
    def readings(self) -> dict[str, Reading]:
        """Of every column that has one."""
        return dict(self.other_readings) | {f.name: f.reading for f in self.features if f.reading}

    @cached_property
    def positions(self) -> dict[str, int]:
        return {feature.name: position for position, feature in enumerate(self.features)}

    def feature(self, name: str) -> Feature:
        return self.features[self.positions[name]]

    @cached_property
    def inputs(self) -> tuple[Feature, ...]:
        """The features that callers send."""
        return tuple(feature for feature in self.features if feature.formula is None)

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.inputs)

    @cached_property
    def formulas(self) -> dict[str, Formula]:
        """Of each derived feature, in the order of `features`."""
        derived = self.features[len(self.inputs) :]
        return {f.name: Formula(f.name, str(f.formula), self.inputs) for f in derived}

    def inputs_behind(self, names: Iterable[str]) -> list[str]:
        """The inputs that these features are, or are derived from, each once."""
        each = (self.formulas[n].operands if n in self.formulas else [n] for n in names)
        return list(dict.fromkeys(chain.from_iterable(each)))

    def read(self, row: Mapping[str, Any]) -> tuple[list[Any], list[Notice]]:
        """A row's clean values in the order of `features`, and warnings about its keys.

        A very long unknown category is abridged, since an answer may show it many times.
        """
        row = self.flat(row)
        try:
            values = [row[name] for name in self.input_names]
        except KeyError:
            values = [row.get(name) for name in self.input_names]
            warnings = self._check_row(row)
        except (TypeError, IndexError):
            message = f"A row must map feature names to values; got a {type(row).__name__}."
            raise DataError(message, "wrong_type") from None
        else:
            warnings = self._check_row(row) if len(row) > len(values) else []

        # Finite floats, small integers and exact categories are clean already, and are common.
        for position in self._numbers:
            value = values[position]
            if type(value) is float and value - value == 0.0:  # false of NaN and infinity
                continue
            if type(value) is not int or not -_SMALL < value < _SMALL:
                values[position] = self.features[position].clean(value)
        for position, codes in self._missing_codes:
            if values[position] in codes:
                values[position] = None
        for position, feature in self._others:
            value = values[position]
            if type(value) is not str or value not in feature.codes:
                value = values[position] = feature.clean(value)
                if type(value) is str and len(value) > LONGEST_ECHO and value not in feature.codes:
                    values[position] = _still_unknown(feature, abridged(value))
        if self.formulas:
            values += [formula.of_row(values) for formula in self.formulas.values()]
        return values, warnings

    def derive(self, row: Mapping[str, Any]) -> dict[str, Clean]:
        """The value of each derived feature."""
        return dict(zip(self.formulas, self.read(row)[0][len(self.inputs) :], strict=True))

    def as_request(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """Clean values, as a row that `read` takes in one way only."""
        dates = (f for f in self.inputs if f.kind == "date" and row.get(f.name))
        sent = {name: value for name, value in row.items() if name not in self.formulas}
        return sent | {f.name: f.write(row[f.name]) for f in dates}

    def flat(self, row: Any) -> Any:
        """The row with its nested inputs under their dotted names. Other objects stay whole."""
        if not (self.parents and isinstance(row, Mapping)):
            return row
        return row if self.parents.isdisjoint(row) else flatten(row, self.parents)

    def _check_row(self, row: Mapping[str, Any]) -> list[Notice]:
        """A null in place of an object of inputs only leaves them out."""
        if not self.parents:
            return self.check_keys(row.keys())
        nulls = {name for name in self.parents - self._known if row.get(name, name) is None}
        return self.check_keys({name: None for name in row if name not in nulls})

    def check_keys(self, keys: Collection[str]) -> list[Notice]:
        """Refuse keys that leave a feature out by mistake, and warn of those that name nothing."""
        unknown = list(islice(filterfalse(self._known.__contains__, keys), _MOST_KEYS_NAMED))
        absent = (feature for feature in self.inputs if feature.name not in keys)
        refused = (feature.name for feature in absent if unknown or not feature.has_missing)
        if names := list(islice(refused, _MOST_KEYS_NAMED)):
            raise _absence(names, unknown)
        return [_ignored(key) for key in unknown]

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset((*self.input_names, *self.other_columns))

    @cached_property
    def parents(self) -> frozenset[str]:
        """Of `a.b.c`, the objects `a` and `a.b`."""
        paths = (name.split(".", MOST_LEVELS)[:-1] for name in self._known)
        return frozenset(parent for path in paths for parent in accumulate(path, "{}.{}".format))

    @cached_property
    def _numbers(self) -> list[int]:
        return [at for at, feature in enumerate(self.inputs) if feature.kind == "number"]

    @cached_property
    def _missing_codes(self) -> list[tuple[int, tuple[float, ...]]]:
        readings = ((at, self.features[at].reading) for at in self._numbers)
        return [(at, own.missing_codes) for at, own in readings if own and own.missing_codes]

    @cached_property
    def _others(self) -> list[tuple[int, Feature]]:
        return [pair for pair in enumerate(self.features) if pair[1].kind != "number"]


def nearest(name: str, names: Collection[Any]) -> str | None:
    """The one of `names` that `name` is most likely a misspelling of, if any is close."""
    own = _grams(name)
    scores = {str(other): _similarity(own, _grams(str(other))) for other in names}
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best is not None and scores[best] >= _LEAST_SIMILARITY else None


def suggestion(name: str, names: Collection[Any]) -> str:
    """A sentence to end an error message with, or nothing."""
    match = nearest(name, names)
    return f" Did you mean {match!r}?" if match else ""


def _grams(name: str) -> set[str]:
    """A name's letters and pairs of letters. Of a long name, those at its two ends."""
    if len(name) > _LONGEST_COMPARED:
        name = name[: _LONGEST_COMPARED // 2] + name[-_LONGEST_COMPARED // 2 :]
    name = name.casefold()
    return {*name, *map(add, " " + name, name + " ")}


def _similarity(first: set[str], second: set[str]) -> float:
    """Dice's coefficient: 1 for the same grams, and 0 for none in common."""
    return 2 * len(first & second) / (len(first) + len(second))


def _still_unknown(feature: Feature, text: str) -> Clean:
    """Abridged text, lengthened if it would otherwise match a real category."""
    while feature.clean(text) in feature.codes:
        text += "…"
    return text


def _ignored(key: Any) -> Notice:
    message = f"{quoted(key)} is not an input, and was ignored."
    name = checked_text(key) if isinstance(key, str) else quoted(key)
    return Notice("unknown_key", message, abridged(name))


def _absence(absent: list[str], unknown: list[Any]) -> DataError:
    if misspelling := _misspelling(absent, [key for key in unknown if isinstance(key, str)]):
        name, key = misspelling
        message = f"{quoted(key)} is not an input. Did you mean {name!r}?"
        return DataError(message, "missing_feature", name)
    beside = f", and {quoted(unknown[0])} is not an input" if unknown else ""
    message = f"{absent[0]!r} is absent{beside}. Send its value, or null if it is unknown."
    return DataError(message, "missing_feature", absent[0])


def _misspelling(absent: list[str], unknown: list[str]) -> tuple[str, str] | None:
    """An absent name, and the key that was probably meant as it. Only a few pairs are compared."""
    by_folded = {key[:LONGEST_ECHO].casefold(): key for key in unknown}
    for name in absent:
        if key := by_folded.get(name.casefold()):
            return name, key
    likely = (
        (name, key)
        for name, key in islice(product(absent, unknown), _MOST_KEYS_NAMED)
        if name[:1].lower() == key[:1].lower() or name[-1:].lower() == key[-1:].lower()
    )
    scores = {pair: _similarity(*map(_grams, pair)) for pair in islice(likely, _MOST_COMPARISONS)}
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] >= _LEAST_SIMILARITY else None
