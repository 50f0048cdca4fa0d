"""Dates and times as people and spreadsheets write them."""

from datetime import datetime

import polars as pl

from whytree.service.schemas.datasets import DateOrder

MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(MONTHS, 1)
    for spelling in (name, name[:3], name[:4], str(number), f"{number:02}")
}
DATE = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<first>[0-9]{4}|[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/. ]|\. )"
    r"(?<second>[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/. ]|[.,] )"
    r"(?<third>[0-9]{4}|[0-9]{1,2})"
    r"(?:(?:T|,? )(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})"
    r"(?::(?<seconds>[0-9]{2})(?:[.,](?<fraction>[0-9]{1,9}))?)?(?: ?(?<half>[ap])m)?"
    r"(?: ?(?:Z|UTC|GMT|(?<sign>[+-])(?<east_hours>[0-9]{2}):?(?<east_minutes>[0-9]{2})?))?)?$"
)
ISO_PATTERNS = ("%F", "%F %T%.f", "%FT%T%.f", "%FT%T%.f%#z", "%F %T%.f%#z")
SAS_DATE = r"(?i)^([0-9]{2})([a-z]{3})([0-9]{4})$"  # 31JAN2024
NOT_A_DATE = r"^([0-9]\.[0-9]+|[0-9]{2}\.[0-9])\.[0-9]{1,2}$|^[0-9]+ [0-9]+ [0-9]+$"  # 1.2.10
EITHER_CENTURY = (40, 68)  # '55 may be a birth in 1955 or a due date in 2055
SERIAL_ZERO = datetime(1899, 12, 30)
SERIALS = (61, 100_000)  # spreadsheets miscount the days before March 1900
ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
MOMENT = pl.Datetime("us")

first, second, third = pl.col("first"), pl.col("second"), pl.col("third")


def from_iso(text: pl.Series) -> pl.Series | None:
    """The fast path, for text in which every cell is written in one ISO form."""
    if text.str.contains("^[0-9]{4}-").all():
        for pattern in ISO_PATTERNS:
            if by_pattern(text.head(1), pattern).has_nulls():
                continue
            moments = by_pattern(text, pattern)
            return None if moments.has_nulls() else moments
    return None


def split(text: pl.Series) -> pl.DataFrame:
    """The parts of each cell, all null for one that is not shaped like a date."""
    text = text.str.normalize("NFKC").str.replace(SAS_DATE, "$1 $2 $3").str.to_lowercase()
    return text.set(text.str.contains(NOT_A_DATE), None).str.extract_groups(DATE).struct.unnest()


def might_be(text: pl.Series) -> pl.Series:
    return split(text)["first"].is_not_null()


def assemble(parts: pl.DataFrame, order: DateOrder) -> pl.Series:
    """Each cell as a moment in UTC, or null. `order` counts only where the cell leaves it open."""
    starts_with_year = first.str.contains("^[0-9]{4}$")
    if order == "ymd":
        starts_with_year |= third.str.len_bytes() <= 2
    in_digits = second.str.contains("^[0-9]")
    starts_with_month = first.str.contains("^[a-z]") | (in_digits & (order == "mdy"))
    year = pl.when(starts_with_year).then(first).otherwise(third)
    month = pl.when(~starts_with_year & starts_with_month).then(first).otherwise(second)
    day = (
        pl.when(starts_with_year).then(third).when(starts_with_month).then(second).otherwise(first)
    )
    written = pl.format(
        "{}-{}-{} {}:{}:{}",
        _full_year(year),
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


def _full_year(year: pl.Expr) -> pl.Expr:
    number, digits = year.cast(pl.Int64, strict=False), year.str.len_bytes()
    century = pl.when(number > EITHER_CENTURY[1]).then(1900).otherwise(2000)
    return (
        pl.when(digits == 4).then(year).when(digits == 2).then((number + century).cast(pl.String))
    )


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
