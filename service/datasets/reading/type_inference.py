"""Type inference for a column of text. Each distinct spelling is parsed once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date

import polars as pl

from whytree.core.data.features import quoted
from whytree.core.errors import DataError
from whytree.service.datasets.reading import dates, numbers
from whytree.service.datasets.reading.missing import is_missing_word
from whytree.service.datasets.reading.raw_table import RawTable, listed
from whytree.service.schemas.datasets import Kind, ReadOptions

BOOLEANS = {"true": True, "false": False}
DECLARED_BOOLEANS = BOOLEANS | {"yes": True, "y": True, "t": True, "1": True, "1.0": True}
DECLARED_BOOLEANS |= {"no": False, "n": False, "f": False, "0": False, "0.0": False}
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
        truths = DECLARED_BOOLEANS if self.declared else BOOLEANS
        values = self.text.str.to_lowercase().replace_strict(
            truths, default=None, return_dtype=pl.Boolean
        )
        if values.has_nulls() and self.declared:
            raise self._invalid_cells("boolean", values.is_null())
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
            message = f"The numbers carry the unit {unit!r}, {meaning}. Send plain ones to predict."
            self.raw.notice("unit_dropped", self.name, message)
        proven = set(values) if len(values) == 1 else _grouping_evidence(text)
        # A mark that was declared for one column is no evidence about the others.
        return Candidates("number", dict(values.items()), set() if mark else set(proven), unit)

    def _without_unit(self, text: pl.Series) -> tuple[pl.Series, str | None]:
        """'$12' is a number, and so is '12 kg' among many weights. '36 months' may be a label."""
        units = numbers.units(text)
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
        if self.format:
            return Candidates("date", self._complete("date", {"": self._by_pattern(self.format)}))
        values = self.text.cast(pl.Float64, strict=False)
        if self.declared and not values.has_nulls():
            return Candidates("date", self._complete("date", {"": dates.from_numbers(values)}))
        if self._rules_out(dates.might_be):
            return None
        if (iso := dates.from_iso(self.text)) is not None:
            return Candidates("date", {"": iso})
        parts = dates.split(self.text)
        order = self.options.date_order
        read = {o: dates.assemble(parts, o) for o in ([order] if order else dates.ORDERS)}
        if not self._is_of_kind("date", min(read.values(), key=pl.Series.null_count).is_null()):
            return None
        moments = self._complete("date", dict(read.items()))
        self._check_conversion()
        if dates.has_short_year(parts).any():
            moments = self._with_short_years(moments, dates.has_short_year(parts))
        else:
            moments = _without_year_first(moments)
        return Candidates("date", moments, set(moments) if len(moments) == 1 else set())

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

    def _with_short_years(
        self, moments: dict[str, pl.Series], is_short: pl.Series
    ) -> dict[str, pl.Series]:
        """31/01/24 could be in 2031. That reading is kept only if its dates lie closer together."""
        spans = {order: _span(values) for order, values in moments.items()}
        if (len(spans) > 1 and spans.get("ymd") != min(spans.values())) or not any(spans.values()):
            moments = _without_year_first(moments)
        years = next(iter(moments.values())).dt.year() - 2000
        if (unclear := is_short & years.is_between(*dates.EITHER_CENTURY)).any():
            reason = "could be in either century. Write the years with four digits."
            raise self.raw.refusal_of(
                self.name, self.text.filter(unclear), "ambiguous_date", reason
            )
        message = "Years of two digits were read as 1969 to 2039."
        self.raw.notice("short_years", self.name, message)
        return moments

    def _is_of_kind(self, kind: Kind, is_invalid: pl.Series) -> bool:
        """Whether the column is of this kind, so that the cells in `is_invalid` are invalid."""
        words, values = self.counts.filter(is_invalid).sum(), self.counts.filter(~is_invalid).sum()
        if self.declared or not words:
            return True
        are_few = words <= min(values, max(1, min(3, values / 2), values / 20))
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
