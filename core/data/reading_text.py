"""A `Reading` in words, for descriptions, forms and refusals."""

from collections.abc import Iterator

from whytree.core.data.reading import Reading
from whytree.core.notices import first_few

_MOST_LISTED = 5
_NUMBERS = {".": "1,234.5", ",": "1.234,5"}
_DATES = {"dmy": "31/03/2026", "mdy": "03/31/2026", "ymd": "26/03/31"}


def accepted_spellings(reading: Reading | None) -> str | None:
    """What a column takes beside plain values, such as "text such as 13.5%; 'na' for missing"."""
    return ("; ".join(_clauses(reading)) or None) if reading else None


def _clauses(reading: Reading) -> Iterator[str]:
    if reading.unit == "%":
        yield f"text such as {reading.write(0.135)} for the number 0.135"
    elif reading.decimal_marks:
        unit = f", with or without {reading.unit}" if reading.unit else ""
        yield f"text such as {' or '.join(_NUMBERS[m] for m in reading.decimal_marks)}{unit}"
    if reading.pattern:
        yield f"dates in the pattern {reading.pattern} or as 2026-03-31T00:00"
    elif reading.has_months:
        yield "months such as Mar-2026 or 2026-03"
    elif len(reading.date_orders) == 1:
        yield f"dates such as {_DATES[reading.date_orders[0]]}"
    elif reading.date_orders:
        yield "dates such as 31 Mar 2026"
    if reading.has_day_numbers:
        yield "dates as 20260331 or a spreadsheet's count of days"
    if reading.years:
        yield "years of two digits for {} to {}".format(*reading.years)
    if reading.has_zone:
        yield "times only with a zone, such as 2026-03-31T09:30+02:00"
    if reading.lacks_zone:
        yield "times only by the clock of training, with no offset"
    if reading.kind == "boolean":
        yield "yes and no"
    if reading.spellings:
        pairs = (f"{text!r:.60} for {label!r:.60}" for text, label in reading.spellings)
        yield first_few(pairs, _MOST_LISTED)
    if reading.missing:
        words = (f"{word!r:.60}" for word in reading.missing)
        yield f"{first_few(words, _MOST_LISTED)} for missing"
