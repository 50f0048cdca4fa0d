"""Names, values and conditions in SQL that SQLite and PostgreSQL both read as the model does."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta
from fractions import Fraction

from whytree.core.data.features import Feature, Label, is_number, quoted, spelling_of, text_of, tidy
from whytree.core.data.formulas import fold
from whytree.core.data.schema import Schema
from whytree.core.errors import ParameterError
from whytree.core.export import sql_formulas
from whytree.core.model.bounds import Bound
from whytree.core.model.conditions import Condition

_TINY, _SCALE = 1e-280, 2.0**200


class Terms:
    """Writes conditions on a schema's columns, qualified by `table` if there is one."""

    def __init__(self, schema: Schema, table: str | None) -> None:
        self.schema, self.table = schema, table
        self._derived: set[str] = set()

    def with_formulas(self, lines: list[str]) -> list[str]:
        """An expression, within a query that computes the derived features it has asked about."""
        if not self._derived:
            return lines

        def leaf(term: str | float) -> str:
            if isinstance(term, float):
                return _long(term)
            return sql_formulas.operand(self.schema.feature(term), self._column(term))

        computed = (
            f"  {fold(formula.term, leaf, sql_formulas.OPERATIONS)} AS {self._column(name)}"
            for name, formula in self.schema.formulas.items()
            if name in self._derived
        )
        alias = _quote(f"derived {self.table or 'features'}", '"')
        return ["(SELECT", *lines, "FROM (SELECT", ",\n".join(computed), f") AS {alias})"]

    def test(self, condition: Condition, feature: Feature | None = None) -> str:
        """True just when the condition holds; otherwise false or null."""
        name, operator, operand, or_missing = condition
        feature = feature or self.schema.feature(name)
        column = self._column(name)
        missing = f"{column} IS NULL"
        first = next(iter(feature.categories), "" if feature.has_pool else 0)
        if not feature.is_ordered and isinstance(first, str):
            missing += f" OR TRIM(CAST({column} AS VARCHAR)) = ''"
            if feature.has_pool and feature.reading and feature.reading.missing:
                missing += f" OR {_folded(column)} IN ({literals(feature.reading.missing)})"
        if operator == "missing":
            return missing
        if operand is None:
            return f"NOT ({missing})" if feature.has_pool else f"{column} IS NOT NULL"
        if not isinstance(operand, list):
            test = _comparison(feature, column, operator, operand)
        elif spellings := _other_spellings(feature, operand):
            test = f"{column} IN ({literals(operand)}) OR {_folded(column)} IN ({spellings})"
            test = test if operator == "in" else f"NOT ({test}) AND NOT ({missing})"
        elif operator == "in":
            test = f"{column} IN ({literals(operand)})"
        else:
            test = f"{column} NOT IN ({literals(operand)}) AND NOT ({missing})"
        return f"{test} OR {missing}" if or_missing else test

    def beyond(self, bound: Bound) -> str:
        """True just when the value is outside its bounds."""
        feature, column = self.schema.feature(bound.feature), self._column(bound.feature)
        if feature.kind == "number":
            below = _comparison(feature, column, "<", bound.low)
        else:
            below = f"{column} < '{datetime.fromisoformat(bound.low).date()}'"  # it is a midnight
            if bound.high.removesuffix("+00:00") in (
                date.max.isoformat(),
                datetime.max.isoformat(),
            ):
                return below
        return f"{below} OR {_comparison(feature, column, '>', bound.high)}"

    def _column(self, name: str) -> str:
        """With its missing codes as nulls."""
        if name in self.schema.formulas:
            self._derived.add(name)
            return _quote(name, '"')
        column = ".".join(_quote(part, '"') for part in (self.table, name) if part is not None)
        reading = self.schema.feature(name).reading
        for code in reading.missing_codes if reading else ():
            column = f"NULLIF({column}, {literal(tidy(code))})"
        return column


def own_prefix(taken: Sequence[str]) -> str:
    """A start for a subquery's own names, so that none of them hides one of the row's."""
    prefix = "w_"
    while any(name.lower().startswith(prefix) for name in taken):
        prefix += "_"
    return prefix


def _folded(column: str) -> str:
    return f"LOWER(TRIM(CAST({column} AS VARCHAR)))"


def _other_spellings(feature: Feature, labels: list[Label]) -> str:
    """What `_folded` makes of the texts that the model reads as these labels.

    Only a pool needs them: without one, a misspelt value is a fallback, and so is noticed.
    """
    if not feature.has_pool or feature.holds_numbers:
        return ""
    wanted = set(labels)
    others = feature.reading.spellings if feature.reading else ()
    texts = [*map(str, labels), *(text for text, label in others if label in wanted)]
    # PostgreSQL lowers every letter, and SQLite only those of ASCII.
    forms = {form for text in texts for form in (text.lower(), text.encode().lower().decode())}
    # Beside `aa`, the label `AA` has no other spelling, and neither has `aa`.
    uses = Counter(spelling_of(str(label)) for label in feature.categories)
    clear = (form for form in forms if uses[spelling_of(form)] < 2)
    return literals(sorted(form for form in clear if feature.clean(form) in wanted))


def literal(value: Label | None) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return _quote(value, "'")
    return _double(value) if isinstance(value, float) else text_of(value).upper()


def literals(values: Iterable[Label | None]) -> str:
    return ", ".join(map(literal, values))


def _quote(text: str, mark: str) -> str:
    if "\0" in text:
        message = f"SQL cannot hold the NUL character in {quoted(text)}. Export as python instead."
        raise ParameterError(message, "not_exportable", "format")
    return mark + text.replace(mark, mark * 2) + mark


def _double(number: float) -> str:
    """A literal that parses to this very double.

    SQLite's parser is not exact. It can misread the shortest decimal when that lies almost midway
    between two doubles, so those get more digits. Near the smallest doubles it is worse, so those
    are scaled by a power of two.
    """
    if 0 < abs(number) < _TINY:
        return f"({_long(number * _SCALE)} / {_long(_SCALE)})"
    shortest = repr(float(number))
    if error := Fraction(shortest) - Fraction(number):
        neighbour = math.nextafter(number, math.inf if error > 0 else -math.inf)
        margin = 1 / 1024 if 1e-9 < abs(number) < 1e15 else 1 / 32
        if abs(error) > (0.5 - margin) * abs(neighbour - number):
            return _long(number)
    return shortest


def _long(number: float) -> str:
    return f"CAST({number:.19g} AS DOUBLE PRECISION)"


def _comparison(feature: Feature, column: str, operator: str, threshold: Label) -> str:
    if is_number(threshold):
        # The model rounds a whole number this large to a double, and so must the database.
        is_huge = abs(float(threshold)) >= 2**53
        value = f"CAST({column} AS DOUBLE PRECISION)" if is_huge else column
        return f"{value} {operator} {literal(threshold)}"

    # SQLite compares dates as text. Asking for "before the next day" (or microsecond) stays true
    # when that text goes on with a time of day (or with trailing zeros).
    tick = timedelta(microseconds=1) if feature.has_time else timedelta(days=1)
    after = datetime.fromisoformat(str(threshold)) + tick
    day, time = after.date().isoformat(), after.time().isoformat()
    if not feature.has_time:
        return f"{column} {'<' if operator == '<=' else '>='} '{day}'"
    time = time.rstrip("0") if after.microsecond else time
    with_a_t = f"{column} >= '{day}T00:00' AND {column} < '{day}T{time}'"
    return f"{'' if operator == '<=' else 'NOT '}({column} < '{day} {time}' OR {with_a_t})"
