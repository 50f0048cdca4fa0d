"""How each database spells names, values, text and dates, so that it compares as the model does."""

import math
import re
from collections.abc import Iterable
from fractions import Fraction

from whytree.core.data.features import Label, quoted, text_of
from whytree.core.errors import invalid_parameter, not_exportable

_TINY, _SCALE = 1e-280, 2.0**200


class Dialect:
    """The default: what SQLite and PostgreSQL both read. Each template takes an expression."""

    title = "SQLite"
    double = "CAST({} AS DOUBLE PRECISION)"
    whole = "CAST({} AS BIGINT)"
    text = "CAST({} AS VARCHAR)"
    exact = "{}"
    """Makes text compare by its characters, whatever its column's collation."""
    moment: str | None = None
    """A date or a time as a time. Without it, dates are compared and taken apart as ISO text."""
    microseconds = "{}"
    """Of a `moment`, since 1970."""
    deepest, deepest_plain = 12, 8
    """Levels of CASE, and the depth of tree beyond which it is flattened. SQLite's parser has a
    stack of 100 symbols, and each CASE within a CASE takes up to six."""
    names_values = True
    """Whether a subquery's FROM can read the row, and so compute a value once for many uses."""
    recurses = True
    """Whether a recursive subquery can read the row."""
    ignores_trailing_spaces = False

    def identifier(self, name: str) -> str:
        return _enclosed(name, '"')

    def same_name(self, name: str) -> str | bytes:
        """Two names with the same result are one column."""
        return name.encode().lower()[:63]

    def string(self, text: str) -> str:
        return _enclosed(text, "'")

    def boolean(self, value: bool) -> str:
        return text_of(value).upper()

    def number(self, number: float) -> str:
        """A literal that parses to this very double.

        SQLite's parser is not exact. It can misread the shortest decimal when that lies almost
        midway between two doubles, so those get more digits. Near the smallest doubles it is worse,
        so those are scaled by a power of two.
        """
        if 0 < abs(number) < _TINY:
            return f"({self._long(number * _SCALE)} / {self._long(_SCALE)})"
        shortest = repr(number)
        if error := Fraction(shortest) - Fraction(number):
            neighbour = math.nextafter(number, math.inf if error > 0 else -math.inf)
            margin = 1 / 1024 if 1e-9 < abs(number) < 1e15 else 1 / 32
            if abs(error) > (0.5 - margin) * abs(neighbour - number):
                return self._long(number)
        return shortest

    def spelling(self, value: str) -> str:
        """A value as `exact` text. In SQLite, the result of an operator has no collation."""
        return f"{value} || ''"

    def extreme(self, function: str, *terms: str) -> str:
        """MIN or MAX, and null if any term is. PostgreSQL's LEAST would pass over a null."""
        rows = " UNION ALL ".join(f"SELECT {term} AS v" for term in terms)
        if_whole = f"CASE WHEN COUNT(v) = {len(terms)} THEN {function}(v) END"
        return f"(SELECT {if_whole} FROM ({rows}) AS terms)"

    def literal(self, value: Label | None) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, str):
            return self.string(without_nul(value))
        if isinstance(value, bool):
            return self.boolean(value)
        return self.number(float(value)) if isinstance(value, float) else str(value)

    def literals(self, values: Iterable[Label | None]) -> str:
        return ", ".join(map(self.literal, values))

    def _long(self, number: float) -> str:
        return self.double.format(f"{number:.19g}")


class _Named(Dialect):
    def same_name(self, name: str) -> str | bytes:
        return name.lower()

    def spelling(self, value: str) -> str:
        return self.exact.format(self.text.format(value))


class _Sqlite(_Named):
    exact = "{} COLLATE BINARY"

    def identifier(self, name: str) -> str:
        """In double quotes, a name that matches no column would be taken for a string."""
        return _enclosed(name, "`")

    def same_name(self, name: str) -> bytes:
        return name.encode().lower()

    def extreme(self, function: str, *terms: str) -> str:
        return f"{function}({', '.join(terms)})"


class _Typed(_Named):
    """A database with a type for times, and a parser that reads every double exactly."""

    deepest = 64
    names_values = recurses = False

    def number(self, number: float) -> str:
        """Without an exponent, it would be a decimal of limited digits."""
        return repr(number) if "e" in repr(number) else f"{number!r}e0"

    def extreme(self, function: str, *terms: str) -> str:
        return f"{'LEAST' if function == 'MIN' else 'GREATEST'}({', '.join(terms)})"


class _Postgres(_Named):
    title = "PostgreSQL"
    exact = '{} COLLATE "C"'
    moment = "CAST({} AS TIMESTAMP)"
    microseconds = "EXTRACT(EPOCH FROM {}) * 1000000"
    deepest = _Typed.deepest

    def same_name(self, name: str) -> bytes:
        return name.encode()[:63]

    def string(self, text: str) -> str:
        """An E string means the same whatever `standard_conforming_strings` is."""
        return (
            "E" + _enclosed(text.replace("\\", "\\\\"), "'")
            if "\\" in text
            else super().string(text)
        )


