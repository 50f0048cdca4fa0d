"""A derived feature's formula in SQL that a database evaluates as the model does."""

import sys
from collections.abc import Callable
from functools import partial

from whytree.core.data.features import MICROSECONDS_A_DAY
from whytree.core.data.formulas import fold
from whytree.core.data.schema import Schema
from whytree.core.export.sql_dialects import Dialect

_MARCH_OF_YEAR_0 = 719_468  # days before 1970


def formula_text(schema: Schema, name: str, column: Callable[[str], str], dialect: Dialect) -> str:
    """Null if an operand is, after a division by zero, or if the result is not finite."""
    double = dialect.double.format

    def leaf(term: str | float) -> str:
        """A number as a double, so that division keeps its fraction, and a date as microseconds."""
        if isinstance(term, float):
            return double(dialect.literal(term))
        if (feature := schema.feature(term)).kind == "number":
            return double(column(term))
        if dialect.moment is None:
            return _microseconds_of_text(column(term), feature.has_time)
        value = column(term) if feature.has_time else f"CAST({column(term)} AS DATE)"
        return double(dialect.microseconds.format(dialect.moment.format(value)))

    operations: dict[str, Callable[..., str]] = {
        **{sign: f"({{}} {sign} {{}})".format for sign in "+-*"},
        "/": "({} / NULLIF({}, 0))".format,
        "abs": "ABS({})".format,
        "days": f"(({{}} - {{}}) / {MICROSECONDS_A_DAY})".format,
        "min": partial(dialect.extreme, "MIN"),
        "max": partial(dialect.extreme, "MAX"),
    }
    result = fold(schema.formulas[name].term, leaf, operations)
    return f"CASE WHEN ABS({result}) <= {dialect.literal(sys.float_info.max)} THEN {result} END"


def _microseconds_of_text(column: str, has_time: bool) -> str:
    """SQLite and PostgreSQL share no date arithmetic, but both write a date as ISO text.

    Counting years from March puts the leap day last.
    """
    text = f"CAST({column} AS VARCHAR)"

    def digits(source: str, start: int, length: int = 2) -> str:
        return f"CAST(SUBSTR({source}, {start}, {length}) AS BIGINT)"

    parts = [
        f"{digits(text, 1, 4)} - (14 - {digits(text, 6)}) / 12 AS y",
        f"({digits(text, 6)} + 9) % 12 AS m",
        f"{digits(text, 9)} AS d",
    ]
    days = f"y * 365 + y / 4 - y / 100 + y / 400 + (153 * m + 2) / 5 + d - {_MARCH_OF_YEAR_0 + 1}"
    total = f"({days}) * {MICROSECONDS_A_DAY}"
    if has_time:
        clock = [digits(f"{text} || ' 00:00:00'", start) for start in (12, 15, 18)]
        padded = f"REPLACE(REPLACE(REPLACE({text}, '+', '0'), ':', '0'), 'Z', '0') || '000000'"
        fraction = f"CASE WHEN SUBSTR({text}, 20, 1) = '.' THEN {digits(padded, 21, 6)} ELSE 0 END"
        parts += [f"{clock[0]} * 3600 + {clock[1]} * 60 + {clock[2]} AS s", f"{fraction} AS f"]
        total += " + s * 1000000 + f"
    return f"(SELECT CAST({total} AS DOUBLE PRECISION) FROM (SELECT {', '.join(parts)}) AS parts)"
