"""A derived feature's formula in SQL that SQLite and PostgreSQL both evaluate as the model does."""

from collections.abc import Callable
from functools import partial

from whytree.core.data.features import MICROSECONDS_A_DAY, Feature

_MARCH_OF_YEAR_0 = 719_468  # days before 1970


def operand(feature: Feature, column: str) -> str:
    """A number as a double, so that division keeps its fraction, and a date as microseconds."""
    if feature.kind == "number":
        return f"CAST({column} AS DOUBLE PRECISION)"
    # The databases share no date arithmetic, but both write a date as ISO text. Counting years from
    # March puts the leap day last.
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
    if feature.has_time:
        clock = [digits(f"{text} || ' 00:00:00'", start) for start in (12, 15, 18)]
        padded = f"REPLACE(REPLACE(REPLACE({text}, '+', '0'), ':', '0'), 'Z', '0') || '000000'"
        fraction = f"CASE WHEN SUBSTR({text}, 20, 1) = '.' THEN {digits(padded, 21, 6)} ELSE 0 END"
        parts += [f"{clock[0]} * 3600 + {clock[1]} * 60 + {clock[2]} AS s", f"{fraction} AS f"]
        total += " + s * 1000000 + f"
    return f"(SELECT CAST({total} AS DOUBLE PRECISION) FROM (SELECT {', '.join(parts)}) AS parts)"


def _extreme(aggregate: str, *terms: str) -> str:
    """Null if any term is. LEAST would pass over a null, and SQLite lacks it."""
    rows = " UNION ALL ".join(f"SELECT {term} AS v" for term in terms)
    if_whole = f"CASE WHEN COUNT(v) = {len(terms)} THEN {aggregate}(v) END"
    return f"(SELECT {if_whole} FROM ({rows}) AS terms)"


OPERATIONS: dict[str, Callable[..., str]] = {
    "+": "({} + {})".format,
    "-": "({} - {})".format,
    "*": "({} * {})".format,
    "/": "({} / NULLIF({}, 0))".format,
    "abs": "ABS({})".format,
    "days": f"(({{}} - {{}}) / {MICROSECONDS_A_DAY})".format,
    "min": partial(_extreme, "MIN"),
    "max": partial(_extreme, "MAX"),
}
