"""Identifier detection: columns that name a case or a person, and measure nothing.

Values alone cannot tell a customer's number from a postcode or an amount, so the name counts too.
"""

import re
from collections.abc import Sequence

import numpy as np

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.data.features import Feature, Label

FEWEST_ROWS = 20
_NEARLY_ALL = 0.9
_FEWEST_VALUES, _MANY_VALUES, _ROWS_PER_VALUE = 20, 100, 10
_FEWEST_EXPECTED_REPEATS = 8  # where chance predicts so many, none has odds of 1 in 3,000
_FEWEST_ROWS_OF_A_SERIAL = 100
_UNEVENNESS = 0.15
_FIRST_ROWS = 256  # enough to rule out most columns at no cost
_YEARS, _DATES = (1800, 2200), (1800_01_01, 2200_01_01)

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_PERSON = (
    "customer|cust|client|patient|user|member|person|applicant|borrower|employee|subject|student"
    "|claimant|passenger|household|account|acct"
)
_CASE = "loan|application|policy|claim|case|order|invoice|transaction|record|row|ticket|contract"
# These match a name's words, in lower case and joined by spaces.
_ID = re.compile(
    rf"(.* )?(id|uuid|guid|uid|identifier|ssn|iban|mrn|e ?mail)|id .*|({_PERSON}|{_CASE})id"
)
_MAYBE_ID = re.compile(
    rf"(.* )?(no|nr|nbr|num|number|key|ref|reference|serial)|({_PERSON}|ticket)( name| code)?"
    rf"|({_PERSON}|{_CASE})(no|nr|num|number)|index|row|unnamed"
)
_PERSONAL_ID = re.compile(rf"(.* )?(({_PERSON}) ?(id|uid|uuid|name)|ssn|iban|mrn)")
_POSTCODE = re.compile(r"\b(zip|zipcode|postcode|post code|postal|postalcode|plz|cep|pincode)\b")
_MEASURE = re.compile(
    r"\b(year|yr|quarter|month|week|day|date|hour|minute|second|time|timestamp|period|step|age"
    r"|amount|amt|income|salary|price|cost|balance|total|count|score|rank|size|value)s?\b"
)
_SYMBOL = re.compile(r"[^\W\d]?_?\d*")  # x, t or x0: a variable of a formula, or no name at all
_TOKEN = re.compile(r"[0-9a-f-]{32,}|[^@\s]+@[^@\s]+\.\w+", re.IGNORECASE)
_PREFIXED = re.compile(r"([A-Za-z]+[-_ ]?)\d{4,}")


def is_identifier(feature: Feature, codes: Floats) -> bool:
    """Whether a column with these codes is an id, be it unique or repeating."""
    words, is_number = _words(feature.name), feature.kind == "number"
    has_values = is_number or len(feature.categories) >= _NEARLY_ALL * FEWEST_ROWS
    if not has_values or _POSTCODE.search(words):
        return False
    ends_in_id, is_measure = words.endswith((" id", " uid")), bool(_MEASURE.search(words))
    is_id = ends_in_id or (bool(_ID.fullmatch(words)) and not is_measure)
    may_be_id = bool(_MAYBE_ID.fullmatch(words)) and not is_measure
    if is_number and not (is_id or may_be_id):
        is_named = not _SYMBOL.fullmatch(feature.name)
        return is_named and is_serial(feature, codes, _FEWEST_ROWS_OF_A_SERIAL)
    known = codes[~np.isnan(codes)]
    if len(known) < FEWEST_ROWS or (is_number and not (ends_in_id or _are_whole(known))):
        return False
    uses = _uses(known, is_number)
    if len(uses) >= _NEARLY_ALL * len(known):
        return True
    many = 0 if _PERSONAL_ID.fullmatch(words) else min(_MANY_VALUES, len(known) / _ROWS_PER_VALUE)
    if len(uses) < max(_FEWEST_VALUES, many):
        return False  # a few values, as of a branch_id, are categories
    if is_number:
        return is_id or _are_evenly_used(uses)
    return is_id or may_be_id or _are_generated(feature.categories, len(known))


def is_serial(feature: Feature, codes: Floats, fewest_rows: int = FEWEST_ROWS) -> bool:
    """All different whole numbers, too dense to differ by chance, that are no years or dates."""
    if feature.kind != "number" or _MEASURE.search(_words(feature.name)):
        return False
    for some in (codes[:_FIRST_ROWS], codes):
        known = some[~np.isnan(some)]
        if not _are_whole(known) or len(np.unique(known)) < len(known):
            return False
    if len(known) < fewest_rows:
        return False
    low, high = float(known.min()), float(known.max())
    if any(first <= low and high <= last for first, last in (_YEARS, _DATES)):
        return False
    return len(known) * (len(known) - 1) / 2 / (high - low + 1) >= _FEWEST_EXPECTED_REPEATS


def grouping_id(ids: Sequence[tuple[Feature, Floats]]) -> str | None:
    """Of the ids that repeat, a person's if there is one, and else that with the largest groups."""
    ranked = []
    for feature, codes in ids:
        known, words = codes[~np.isnan(codes)], _words(feature.name)
        share = len(np.unique(known)) / len(known)
        is_named = _ID.fullmatch(words) or _MAYBE_ID.fullmatch(words)
        if share < (1 if is_named else _NEARLY_ALL):  # a remark that recurs is no group
            ranked.append((not re.search(_PERSON, words), share, feature.name))
    return min(ranked)[-1] if ranked else None


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name.replace("#", " no"))).lower()


def _are_whole(numbers: Array) -> bool:
    return bool((np.isfinite(numbers) & (numbers == np.floor(numbers))).all())


def _uses(codes: Floats, are_numbers: bool) -> Ints:
    """How many rows hold each value, from the lowest value up."""
    if are_numbers:
        return np.unique(codes, return_counts=True)[1]
    uses = np.bincount(codes[codes >= 0].astype(np.int64))
    return uses[uses > 0]


def _are_evenly_used(uses: Ints) -> bool:
    """A count or a measurement has its rows at one end of its values or in the middle."""
    quarters = [part.sum() / uses.sum() for part in np.array_split(uses, 4)]
    return bool(max(abs(quarters[1] + other - 0.5) for other in quarters[::2]) < _UNEVENNESS)


def _are_generated(values: Sequence[Label], rows: int) -> bool:
    """Hashes, UUIDs and e-mail addresses, or one prefix and a long number with few rows each."""
    if all(_TOKEN.fullmatch(str(value)) for value in values):
        return True
    prefixes = {match and match[1] for match in map(_PREFIXED.fullmatch, map(str, values))}
    return len(prefixes) == 1 and None not in prefixes and rows <= _ROWS_PER_VALUE * len(values)
