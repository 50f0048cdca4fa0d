"""A row's columns, and conditions on them, in SQL that one dialect reads as the model does."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, time, timedelta
from functools import cache

from whytree.core.data.features import Feature, Label, tidy
from whytree.core.data.schema import Schema
from whytree.core.errors import not_exportable
from whytree.core.export.nodes import within_limit
from whytree.core.export.policy_terms import holds_text, loose_spellings
from whytree.core.export.sql_dialects import PORTABLE, Dialect, without_nul
from whytree.core.export.sql_formulas import formula_text
from whytree.core.model.bounds import Bound
from whytree.core.model.conditions import Condition

_NEVER = "1 = 0"
_MARK = "\0"  # around the name of a value that is still to be written out; no SQL holds one


class Terms:
    """Writes conditions on a schema's columns, qualified by `table` if there is one."""

    def __init__(self, schema: Schema, table: str | None, dialect: Dialect = PORTABLE) -> None:
        self.schema, self.table, self.dialect = schema, table, dialect
        self.literal, self.literals = dialect.literal, dialect.literals
        self._asked: dict[str | bytes, str] = {}
        self._loose = cache(lambda name: loose_spellings(schema.feature(name)))
        self.prefix = "w_"
        """A start for a subquery's own names, so that none of them hides one of the row's."""
        while any(n.lower().startswith(self.prefix) for n in (*schema.positions, table or "")):
            self.prefix += "_"

    def value(self, label: Label | None) -> str:
        """A result. A null has a type, since SQL Server refuses a CASE of only bare ones."""
        return self.dialect.text.format("NULL") if label is None else self.literal(label)

    def reference(self, name: str) -> str:
        """To a value that `with_values` will give."""
        quoted = self.dialect.identifier(without_nul(name))
        return quoted if self.dialect.names_values else f"{_MARK}{name}{_MARK}"

    def with_values(self, lines: list[str], values: Mapping[str, str], alias: str) -> list[str]:
        """Each value is computed once if the dialect can, and else wherever it is used."""
        if not values:
            return lines
        if self.dialect.names_values:
            named = ",\n".join(f"  {sql} AS {self.reference(n)}" for n, sql in values.items())
            return ["(SELECT", *lines, "FROM (SELECT", named, f") AS {self.prefix}{alias})"]
        parts = (
            values.get(part, self.reference(part)) if at % 2 else part
            for at, part in enumerate("\n".join(lines).split(_MARK))
        )
        return ["".join(within_limit(parts, "SQL"))]

    def with_formulas(self, lines: list[str]) -> list[str]:
        """An expression, with the derived features that it has asked about."""
        derived = [name for name in self._asked.values() if name in self.schema.formulas]
        values = {
            name: formula_text(self.schema, name, self.column, self.dialect) for name in derived
        }
        return self.with_values(lines, values, "derived")

    def test(self, condition: Condition) -> str:
        """True just when the condition holds; otherwise false or null."""
        name, operator, operand, or_missing = condition
        feature, column = self.schema.feature(name), self.column(name)
        missing = f"{column} IS NULL"
        if holds_text(feature):
            trimmed = f"TRIM({self.dialect.text.format(column)})"
            missing += f" OR {self.dialect.exact.format(trimmed)} = ''"
            if feature.reading and feature.reading.missing:
                missing += (
                    f" OR {self._folded(column)} IN ({self.literals(feature.reading.missing)})"
                )
        if operator == "missing":
            return missing
        if operand is None:
            return f"NOT ({missing})" if holds_text(feature) else f"{column} IS NOT NULL"
        if not isinstance(operand, list):
            test = self._comparison(feature, operator, operand)
        elif operator == "in":
            test = self._among(feature, operand)
        else:
            test = f"NOT ({self._among(feature, operand)}) AND NOT ({missing})"
        return f"{test} OR {missing}" if or_missing else test

    def beyond(self, bound: Bound) -> str:
        """True just when the value is outside its bounds."""
        feature = self.schema.feature(bound.feature)
        sides = (("<", bound.low), (">", bound.high))
        return " OR ".join(self._comparison(feature, *side) for side in sides)

    def among(self, value: str, texts: Sequence[Label]) -> str:
        """Whether a value is spelled exactly as one of these texts."""
        return f"{self.dialect.spelling(value)} IN ({self.literals(texts)})"

    def column(self, name: str) -> str:
        """With its missing codes as nulls."""
        if (other := self._asked.setdefault(self.dialect.same_name(name), name)) != name:
            raise not_exportable(
                f"{self.dialect.title} takes {other!r} and {name!r} for one column. Rename one and "
                "train again, or choose a dialect that tells them apart."
            )
        if name in self.schema.formulas:
            return self.reference(name)
        column, reading = self._qualified(name), self.schema.feature(name).reading
        if not (reading and reading.missing_codes):
            return column
        codes = self.literals(map(tidy, reading.missing_codes))
        return f"CASE WHEN {column} NOT IN ({codes}) THEN {column} END"

    def misreadings(self) -> Iterator[str]:
        """For SQL without a dialect: tests that catch a database which would read it wrongly."""
        yield "CAST(NULL AS TSVECTOR /* for other databases, name a dialect */) IS NOT NULL"
        for feature in map(self.schema.feature, self.schema.inputs_behind(self._asked.values())):
            name, column = feature.name, self._qualified(feature.name)
            if self.table is None and name not in feature.codes:
                yield f"CAST({column} AS TEXT) || '' = {self.literal(name)} /* no such column */"
            if holds_text(feature):
                alike = f"({column} || 'Aé', {column} || 'ae')"
                yield f"{column} || 'aé' IN {alike} /* a loose collation */"

    def _qualified(self, name: str) -> str:
        parts = (part for part in (self.table, name) if part is not None)
        return ".".join(self.dialect.identifier(without_nul(part)) for part in parts)

    def _folded(self, column: str) -> str:
        return self.dialect.exact.format(f"LOWER(TRIM({self.dialect.text.format(column)}))")

    def _among(self, feature: Feature, labels: list[Label]) -> str:
        column = self.column(feature.name)
        if not labels:
            return _NEVER
        if feature.kind == "date":
            ends = ([self._comparison(feature, how, day) for how in (">=", "<=")] for day in labels)
            return " OR ".join(f"({first}) AND ({last})" for first, last in ends)
        if not holds_text(feature):
            return f"{column} IN ({self.literals(labels)})"
        for label in map(str, labels if self.dialect.ignores_trailing_spaces else ()):
            if label != (bare := label.rstrip(" ")) and bare in feature.codes:
                raise not_exportable(
                    f"{self.dialect.title} takes the categories {label!r} and {bare!r} of "
                    f"{feature.name!r} for one. Trim them and train again."
                )
        test, wanted = self.among(column, labels), set(labels)
        if forms := [form for form, label in self._loose(feature.name).items() if label in wanted]:
            test += f" OR {self._folded(column)} IN ({self.literals(forms)})"
        return test

    def _comparison(self, feature: Feature, operator: str, limit: Label) -> str:
        column = self.column(feature.name)
        if feature.kind == "number":
            # The model rounds a whole number this large to a double, and so must the database.
            value = self.dialect.double.format(column) if abs(float(limit)) >= 2**53 else column
            return f"{value} {operator} {self.literal(limit)}"

        # Asking for "before the next day" (or microsecond) stays true when a value goes on with a
        # time of day (or with more digits).
        moment, is_before = datetime.fromisoformat(str(limit)).replace(tzinfo=None), "<" in operator
        if operator in ("<=", ">"):
            tick = timedelta(microseconds=1) if feature.has_time else timedelta(days=1)
            if datetime.max - moment < tick:
                return f"{column} IS NOT NULL" if is_before else _NEVER
            moment += tick
        sign, day, clock = "<" if is_before else ">=", moment.date(), moment.time().isoformat()
        if as_time := self.dialect.moment:
            written = f"'{day}'" if moment.time() == time() else f"'{day} {clock}'"
            return f"{as_time.format(column)} {sign} {as_time.format(written)}"
        if moment.time() == time():
            return f"{column} {sign} '{day}'"
        clock = clock.rstrip("0") if moment.microsecond else clock.removesuffix(":00")
        with_a_t = f"{column} >= '{day}T00:00' AND {column} < '{day}T{clock}'"
        return f"{'' if is_before else 'NOT '}({column} < '{day} {clock}' OR {with_a_t})"
