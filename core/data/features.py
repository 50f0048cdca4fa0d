"""One input of a model, and the one place where a value is given its meaning.

A *clean* value is what a path shows and what its conditions compare: None for missing, a number, a
category as training spelled it, or a date in ISO form (which sorts as text in date order).
A *code* is the same value as a float for the kernels.
"""

import math
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import groupby
from numbers import Rational, Real
from typing import Any, Literal

import numpy as np

from whytree.core.data.floats import NARROW_FLOATS, widen
from whytree.core.data.reading import Reading
from whytree.core.data.reading_text import accepted_spellings
from whytree.core.errors import DataError

Kind = Literal["number", "category", "boolean", "date"]
Label = str | bool | int | float
Clean = Label | None

UNSEEN = -1.0
"""The code of a category that training never saw. A missing value's code is NaN."""

STORABLE_INTEGERS = range(-(2**63), 2**64)
"""The whole numbers that answers and model files can hold exactly."""

LONGEST_ECHO = 200
"""An answer repeats a caller's text whole up to this many characters."""

MICROSECONDS_A_DAY = 86_400_000_000

_EPOCH = datetime(1970, 1, 1)
_UTC = "+00:00"  # unlike Z, it sorts before a fraction of a second
_MOST_COMPOSED = 4  # characters that Unicode composes into one
_NORMALIZED_AT_ONCE = 64
_MOST_BITS = 14_000  # Python refuses to print an integer that is much longer
_LARGEST_EXACT_INTEGER = 2**53
_NUMBER = re.compile(r"[+-]?(\d++\.?\d*+|\.\d++)([eE][+-]?\d++)?", re.ASCII)
_INTEGER = re.compile(r"([+-]?\d{1,40})(\.0*+)?", re.ASCII)
_MISREADABLE = re.compile(r'^(missing|present)$|(^|\s)or(\s|$)|, |^not |^[\s"]|\s$')
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}


