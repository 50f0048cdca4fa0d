"""The columns that order and group the rows for folds. Neither is a feature."""

import re
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.data.encoding import encode_column
from whytree.core.data.features import Feature, is_missing, is_number, quoted, text_of
from whytree.core.data.sources import Coded, Column, as_coded
from whytree.core.errors import DataError

NO_GROUP = -1
FEWEST_GROUPS = 3  # one to measure on, and two to tune with
_PLACEHOLDER_SHARE = 0.2  # an id that so many rows have stands for "unknown"
_PERIOD = re.compile(r"(\d{4})[-/ ]?[QWM-](\d\d?)", re.ASCII)


class Times(NamedTuple):
    name: str
    values: Floats
    """Each row's place in time, or NaN."""

    @classmethod
    def of(cls, name: str, column: Column) -> "Times":
        values = read_times(name, column)
        if len(np.unique(values[~np.isnan(values)])) < 2:
            message = f"time names {name!r}, which needs two different values to order the rows."
            raise DataError(message, "too_few_times", name)
        return cls(name, values)


class Groups(NamedTuple):
    name: str
    codes: Ints
    """Each row's position in `labels`, or `NO_GROUP`."""
    labels: list[str]
    """Sorted, so that the codes do not depend on the order of the rows."""
    is_given: bool = True
    """False for a repeating id that nobody named."""

    @classmethod
    def of(cls, name: str, column: Column) -> "Groups":
        groups = cls(name, *group_codes(column))
        if len(groups.labels) < FEWEST_GROUPS:
            message = (
                f"group names {name!r}, which has {len(groups.labels)} different values. "
                f"It takes {FEWEST_GROUPS} to tune on some groups and measure on others."
            )
            raise DataError(message, "too_few_groups", name)
        return groups

    @classmethod
    def of_id(cls, name: str, column: Column) -> "Groups":
        codes, labels = group_codes(column)
        is_placeholder = np.bincount(codes + 1)[codes + 1] > _PLACEHOLDER_SHARE * len(codes)
        return cls(name, np.where(is_placeholder, NO_GROUP, codes), labels, is_given=False)

    def holds(self, column: Column) -> Flags:
        """Which rows of another table's column belong to one of these groups."""
        codes, labels = group_codes(column)
        known = set(self.labels)
        return np.array([*(label in known for label in labels), False])[codes]


def read_times(name: str, column: Column) -> Floats:
    """Numbers as they are, dates in microseconds, and periods such as 2026-03 or 2026Q1."""
    if isinstance(column, Coded):
        values = [value for value in column.values if not is_missing(value)]
        periods = [isinstance(value, str) and _PERIOD.fullmatch(value) for value in column.values]
        if sum(map(bool, periods)) == len(values):
            numbers = [
                100 * int(found[1]) + int(found[2]) if found else np.nan for found in periods
            ]
            return np.array(numbers, np.float64)[column.positions]
        are_numbers = all(map(is_number, values))
    else:
        are_numbers = column.dtype.kind != "M"
    feature = Feature(name, "number" if are_numbers else "date", has_time=True)
    try:
        return encode_column(feature, column)
    except DataError as error:
        message = f"time names {quoted(name)}, which must hold dates or numbers. {error}"
        raise DataError(message, "wrong_type", name) from None


def group_codes(column: Column) -> tuple[Ints, list[str]]:
    """`Groups.codes` and `Groups.labels`."""
    coded = as_coded(column)
    texts = [None if is_missing(value) else text_of(value).strip() for value in coded.values]
    labels = sorted({text for text in texts if text is not None})
    places: dict[str | None, int] = {label: at for at, label in enumerate(labels)}
    codes = np.array([places.get(text, NO_GROUP) for text in texts], np.int32)
    return codes[coded.positions], labels
