"""Type inference for a column of text. Each distinct spelling is parsed once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from functools import partial

import polars as pl

from whytree.core.data.features import quoted
from whytree.core.data.reading import PLAIN_NUMBER, TRUTHS, full_pattern
from whytree.core.errors import DataError
from whytree.service.datasets.reading import dates, numbers
from whytree.service.datasets.reading.missing import is_missing_word
from whytree.service.datasets.reading.raw_table import RawTable, listed
from whytree.service.schemas.datasets import Kind, ReadOptions

BOOLEANS = {"true": True, "false": False}
MANY = 20  # more distinct values than this are measurements rather than labels
SAMPLE = 1000
WANTED = {"number": "a number", "date": "a date that exists", "boolean": "true or false"}


@dataclass
class Candidates:
    """A column's values under each convention (decimal mark or date order) that fits all cells."""

    kind: Kind
    by_convention: dict[str, pl.Series]
    proven: set[str] = field(default_factory=set)
    """The conventions that this column is evidence for."""
    unit: str | None = None


class TextParser:
    def __init__(self, raw: RawTable, name: str, options: ReadOptions) -> None:
        self.raw, self.name, self.options = raw, name, options
        self.declared = options.types.get(name)
        self.format = options.formats.get(name)
        self.expected = None if self.format else options.expected.get(name)
        self._note_written = partial(raw.note_written, name)
        self.stored = raw.stored.get(name, {})
        cells = raw.frame[name].alias("text").drop_nulls()
        self.spellings = cells.to_frame().group_by("text", maintain_order=True).len("count")
        is_missing = is_missing_word(self.spellings["text"])
        self.missing_words = self.spellings["text"].filter(is_missing)
        self.text, self.counts = self.spellings.filter(~is_missing)

    def read(self) -> Candidates | None:
        """None if the column holds labels."""
        readers = {"boolean": self._booleans, "number": self._numbers, "date": self._dates}
        if self.declared is not None:
            return readers[self.declared]() if self.declared in readers else None
        if self.text.is_empty():
            return None
        if self.text.str.contains(r"\d").any():
            return self._numbers() or self._dates()
        return self._booleans()

    def _rules_out(self, might_be: Callable[[pl.Series], pl.Series]) -> bool:
        """Test a sample first, so that a large column of ids is not parsed in full."""
        sample = self.text.gather_every(self.text.len() // SAMPLE + 1)
        return not self.declared and not might_be(sample).any()

    def _booleans(self) -> Candidates | None:
        truths = TRUTHS if self.declared else BOOLEANS
        values = self.text.str.to_lowercase().replace_strict(
            truths, default=None, return_dtype=pl.Boolean
        )
        if values.has_nulls() and self.declared:
            raise self._invalid_cells("boolean", values.is_null())
        if self.declared and not self.text.str.contains("(?i)^(true|false|1|0)$").all():
            self._note_written()
        return None if values.has_nulls() else Candidates("boolean", {"": values})

    def _numbers(self) -> Candidates | None:
        if self._rules_out(numbers.might_be):
            return None
        exact = {
            t: numbers.without_decimal_mark(v)
            for t, v in self.stored.items()
            if isinstance(v, float)
        }
        text, unit = self._without_unit(numbers.normalized(self.text.replace(exact)))
        mark = self.format or self.options.decimal
        parsed = {m: numbers.parse(text, m) for m in numbers.MARKS}
        if not self._is_of_kind("number", parsed["."].is_null() & parsed[","].is_null()):
            return None
        if not self.declared and self._are_codes(text):
            return None
        digits = self._complete("number", {m: parsed[m] for m in parsed if mark in (m, None)})
        values = {m: numbers.from_digits(cells) for m, cells in digits.items()}
        if unit == "%":
            values = {m: _hundredths(cells) for m, cells in digits.items()}
        if unit is not None:
            meaning = "so 5% is 0.05" if unit == "%" else "which was dropped"
            message = f"The numbers carry the unit {unit!r}, {meaning}."
            self.raw.notice("unit_dropped", self.name, message)
        if not self.text.str.contains(PLAIN_NUMBER).all():
            self._note_written(unit=unit)
        proven = set(values) if len(values) == 1 else _grouping_evidence(text)
        # A mark that was declared for one column is no evidence about the others.
        return Candidates("number", dict(values.items()), set() if mark else set(proven), unit)

    def _without_unit(self, text: pl.Series) -> tuple[pl.Series, str | None]:
        """'$12' is a number, and so is '12 kg' among many weights. '36 months' may be a label."""
        units = numbers.units(text)
        if self.expected and self.expected.unit:
            return self._without_expected_unit(text, self.expected.unit)
        if units.null_count() == units.len():
            return text, None
        unit: str = units.drop_nulls().mode().sort()[0]
        has_unit = (units == unit).fill_null(False)
        is_usual = 2 * self.counts.filter(has_unit).sum() > self.counts.sum()
        is_varied = text.len() > MANY or 2 * text.len() > self.counts.sum()
        is_currency = units.filter(has_unit).head(1).str.contains(numbers.CURRENCY).item()
        if not (is_currency or (is_usual and (unit == "%" or is_varied or self.declared))):
            return text, None
        bare = numbers.normalized(text.str.replace(unit, "", literal=True).str.strip_chars())
        if not is_currency:  # beside 5%, 5 k or 5 CR, a bare 5 could mean either
            bare = bare.set(~has_unit & (text != "0"), "%")
        return bare, unit

    def _without_expected_unit(self, text: pl.Series, unit: str) -> tuple[pl.Series, str]:
        """Any other unit stays, and makes its cell invalid."""
        bare = numbers.normalized(text.str.replace(unit, "", literal=True).str.strip_chars())
        if unit == "%":
            is_bare = (bare == text) & text.str.contains("[1-9]")
            bare = bare.set(is_bare, "%")
        return bare, unit

    def _are_codes(self, text: pl.Series) -> bool:
        if text.str.contains("[.,]").any():
            return False
        is_long = numbers.is_too_long(text.cast(pl.Int64, strict=False)).fill_null(True)
        is_code = text.str.contains("^[0-9]+$") & is_long
        is_code |= numbers.has_leading_zero(text)
        is_code |= text.str.contains("^[0-9]+E[0-9]+$")  # a program would write 12E+4 or 1.2E5
        if is_code.any():
            message = (
                f"Codes such as {quoted(self.text.filter(is_code)[0])} were kept as text. "
                f"If they are amounts, give `types={self.name}:number`."
            )
            self.raw.notice("codes_kept", self.name, message)
        return is_code.any()

    def _dates(self) -> Candidates | None:
        pattern = self.format or (self.expected and self.expected.pattern)
        if pattern and (self.format or not self._by_pattern(pattern).is_null().all()):
            return self._dates_by_pattern(pattern)
        values = self.text.cast(pl.Float64, strict=False)
        if self.declared and not values.has_nulls():
            self._note_written(has_day_numbers=True)
            return Candidates("date", self._complete("date", {"": dates.from_numbers(values)}))
        if self._rules_out(dates.might_be):
            return None
        if (iso := dates.from_iso(self.text)) is not None:
            if self.text.head(1).str.contains(":.*[-+Zz]").any():
                self._note_written(has_zone=True)
            return Candidates("date", {"": iso})
        has_months = 2 * self.counts.filter(dates.is_month(self.text)).sum() > self.counts.sum()
        has_months &= self.expected is None or self.expected.has_months
        if has_months and not self.declared and dates.are_seasons(self.text):
            return None
        parts = dates.split(self.text, has_months)
        orders = [self.options.date_order] if self.options.date_order else dates.ORDERS
        read: dict[str, pl.Series] = {o: dates.assemble(parts, o, self._years[0]) for o in orders}
        if not self._is_of_kind("date", min(read.values(), key=pl.Series.null_count).is_null()):
            return None
        moments = self._complete("date", read)
        self._check_conversion()
        self._check_zones(parts)
        if dates.has_short_year(parts).any():
            moments = _without_unlikely_year_first(moments)
            self._check_century(next(iter(moments.values())), dates.has_short_year(parts))
        else:
            moments = _without_year_first(moments)
        self._note_written(has_months=has_months)
        return Candidates("date", moments, set(moments) if len(moments) == 1 else set())

    def _dates_by_pattern(self, pattern: str) -> Candidates:
        (moments,) = self._complete("date", {"": self._by_pattern(pattern)}).values()
        if "%y" in full_pattern(pattern):
            moments = dates.from_year(moments, self._years[0])
            self._check_century(moments, moments.is_not_null())
        self._note_written(pattern=pattern, has_zone="%z" in full_pattern(pattern))
        return Candidates("date", {"": moments})

    def _check_zones(self, parts: pl.DataFrame) -> None:
        if parts["zone"].is_null().all():
            return
        if (lacks_zone := parts["zone"].is_null() & parts["hour"].is_not_null()).any():
            reason = "has no zone, unlike other times in the column. Add its offset from UTC."
            raise self.raw.refusal_of(self.name, self.text.filter(lacks_zone), "not_a_date", reason)
        self._note_written(has_zone=True)

    def _check_conversion(self) -> None:
        """A spreadsheet set to the other order swaps day and month, and leaves the rest as text."""
        days = {text: value for text, value in self.stored.items() if isinstance(value, date)}
        swappable = [text for text, value in days.items() if value.day != value.month]
        if not swappable or self.options.date_order or any(v.day > 12 for v in days.values()):
            return
        written = self.text.filter(~self.text.is_in(list(days)))
        if written.len() and dates.split(written).select(dates.fits_one_order().all()).item():
            reason = (
                f"is stored as a date, but {quoted(written[0])} as text. The spreadsheet may have "
                "swapped day and month wherever it could. Send the file that it was made from, "
                "or give `date_order` if the stored dates are right."
            )
            raise self.raw.refusal_of(self.name, pl.Series(swappable), "ambiguous_date", reason)

    def _by_pattern(self, pattern: str) -> pl.Series:
        try:
            return dates.by_pattern(self.text, pattern)
        except (pl.exceptions.PolarsError, ValueError):
            message = f"{pattern!r} is not a whole date format. One that is: '%d.%m.%Y'."
            raise DataError(message, "bad_option", self.name) from None

    @property
    def _years(self) -> tuple[int, int]:
        """The first and the last year that two digits can name."""
        if first := self.options.first_years.get(self.name):
            return first, first + 99
        return (self.expected and self.expected.years) or dates.USUAL_YEARS

    def _check_century(self, moments: pl.Series, is_short: pl.Series) -> None:
        first, last = self._years
        option = f"`first_years={self.name}:1930` for 1930 to 2029, or another first year"
        if last - first < 99 and (unclear := is_short & (moments.dt.year() > last)).any():
            reason = f"could be in either century. Give {option}."
            raise self.raw.refusal_of(
                self.name, self.text.filter(unclear), "ambiguous_date", reason
            )
        if self._years == dates.USUAL_YEARS:
            message = f"Years of two digits were read as {first} to {last}. Or give {option}."
            self.raw.notice("short_years", self.name, message)
        self._note_written(years=self._years)

    def _is_of_kind(self, kind: Kind, is_invalid: pl.Series) -> bool:
        """Whether the column is of this kind, so that the cells in `is_invalid` are invalid."""
        words, values = self.counts.filter(is_invalid).sum(), self.counts.filter(~is_invalid).sum()
        if self.declared or not words:
            return True
        are_few = words <= min(values, max(1, min(3, values / 2), values / 20))
        if self.counts.sum() <= 3 and self.text.filter(is_invalid).str.contains(r"^\pL\D*$").all():
            are_few = False  # too few rows to show that a word is out of place
        are_placeholders = is_invalid.sum() <= 5 and (~is_invalid).sum() > MANY
        if not (are_few or are_placeholders) and values > words:
            examples = listed(self.text.filter(is_invalid).head(3))
            message = (
                f"Most cells are {kind}s, but others are not ({examples}), "
                f"so all were read as labels. Give `types={self.name}:{kind}` to have them refused."
            )
            self.raw.notice("mixed_column", self.name, message)
        return are_few or are_placeholders

    def _complete(self, kind: Kind, candidates: dict[str, pl.Series]) -> dict[str, pl.Series]:
        """The candidates under which every cell parses. Raises if there is none."""
        complete = {key: values for key, values in candidates.items() if not values.has_nulls()}
        if not complete:
            best = min(candidates.values(), key=lambda v: self.counts.filter(v.is_null()).sum())
            raise self._invalid_cells(kind, best.is_null())
        return complete

    def _invalid_cells(self, kind: Kind, is_invalid: pl.Series) -> DataError:
        words = self.text.filter(is_invalid)
        reason = (
            f"is not {WANTED[kind]}, written like the rest of the column. Correct it. Or give "
            f"`missing={words[0][:40]}` if it stands for no value, `skip_lines` to leave the row "
            f"out, or `types={self.name}:category` if the column holds labels."
        )
        return self.raw.refusal_of(self.name, words, f"not_a_{kind}", reason)


def _hundredths(digits: pl.Series) -> pl.Series:
    """Shift the exponent instead of dividing, since 7.3 / 100 != 0.073 in floats."""
    return (digits + "e-2").cast(pl.Float64)


def _without_unlikely_year_first(moments: dict[str, pl.Series]) -> dict[str, pl.Series]:
    """31/01/24 could be in 2031. That reading is kept only if its dates lie closer together."""
    spans = {order: _span(values) for order, values in moments.items()}
    if (len(spans) > 1 and spans.get("ymd") != min(spans.values())) or not any(spans.values()):
        return _without_year_first(moments)
    return moments


def _without_year_first(moments: dict[str, pl.Series]) -> dict[str, pl.Series]:
    return {order: values for order, values in moments.items() if order != "ymd"} or moments


def _span(moments: pl.Series) -> int:
    ticks = moments.to_physical().sort()
    return int(ticks[-1] - ticks[0])


def _grouping_evidence(text: pl.Series) -> set[str]:
    """Many values like 1.250 beside ones like 980 are thousands: no format writes decimals so."""
    for mark, other in ((".", ","), (",", ".")):
        grouped = text.filter(text.str.contains(other, literal=True))
        has_bare = text.str.contains("^-?[1-9][0-9]*$").any()
        if grouped.len() > MANY and has_bare and grouped.str.ends_with("0").any():
            return {mark}
    return set()