@dataclass(frozen=True)
class Feature:
    """What training saw in one column. `low` and `high` are the codes of its range."""

    name: str
    kind: Kind
    categories: tuple[Label, ...] = ()
    has_missing: bool = False
    low: float | None = None
    high: float | None = None
    has_time: bool = False
    """Whether a date counts microseconds (in UTC) rather than whole days."""
    is_ordinal: bool = False
    """Whether `categories` are in an order that splits keep to."""
    bounds: tuple[float, float] | None = None
    """The codes of the least and the greatest plausible value. A row beyond them is a fallback."""
    reading: Reading | None = None
    has_pool: bool = False
    """Whether all values outside `categories`, rare or new, share one more code: the *pool*."""
    formula: str | None = None
    """Of a derived feature, which callers do not send: how it follows from the inputs."""
    only_in_formulas: bool = False
    """Whether it is an input that formulas read, and that no split may ask about."""
    has_range: bool = True
    """False in an imported model, where `low` and `high` only span the thresholds."""

    @property
    def is_ordered(self) -> bool:
        return self.kind in ("number", "date")

    @cached_property
    def training_range(self) -> tuple[float, float] | None:
        """The codes of the least and the greatest value in training, if they are known."""
        if self.low is None or self.high is None or not self.has_range:
            return None
        return self.low, self.high

    @cached_property
    def holds_numbers(self) -> bool:
        """Whether its values are numbers, either ordered or used as categories."""
        return self.kind == "number" or any(map(is_number, self.categories[:1]))

    @property
    def unknown_code(self) -> float:
        """The code of a value that is not among `categories`."""
        return float(len(self.categories)) if self.has_pool else UNSEEN

    @property
    def code_count(self) -> int:
        return len(self.categories) + self.has_pool

    def clean(self, value: Any) -> Clean:
        """Read a value as sent, or refuse one whose meaning would have to be guessed."""
        if is_missing(value):
            return None
        if isinstance(value, np.generic):
            value = plain(value)
        if self.reading is not None and (value := self.by_reading(value)) is None:
            return None
        if self.kind == "number":
            return self._number(value)
        if self.kind == "date":
            return self._date(value)
        if self.kind == "boolean":
            return self._boolean(value)
        return self._category(value)

    def by_reading(self, value: Any) -> Any:
        """What a value stands for, by how the training file was written. None if it is missing."""
        try:
            return self.reading.apply(value) if self.reading else value
        except (ValueError, OverflowError) as error:
            message = f"{self.name!r} cannot be {quoted(value)}: {error}.{self._also_accepted}"
            if self.holds_numbers:
                message += " A number that is not sent as text is taken as it is."
            raise DataError(message, "ambiguous_value", self.name) from None

    def write(self, value: Any) -> str:
        """A value as text that `clean` reads alike."""
        if self.reading and self.reading.kind == "number" and is_number(value):
            return self.reading.write(tidy(value) if isinstance(value, float) else value)
        text = "" if value is None else text_of(value)
        if self.reading and self.reading.pattern:
            try:
                self.reading.apply(text)
            except ValueError:  # the pattern reads ISO text another way, as %Y-%d-%m does
                with suppress(ValueError):
                    return datetime.fromisoformat(text).isoformat(timespec="microseconds")
        return text

    def encode(self, value: Clean) -> float:
        """The code of a clean value."""
        if value is None:
            return math.nan
        if self.kind == "number":
            return float(value)
        if self.kind == "date":
            # Centuries from 1970, a float cannot hold every microsecond. Rounding up keeps a
            # moment on its own side of every threshold.
            moment = datetime.fromisoformat(str(value).removesuffix(_UTC))
            ticks = (moment - _EPOCH) // self._tick
            return float(ticks) if float(ticks) >= ticks else math.nextafter(ticks, math.inf)
        code = self.codes.get(value)
        return self.unknown_code if code is None else code

    def decode(self, code: float) -> Label:
        """The clean value of a code that is not missing, unseen or pooled."""
        if self.kind == "number":
            return tidy(code)
        if self.kind == "date":
            ticks = min(int(code), (datetime.max - _EPOCH) // self._tick)
            return self._iso(_EPOCH + ticks * self._tick)
        return self.categories[int(code)]

    @cached_property
    def codes(self) -> dict[Label, float]:
        return {category: float(code) for code, category in enumerate(self.categories)}

    @property
    def _tick(self) -> timedelta:
        return timedelta(microseconds=1) if self.has_time else timedelta(days=1)

    @cached_property
    def _by_spelling(self) -> dict[str, Label]:
        spellings = [spelling_of(text_of(category)) for category in self.categories]
        uses = Counter(spellings)
        pairs = zip(spellings, self.categories, strict=True)
        return {spelling: category for spelling, category in pairs if uses[spelling] == 1}

    @cached_property
    def _longest_match(self) -> int:
        """Text with more characters than this, spaces apart, is no category's spelling."""
        return _MOST_COMPOSED * max(map(len, self._by_spelling), default=0)

    def _number(self, value: Any) -> int | float:
        if type(value) is int and abs(value) <= _LARGEST_EXACT_INTEGER:
            return value
        if not (is_number(value) or (isinstance(value, str) and looks_like_number(value))):
            raise self._refusal(value, "a number, such as 12.5")
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
        if math.isinf(number):
            raise self._refusal(number, "a finite number")
        return tidy(number)

    def _date(self, value: Any) -> str:
        try:
            if isinstance(value, str) and _ISO_DATE.match(value.strip()):
                value = datetime.fromisoformat(value.strip())
            if isinstance(value, datetime) and value.tzinfo and self.has_time:
                value = value.astimezone(UTC)
        except (ValueError, OverflowError):
            raise self._refusal(value, "a date that exists, written as 2026-03-31") from None
        if not isinstance(value, date):
            raise self._refusal(value, "a date written as 2026-03-31")
        clock = value.time() if isinstance(value, datetime) else time()
        return self._iso(datetime.combine(value, clock))

    def _iso(self, moment: datetime) -> str:
        if not self.has_time:
            return moment.date().isoformat()
        return moment.isoformat() + (_UTC if self.reading and self.reading.has_zone else "")

    def _boolean(self, value: Any) -> bool:
        answer = _BOOLEANS.get(text_of(value).strip().lower()) if _is_scalar(value) else None
        if answer is None:
            raise self._refusal(value, "true or false")
        return answer

    def _category(self, value: Any) -> Label:
        if self.holds_numbers:
            whole = whole_number(value)
            return (
                whole if whole is not None and whole in STORABLE_INTEGERS else self._number(value)
            )
        if not _is_scalar(value):
            raise self._refusal(value, "one category, as text")
        text = checked_text(text_of(value), self.name)
        if text in self.codes or len("".join(text.split())) > self._longest_match:
            return text
        return self._by_spelling.get(spelling_of(text), text)

    def _refusal(self, value: Any, expected: str) -> DataError:
        message = f"{self.name!r} must be {expected}, or null if unknown; got {quoted(value)}."
        return DataError(message + self._also_accepted, "wrong_type", self.name)

    @property
    def _also_accepted(self) -> str:
        spellings = accepted_spellings(self.reading)
        return f" It takes {spellings}." if spellings else ""


def is_missing(value: Any) -> bool:
    """None, blank text, and the NaN, NaT and NA of numpy and pandas."""
    if isinstance(value, str):
        return not value.strip()
    if value is None or type(value).__name__ == "NAType":
        return True
    if isinstance(value, Decimal):
        return value.is_nan()
    return isinstance(value, float | np.generic | date) and bool(value != value)


def is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def looks_like_number(text: str) -> bool:
    return _NUMBER.fullmatch(text.strip()) is not None


def checked_text(text: str, column: str | None = None) -> str:
    """Refuse text that UTF-8 cannot hold, and so neither can a model file or an answer."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    place = f"{quoted(text)} in {column!r}" if column else f"The name {quoted(text)}"
    message = (
        f"{place} holds half of a surrogate pair, which is no character. Remove it, or read the "
        "text again in its right encoding."
    )
    raise DataError(message, "wrong_type", column)


def is_pandas_range(value: Any) -> bool:
    """What `pandas.cut` and `to_period` make. Its text is read as a category."""
    return type(value).__name__ in ("Interval", "Period")


def whole_number(value: Any) -> int | None:
    """An integer, or a decimal or text that spells one, without the rounding of a float."""
    if type(value) is int:
        return value
    if isinstance(value, str | Decimal) and (match := _INTEGER.fullmatch(str(value).strip())):
        return int(match[1])
    return None


def plain(value: np.generic) -> Any:
    """The Python value of a numpy scalar. numpy would make a bare integer of nanoseconds."""
    if isinstance(value, NARROW_FLOATS):
        return widen(value)
    kind = value.dtype.kind
    return (value.astype(f"{kind}8[us]") if kind in "Mm" else value).item()


def tidy(number: float) -> int | float:
    """A whole number as an int, so that it prints as 36 and not as 36.0."""
    number = float(number)
    return int(number) if number.is_integer() and abs(number) <= _LARGEST_EXACT_INTEGER else number


def text_of(value: Any) -> str:
    """A label or a clean value as text, as in the keys of `probabilities`."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return str(tidy(value) if isinstance(value, float) else value)


def value_text(value: Clean) -> str:
    """A clean value, in quotes if it could be taken for a condition's own words, or for a list."""
    if value is None:
        return "missing"
    return f'"{value}"' if isinstance(value, str) and _MISREADABLE.search(value) else text_of(value)


def quoted(value: Any) -> str:
    """A value for an error message: short, and safe to encode."""
    if isinstance(value, dict | list | tuple):
        return "a nested value"
    if _is_unprintable(value):
        return "a number of thousands of digits"
    if isinstance(value, str | bytes):
        value = value[:LONGEST_ECHO]
    shown = text_of(value) if isinstance(value, bool) else repr(value)
    return shown if len(shown) <= 60 else shown[:57] + "..."


def abridged(text: str) -> str:
    """A caller's text, or if it is very long, its beginning and its length."""
    if len(text) <= LONGEST_ECHO:
        return text
    return f"{text[: LONGEST_ECHO // 2]}… ({len(text):,} characters)"


def normalized(form: Literal["NFC", "NFKC"], text: str) -> str:
    """`unicodedata.normalize`, which alone takes quadratic time to sort a long run of accents."""
    if len(text) > _NORMALIZED_AT_ONCE and not text.isascii():
        apart: Literal["NFD", "NFKD"] = "NFD" if form == "NFC" else "NFKD"
        decomposed = "".join(
            unicodedata.normalize(apart, text[at : at + _NORMALIZED_AT_ONCE])
            for at in range(0, len(text), _NORMALIZED_AT_ONCE)
        )
        runs = groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
        text = "".join("".join(sorted(run, key=unicodedata.combining)) for _, run in runs)
    return unicodedata.normalize(form, text)


def _is_unprintable(value: Any) -> bool:
    if not isinstance(value, Rational):
        return False
    return max(abs(int(value.numerator)), int(value.denominator)).bit_length() > _MOST_BITS


def _is_scalar(value: Any) -> bool:
    if isinstance(value, str | bool | Decimal | date):
        return True
    return not _is_unprintable(value) if isinstance(value, Real) else is_pandas_range(value)


def spelling_of(text: str) -> str:
    """A label without its case, spacing and Unicode form."""
    return " ".join(normalized("NFKC", text).casefold().split())
