"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import polars as pl

from whytree.core.data.reading import SIGNS, number_pattern
from whytree.core.errors import DataError
from whytree.service.datasets.reading.missing import is_missing_word
from whytree.service.schemas.datasets import DecimalMark

MARKS: tuple[DecimalMark, ...] = (".", ",")
LARGEST_EXACT = 2**53
EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}([.,][0-9]{3})?$"  # 1.250 is one and a quarter, or 1250
CURRENCY = r"\p{Sc}"
UNIT = (
    r"^(?:([A-Z]{0,2}\p{Sc}|[A-Z]{3} ) ?)?"
    r"[-+(]?[0-9.,' ]*[0-9]\)?"
    r"(?: ?(\p{Sc}|%)| ([°\pL][\pL/.23]{0,9}))?$"
)

Ends = Iterable[Any]
"""The least and the greatest of some numbers, or None for each if there are none."""


class Plain(NamedTuple):
    values: pl.Series
    missing_words: list[str]


def read_plain(
    cells: pl.Series, mark: DecimalMark, missing: Iterable[str], mark_is_proven: bool
) -> Plain | None:
    """The fast path, for text in which every cell is missing or an unambiguous number."""
    if cells.len() > 200 and _convert(cells.head(100), mark, missing) is None:
        return None
    plain = _convert(cells, mark, missing)
    if plain is None or mark_is_proven:
        return plain
    if plain.values.null_count() == cells.len():
        return None if plain.missing_words else plain
    if plain.values.dtype == pl.Int64:
        return None if has_leading_zero(cells).any() or is_too_long(plain.values).any() else plain
    written = cells.filter(plain.values.is_not_null()).head(10_000)
    proves_mark = written.str.contains(mark, literal=True) & ~written.str.contains(EITHER_WAY)
    return plain if proves_mark.any() else None


def _convert(cells: pl.Series, mark: DecimalMark, missing: Iterable[str]) -> Plain | None:
    for dtype in (pl.Int64, pl.Float64):
        if dtype == pl.Int64:
            values = cells.cast(pl.Int64, strict=False)
        elif mark == ".":
            values = cells.cast(pl.Float64, strict=False).fill_nan(None)
        elif cells.str.contains(".", literal=True).any():
            return None
        else:
            text = cells.str.replace(",", ".", literal=True)
            values = text.cast(pl.Float64, strict=False).fill_nan(None)
        words = cells.filter(values.is_null()).drop_nulls()
        if words.is_empty() or all(
            is_missing_word(w, missing).all() for w in (words.head(), words)
        ):
            return Plain(values, words.unique().to_list()) if values.is_finite().all() else None
    return None


def has_leading_zero(text: pl.Series) -> pl.Series:
    return (text >= "00") & (text < "0:")  # in byte order the colon follows the digits


def is_too_long(whole: pl.Series) -> pl.Series:
    """Integers that a float64, and so a tree, cannot hold exactly."""
    return ~whole.is_between(-LARGEST_EXACT, LARGEST_EXACT)


def normalized(text: pl.Series) -> pl.Series:
    """Ordinary digits and spaces, with the sign in front."""
    text = text.str.replace(r"([0-9])\p{No}", "$1^")  # or 5² would become 52
    text = rewritten(text.str.normalize("NFKC"), SIGNS)
    return text.str.replace(rf"^-([A-Z]{{0,2}}{CURRENCY})", "$1-")


def rewritten(text: pl.Series, rules: Iterable[tuple[str, str]]) -> pl.Series:
    """Apply patterns and replacements that are written for `re.sub`."""
    for pattern, replacement in rules:
        text = text.str.replace_all(pattern, re.sub(r"\\(\d)", r"${\1}", replacement))
    return text


def without_decimal_mark(value: float) -> str:
    """1.125 as 1125e-3, which reads the same whatever the decimal mark is."""
    digits, _, exponent = repr(value).removesuffix(".0").partition("e")
    whole, _, fraction = digits.partition(".")
    if not (fraction or exponent):
        return whole
    return f"{int(whole + fraction)}e{int(exponent or 0) - len(fraction)}"


def might_be(text: pl.Series) -> pl.Series:
    return normalized(text).str.contains(rf"{UNIT}|^[-+0-9.,' ]+([eE][-+]?[0-9]+)?$")


def units(text: pl.Series) -> pl.Series:
    """The currency, percent sign or word beside each number, or null."""
    groups = text.str.extract_groups(UNIT).struct.unnest()
    return groups.select(pl.coalesce(pl.all())).to_series().str.strip_chars()


def parse(text: pl.Series, mark: DecimalMark) -> pl.Series:
    """Each cell as digits with a decimal point, or null if it is no number with this mark."""
    digits = text.str.replace_all(f"[^-+0-9eE{mark}]", "").str.replace(",", ".", literal=True)
    return digits.set(~text.str.contains(number_pattern(mark)), None)


def from_digits(digits: pl.Series) -> pl.Series:
    whole = digits.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == digits.null_count() else digits.cast(pl.Float64)


def narrowed(values: pl.Series) -> pl.Series:
    """Whole numbers as integers, however they were written or stored."""
    if values.dtype != pl.Float64 or not _is_whole(values.head(100)) or not _is_whole(values):
        return values
    return values.cast(pl.Int64)


def _is_whole(values: pl.Series) -> bool:
    return ((values == values.floor()) & (values.abs() <= LARGEST_EXACT)).all()


def check_percentages(name: str, fractions: Ends, trained: Ends) -> None:
    """Refuse a column with percent signs if training seems to have written 13.5 for 13.5%.

    Sizes decide, because a column that training wrote plainly may as well have held fractions.
    """
    size, trained_size = (max(abs(end or 0) for end in ends) for ends in (fractions, trained))
    if size and trained_size > max(1, 10 * size):
        message = (
            f"{name!r} is not written as in training, where it reached {trained_size:g} without "
            "a percent sign. Here 13.5% would be 0.135. Write it as the plain number that is meant."
        )
        raise DataError(message, "written_differently", name)
