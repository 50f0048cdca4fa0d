"""Periods, such as months and quarters, that a file stores as a count from 1970."""

import polars as pl

from whytree.core.data.features import quoted
from whytree.core.errors import DataError

DAY = 86_400
SECONDS = {"D": DAY, "h": 3600, "H": 3600, "min": 60, "T": 60, "s": 1, "S": 1}


def from_ordinals(count: pl.Expr, frequency: str, name: str) -> pl.Expr:
    """A year as its number, a quarter as `2024Q1`, and a shorter period as its start.

    `frequency` is spelled as in pandas.
    """
    unit = frequency.partition("-")[0]
    if unit in ("Y", "A"):
        values = count + 1970
    elif unit == "Q":
        values = pl.format("{}Q{}", count // 4 + 1970, count % 4 + 1)
    elif unit == "M":
        values = pl.date(count // 12 + 1970, count % 12 + 1, 1)
    elif frequency == "W-SUN":  # week 1 began on 29 December 1969
        values = (7 * count - 10).cast(pl.Date)
    elif unit in SECONDS:
        values = pl.from_epoch(count * SECONDS[unit], "s")
    else:
        message = f"Column {quoted(name)} holds periods of {quoted(frequency)}. Store it as dates."
        raise DataError(message, "unsupported_type", name)
    return values.alias(name)
