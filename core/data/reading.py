"""How one column was written in its training file, so that the same text means the same later.

A Python export holds this source, so it uses the standard library only. The reader of files applies
the same patterns to whole columns, and a property test holds the two equal.
"""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, Literal

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]

INVISIBLE = "\0\u200b\ufeff"
LONGEST_VALUE = 200  # characters of a number or date; this bounds the work of every pattern
PLAIN_NUMBER = r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?$"
ISO_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
TRUTHS = dict.fromkeys(("true", "yes", "y", "t", "1", "1.0"), True)
TRUTHS |= dict.fromkeys(("false", "no", "n", "f", "0", "0.0"), False)
SIGNS = (
    ("[\u2212\u2013]", "-"),
    ("\u2019", "'"),
    (r"^\((.+)\)$", r"-\1"),
    (r"^([^-]*[0-9]) ?-$", r"-\1"),
)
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
    r"(?P<first>[0-9]{4}|[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/. ]|\. )"
    r"(?P<second>[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/. ]|[.,] )"
    r"(?P<third>[0-9]{4}|[0-9]{1,2})"
    r"(?:(?:T|,? )(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<seconds>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,9}))?)?(?: ?(?P<half>[ap])m)?"
    r"(?: ?(?P<zone>Z|UTC|GMT|"
    r"(?P<sign>[+-])(?P<east_hours>[0-9]{2}):?(?P<east_minutes>[0-9]{2})?))?)?$"
)
NOT_A_DATE = r"^([0-9]\.[0-9]+|[0-9]{2}\.[0-9])\.[0-9]{1,2}$|^[0-9]+ [0-9]+ [0-9]+$"  # 1.2.10
SAS_DATE = (r"^([0-9]{2})([a-z]{3})([0-9]{4})$", r"\1 \2 \3")  # 31jan2024
_MONTH_NAME = "|".join(filter(str.isalpha, MONTH_NUMBERS))
FIRST_OF_MONTH = (
    (rf"^({_MONTH_NAME})(?:[-/ ]|[.,] )?((?:19|20)[0-9]{{2}})$", r"\1 1 \2"),
    (rf"^({_MONTH_NAME})(?:-| ?')([0-9]{{2}})$", r"\1 1 \2"),
    (r"^((?:19|20)[0-9]{2})[-/](0[1-9]|1[0-2])$", r"\1-\2-01"),
    (r"^(0?[1-9]|1[0-2])[-/]((?:19|20)[0-9]{2})$", r"\2-\1-01"),
)
SERIAL_ZERO = datetime(1899, 12, 30)
SERIALS = (61, 100_000)  # spreadsheets miscount the days before March 1900
# What the reader of files takes in a pattern, as `strptime` writes it.
_DIRECTIVES = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y", "%e": "%d"}
_DIRECTIVES |= {"%h": "%b", "%k": "%H", "%l": "%I", "%P": "%p", "%:z": "%z", "%#z": "%z"}


def number_pattern(mark: DecimalMark) -> str:
    """A number with this decimal mark. Its digits may be grouped in threes, or in lakhs."""
    point, group = (r"\.", ",") if mark == "." else (",", r"\.")
    in_threes = "|".join(rf"[1-9][0-9]{{0,2}}({gap}[0-9]{{3}})+" for gap in (group, " ", "'"))
    in_lakhs = rf"[1-9][0-9]?({group}[0-9]{{2}})+{group}[0-9]{{3}}"
    whole = f"[0-9]+|{in_threes}|{in_lakhs}" if mark == "." else f"[0-9]+|{in_threes}"
    return rf"^[+-]?(({whole})({point}[0-9]*)?|{point}[0-9]+)([eE][+-]?[0-9]+)?$"


def full_pattern(pattern: str) -> str:
    """A date pattern without its shorthands."""
    pattern = re.sub(r"%[-_0](?=[a-zA-Z])", "%", pattern)
    return re.sub(r"%[:#]?.", lambda found: _DIRECTIVES.get(found[0], found[0]), pattern)


_NUMBER_BY_MARK = {".": re.compile(number_pattern(".")), ",": re.compile(number_pattern(","))}