class _DuckDb(_Typed):
    title = "DuckDB"
    exact, moment = _Postgres.exact, _Postgres.moment
    microseconds = "EPOCH_US({})"
    recurses = True

    def extreme(self, function: str, *terms: str) -> str:
        """Its LEAST passes over a null, and over the NaN that an overflow can leave."""
        ordered = f"LIST_SORT([{', '.join(terms)}], 'DESC', 'NULLS FIRST')"  # then any NaN
        picked = super().extreme(function, "a", "b")
        return f"LIST_REDUCE({ordered}, LAMBDA a, b: CASE WHEN NOT ISNAN(a) THEN {picked} END)"


class _MySql(_Typed):
    title = "MySQL"
    double, whole = "CAST({} AS DOUBLE)", "CAST({} AS SIGNED)"
    text, exact = "CONVERT({} USING utf8mb4)", "CAST({} AS BINARY)"
    moment = "CAST({} AS DATETIME(6))"
    microseconds = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {})"

    def identifier(self, name: str) -> str:
        return _enclosed(name, "`")

    def string(self, text: str) -> str:
        """It means the same in any character set of the connection, and in any `sql_mode`."""
        if "\\" in text or not text.isprintable():
            return f"_utf8mb4 X'{text.encode().hex()}'"
        return "_utf8mb4" + super().string(text)


class _SqlServer(_Typed):
    title = "SQL Server"
    double, text = "CAST({} AS FLOAT)", "CAST({} AS NVARCHAR(MAX))"
    exact = "{} COLLATE Latin1_General_100_BIN2"
    moment = "CAST({} AS DATETIME2)"
    microseconds = "DATEDIFF_BIG(MICROSECOND, CAST('1970-01-01' AS DATETIME2), {})"
    deepest, deepest_plain = 9, 6  # it allows 10, and a column's missing codes take one
    names_values = ignores_trailing_spaces = True
    extreme = Dialect.extreme

    def identifier(self, name: str) -> str:
        return f"[{name.replace(']', ']]')}]"

    def string(self, text: str) -> str:
        """A backslash before a line break would join the lines."""
        first, *others = (f"N{_enclosed(part)}" for part in re.split(r"(?<=\\)(?=[\r\n])", text))
        return f"CONCAT({', '.join([first, *others])})" if others else first

    def boolean(self, value: bool) -> str:
        return str(int(value))

    def number(self, number: float) -> str:
        """It reads a literal below the least normal double as zero."""
        return Dialect.number(self, number) if 0 < abs(number) < _TINY else super().number(number)


class _BigQuery(_Typed):
    title = "BigQuery"
    double, whole, text = "CAST({} AS FLOAT64)", "CAST({} AS INT64)", "CAST({} AS STRING)"
    exact = "COLLATE({}, '')"
    moment = "CAST({} AS DATETIME)"
    microseconds = "UNIX_MICROS(TIMESTAMP({}))"

    def identifier(self, name: str) -> str:
        return _escaped(name, "`")

    def string(self, text: str) -> str:
        return _escaped(text, "'")


class _Snowflake(_Typed):
    title = "Snowflake"
    exact = "COLLATE({}, 'utf8')"
    moment = "CAST({} AS TIMESTAMP_NTZ)"
    microseconds = "DATE_PART(EPOCH_MICROSECOND, {})"

    def same_name(self, name: str) -> str:
        return name

    def string(self, text: str) -> str:
        return _escaped(text, "'")

    def number(self, number: float) -> str:
        """Any bare number would be a decimal of limited digits."""
        return self.double.format(f"'{number!r}'")

    def extreme(self, function: str, *terms: str) -> str:
        """Its LEAST passes over the NaN that an overflow can leave."""
        nan = self.double.format("'NaN'")
        return super().extreme(function, *(f"NULLIF({term}, {nan})" for term in terms))


PORTABLE = Dialect()
DIALECTS: dict[str, Dialect] = {
    "postgresql": _Postgres(),
    "sqlite": _Sqlite(),
    "duckdb": _DuckDb(),
    "mysql": _MySql(),
    "sqlserver": _SqlServer(),
    "bigquery": _BigQuery(),
    "snowflake": _Snowflake(),
}
_ALIASES = {"postgres": "postgresql", "mariadb": "mysql", "mssql": "sqlserver", "tsql": "sqlserver"}


def dialect_named(name: str | None) -> Dialect:
    if name is None:
        return PORTABLE
    key = str(name).lower().replace(" ", "")
    if found := DIALECTS.get(_ALIASES.get(key, key)):
        return found
    message = f"dialect must be one of {', '.join(DIALECTS)}; got {quoted(name)}."
    raise invalid_parameter(message, "dialect")


def without_nul(text: str) -> str:
    if "\0" in text:
        message = f"SQL cannot hold the NUL character in {quoted(text)}. Export as python instead."
        raise not_exportable(message)
    return text


def _enclosed(text: str, mark: str = "'") -> str:
    return mark + text.replace(mark, mark * 2) + mark


def _escaped(text: str, mark: str) -> str:
    escapes = {"\\": "\\\\", mark: f"\\{mark}", "\n": "\\n", "\r": "\\r"}
    return mark + text.translate(str.maketrans(escapes)) + mark
