"""Nested objects as flat rows: `{"applicant": {"age": 30}}` is `{"applicant.age": 30}`."""

from collections.abc import Mapping
from typing import Any

from whytree.core.data.features import quoted
from whytree.core.errors import DataError

MOST_LEVELS = 32


def flatten(row: Mapping[str, Any]) -> dict[str, Any]:
    """The row with the members of its nested objects under dotted names, in their order.

    An empty object gives no names. Lists and nulls stay as they are.
    """
    flat: dict[str, Any] = {}
    _add_members(flat, row, "", 1)
    return flat


def _add_members(flat: dict[str, Any], members: Mapping[str, Any], prefix: str, level: int) -> None:
    for key, value in members.items():
        name = f"{prefix}{key}" if prefix else key
        if isinstance(value, Mapping):
            if level == MOST_LEVELS:
                message = f"{quoted(name)} is nested more than {MOST_LEVELS} deep. Flatten it."
                raise DataError(message, "too_deep")
            _add_members(flat, value, f"{name}.", level + 1)
        elif name in flat:
            message = f"A row has {quoted(name)} twice, nested and with a dot. Keep one."
            raise DataError(message, "duplicate_column", name)
        else:
            flat[name] = value