@dataclass(frozen=True)
class Reading:
    """The spellings that a column takes, beside plain numbers, ISO dates, true and false."""

    kind: Literal["number", "category", "boolean", "date"] = "number"
    missing: tuple[str, ...] = ()
    """Text that stands for no value, in lower case."""
    missing_codes: tuple[float, ...] = ()
    """Numbers that stand for no value, however they are written."""
    spellings: tuple[tuple[str, str], ...] = ()
    """Other spellings of labels, each with its label."""
    unit: str | None = None
    decimal_marks: tuple[DecimalMark, ...] = ()
    """Those that fit the file. With any, digits may be grouped."""
    date_orders: tuple[DateOrder, ...] = ()
    """Those that fit the file."""
    pattern: str | None = None
    years: tuple[int, int] | None = None
    """The first and the last year that two digits can name."""
    has_months: bool = False
    """Whether a month, such as Dec-2011, stands for its first day."""
    has_day_numbers: bool = False
    """Whether 20240131 and a spreadsheet's 45322 are dates."""
    has_zone: bool = False
    """Whether a time must come with its zone."""
    lacks_zone: bool = False
    """Whether the file had times, by a clock that it did not name."""

    def apply(self, value: Any) -> Any:
        """The number, moment, boolean, label or None that a value stands for.

        Raises a ValueError if it has two readings. A value with none comes back as it is.
        """
        if isinstance(value, str):
            return self._from_text(value)
        if isinstance(value, date):
            is_missing = value.isoformat().removesuffix("T00:00:00") in self.missing
            return None if is_missing else self._in_utc(value)
        if isinstance(value, bool) or not isinstance(value, Real | Decimal):
            return value
        if self.kind == "number":
            number = float(value) if isinstance(value, Decimal) else value
            return None if number in self.missing_codes else value
        if isinstance(value, int) and value.bit_length() > LONGEST_VALUE:
            return value
        text = str(value).removesuffix(".0")
        read = self._from_text(text)
        return value if read == text else read

    def write(self, number: float) -> str:
        """A number as text that `apply` reads in one way only."""
        text = repr(number)
        if self.unit == "%":
            text = f"{Decimal(text).scaleb(2):f}%"
        if self.decimal_marks == (",",):
            return text.replace(".", ",")
        return re.sub(r"\.[0-9]{3}\b", r"\g<0>0", text) if "," in self.decimal_marks else text

    @cached_property
    def _labels(self) -> dict[str, str]:
        return {" ".join(text.lower().split()): label for text, label in self.spellings}

    def _from_text(self, written: str) -> Any:
        text = written.strip().strip(INVISIBLE).strip()
        key = text.lower()
        if not text or key in self.missing:
            return None
        if self.kind == "category":
            return self._labels.get(" ".join(key.split()), text)
        if self.kind == "boolean":
            return TRUTHS.get(key, written)
        if len(text) > LONGEST_VALUE:
            raise ValueError(f"it is too long for a {self.kind}")
        found = self._numbers(text) if self.kind == "number" else self._moments(text)
        if len(found) > 1:
            raise ValueError(f"it could be {' or '.join(map(str, sorted(found)))}")
        return self.apply(found.pop()) if found else written

    def _numbers(self, text: str) -> set[Any]:
        """What text means as a plain number, and as the file would mean it."""
        found: set[Any] = set()
        if re.match(PLAIN_NUMBER, text):
            found.add(_from_digits(text))
            if not found.isdisjoint(self.missing_codes):
                return found
        if "No" in map(unicodedata.category, re.findall("(?<=[0-9])[^ -~]", text)):  # 5² is not 52
            return found
        text = bare = _rewritten(unicodedata.normalize("NFKC", text), SIGNS)
        if self.unit:
            unit = re.escape(self.unit)
            bare = _rewritten(re.sub(f"^([-+]?){unit} ?| ?{unit}$", r"\1", text, count=1), SIGNS)
        for mark in self.decimal_marks:
            if _NUMBER_BY_MARK[mark].match(bare):
                digits = re.sub(f"[^-+0-9eE{mark}]", "", bare).replace(",", ".")
                if self.unit != "%" or bare == text:
                    found.add(_from_digits(digits))
                if self.unit == "%":  # shift the exponent, since 7.3 / 100 != 0.073 in floats
                    digits, _, exponent = digits.lower().partition("e")
                    found.add(float(f"{digits}e{int(exponent or 0) - 2}"))
        return found

    def _moments(self, text: str) -> set[datetime]:
        """What text means in ISO form, and as the file would mean it."""
        found = []
        if re.match(ISO_DATE, text):
            with suppress(ValueError):
                found.append(datetime.fromisoformat(text))
        if self.pattern:
            found += self._by_pattern(text, full_pattern(self.pattern))
        elif self.has_day_numbers and re.match(PLAIN_NUMBER, text):
            found += _from_day_number(float(text))
        elif not found:
            text = unicodedata.normalize("NFKC", text).lower()
            text = _rewritten(text, (SAS_DATE, *FIRST_OF_MONTH * self.has_months))
            if not re.search(NOT_A_DATE, text) and (parts := re.match(DATE, text)):
                for order in self.date_orders:
                    found += self._assembled(parts.groupdict(""), order)
        return set(map(self._in_utc, found))

    def _by_pattern(self, text: str, pattern: str) -> list[datetime]:
        for fraction in (".%f", ""):
            try:
                moment = datetime.strptime(text, re.sub(r"%\.[369]?f", fraction, pattern))
            except (ValueError, re.error):
                continue
            if "%y" in pattern:
                moment = moment.replace(year=self._year(moment.year % 100))
            return [moment]
        return []

    def _assembled(self, parts: dict[str, str], order: DateOrder) -> list[datetime]:
        """`order` counts only where the text leaves it open."""
        first, second, third = parts["first"], parts["second"], parts["third"]
        if first.isdigit() and (len(first) == 4 or (order == "ymd" and len(third) <= 2)):
            year, month, day = first, second, third
        elif first.isalpha() or (order == "mdy" and second.isdigit()):
            month, day, year = first, second, third
        else:
            day, month, year = first, second, third
        if len(year) == 1 or month not in MONTH_NUMBERS:
            return []
        names = "hour", "minute", "seconds", "east_hours", "east_minutes"
        hour, minute, seconds, east_hours, east_minutes = (int(parts[name] or 0) for name in names)
        if parts["half"] and hour <= 12:
            hour = hour % 12 + 12 * (parts["half"] == "p")
        east = timedelta(hours=east_hours, minutes=east_minutes)
        in_full = int(year) if len(year) == 4 else self._year(int(year))
        try:
            zone = timezone(-east if parts["sign"] == "-" else east) if parts["zone"] else None
            clock = time(hour, minute, seconds, int(parts["fraction"].ljust(6, "0")[:6]), zone)
            return [datetime.combine(date(in_full, MONTH_NUMBERS[month], int(day)), clock)]
        except ValueError:
            return []

    def _year(self, two_digits: int) -> int:
        first, last = self.years or (0, -1)
        if (year := first + (two_digits - first) % 100) > last:
            raise ValueError("its year could be in either century")
        return year

    def _in_utc(self, moment: Any) -> Any:
        """A moment of a column with zones. Midnight without one is a date."""
        if self.lacks_zone and isinstance(moment, datetime) and moment.utcoffset():
            raise ValueError("it has an offset from UTC, and the times in training had no zone")
        if not (self.has_zone and isinstance(moment, datetime)):
            return moment
        if moment.tzinfo is None and moment.time() != time():
            raise ValueError("it has no zone, and the times in training had one")
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _rewritten(text: str, rules: tuple[tuple[str, str], ...]) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text


def _from_digits(digits: str) -> float:
    return int(digits) if digits.lstrip("+-").isdigit() else float(digits)


def _from_day_number(number: float) -> list[datetime]:
    if SERIALS[0] <= number <= SERIALS[1]:
        return [SERIAL_ZERO + timedelta(seconds=round(number * 86_400))]
    with suppress(ValueError):
        if number.is_integer() and 1e7 <= number < 1e8:
            return [datetime.strptime(f"{number:.0f}", "%Y%m%d")]
    return []
