"""Dates and times as people and spreadsheets write them."""

import polars as pl

from whytree.core.data.reading import (
    DATE,
    FIRST_OF_MONTH,
    ISO_DATE,
    MONTH_NUMBERS,
    NOT_A_DATE,
    SAS_DATE,
    SERIAL_ZERO,
    SERIALS,
    DateOrder,
)
from whytree.service.datasets.reading.numbers import rewritten

ISO_PATTERNS = ("%F", "%F %T%.f", "%FT%T%.f", "%FT%T%.f%#z", "%F %T%.f%#z")
USUAL_YEARS = (1969, 2039)  # '55 may be a birth in 1955 or a due date in 2055
ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
MOMENT = pl.Datetime("us")

first, second, third = pl.col("first"), pl.col("second"), pl.col("third")


def from_iso(text: pl.Series) -> pl.Series | None:
    """The fast path, for text in which every cell is written in one ISO form."""
    if text.str.contains(ISO_DATE + "($|[T ][0-9]{2}:[0-9]{2}:[0-9]{2})").all():
        for pattern in ISO_PATTERNS:
            if by_pattern(text.head(1), pattern).has_nulls():
                continue
            moments = by_pattern(text, pattern)
            return None if moments.has_nulls() else moments
    return None


def split(text: pl.Series, has_months: bool = False) -> pl.DataFrame:
    """The parts of each cell, all null for one that is not shaped like a date."""
    text = text.str.normalize("NFKC").str.to_lowercase()
    text = rewritten(text, (SAS_DATE, *FIRST_OF_MONTH * has_months))
    return text.set(text.str.contains(NOT_A_DATE), None).str.extract_groups(DATE).struct.unnest()


def might_be(text: pl.Series) -> pl.Series:
    return split(text, has_months=True)["first"].is_not_null()


def is_month(text: pl.Series) -> pl.Series:
    return text.str.contains("(?i)" + "|".join(pattern for pattern, _ in FIRST_OF_MONTH))


def are_seasons(text: pl.Series) -> bool:
    """Whether all are spans of two years, such as 2010-11 and 2011-12."""
    years = text.str.extract_groups("^([0-9]{4})[-/]([0-9]{2})$").struct.unnest().cast(pl.Int64)
    return ((years[:, 0] + 1) % 100 == years[:, 1]).fill_null(False).all()


def assemble(parts: pl.DataFrame, order: DateOrder, first_year: int) -> pl.Series:
    """Each cell as a moment in UTC, or null. `order` counts only where the cell leaves it open."""
    starts_with_year = first.str.contains("^[0-9]{4}$")
    if order == "ymd":
        starts_with_year |= first.str.contains("^[0-9]") & (third.str.len_bytes() <= 2)
    in_digits = second.str.contains("^[0-9]")
    starts_with_month = first.str.contains("^[a-z]") | (in_digits & (order == "mdy"))
    year = pl.when(starts_with_year).then(first).otherwise(third)
    month = pl.when(~starts_with_year & starts_with_month).then(first).otherwise(second)
    day = (
        pl.when(starts_with_year).then(third).when(starts_with_month).then(second).otherwise(first)
    )
    written = pl.format(
        "{}-{}-{} {}:{}:{}",
        _full_year(year, first_year),
        month.replace_strict(MONTH_NUMBERS, default=None),
        day,
        _hour(),
        _integer("minute"),
        _integer("seconds"),
    )
    moment = written.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    east = _integer("east_hours") * 60 + _integer("east_minutes")
    offset = pl.when(pl.col("sign") == "-").then(-east).otherwise(east)
    return parts.select(moment + pl.duration(minutes=-offset, microseconds=fraction)).to_series()


def _integer(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64).fill_null(0)


def _hour() -> pl.Expr:
    hour, half = _integer("hour"), pl.col("half")
    return (
        pl.when(half.is_null() | (hour > 12)).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    )


def _full_year(year: pl.Expr, first_year: int) -> pl.Expr:
    number, digits = year.cast(pl.Int64, strict=False), year.str.len_bytes()
    in_full = first_year + (number - first_year) % 100
    return pl.when(digits == 4).then(year).when(digits == 2).then(in_full.cast(pl.String))


def fits_one_order() -> pl.Expr:
    """Whether a cell begins with a day and a month in digits, of which one is past 12."""
    one, other = (part.cast(pl.Int64, strict=False) for part in (first, second))
    return (one + other).is_not_null() & pl.max_horizontal(one, other).is_between(13, 31)


def has_short_year(parts: pl.DataFrame) -> pl.Series:
    return parts.select(
        ~first.str.contains("^[0-9]{4}$") & (third.str.len_bytes() == 2)
    ).to_series()


def by_pattern(text: pl.Series, pattern: str) -> pl.Series:
    moments = text.str.to_datetime(pattern, time_unit="us", strict=False)
    if "%Y" in pattern:  # polars would take '24' for a year of the first century
        moments = moments.set(moments.dt.year().fill_null(0) < 1000, None)
    return in_utc(moments)


def from_year(moments: pl.Series, first_year: int) -> pl.Series:
    """Each moment, moved by whole centuries into the hundred years from `first_year`."""
    years = moments.dt.year()
    shift = first_year + (years - first_year) % 100 - years
    return moments.dt.offset_by(shift.cast(pl.String) + "y")


def from_numbers(values: pl.Series) -> pl.Series:
    """20240131, or a spreadsheet's count of days. Null for any other number."""
    number = pl.lit(values.cast(pl.Float64))
    compact = pl.when(number.is_between(1e7, 1e8) & (number == number.floor())).then(number)
    serial = pl.when(number.is_between(*SERIALS)).then(number)
    digits = compact.cast(pl.Int64).cast(pl.String)
    return pl.select(
        pl.coalesce(
            digits.str.to_datetime("%Y%m%d", time_unit="us", strict=False),
            SERIAL_ZERO + pl.duration(seconds=(serial * 86_400).round().cast(pl.Int64)),
        )
    ).to_series()


def in_utc(moments: pl.Series) -> pl.Series:
    if isinstance(moments.dtype, pl.Datetime) and moments.dtype.time_zone:
        moments = moments.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return moments.cast(MOMENT, strict=False)


def narrowed(moments: pl.Series) -> pl.Series:
    """Plain dates, unless some cell has a time of day."""
    days = moments.cast(pl.Date)
    return days if (days.cast(MOMENT) == moments).all() else moments
