"""Nested objects as flat rows: `{"applicant": {"age": 30}}` is `{"applicant.age": 30}`."""

from collections.abc import Container, Mapping
from typing import Any

from whytree.core.data.features import quoted
from whytree.core.errors import DataError

MOST_LEVELS = 32
LONGEST_PREFIX = 500  # every member repeats it


def flatten(row: Mapping[str, Any], only: Container[str] | None = None) -> dict[str, Any]:
    """The row with the members of its nested objects under dotted names, in their order.

    `only` names the objects to open, if not all. An empty one gives no names. Lists and nulls stay
    as they are.
    """
    flat: dict[str, Any] = {}

    def add(members: Mapping[str, Any], prefix: str, level: int) -> None:
        for key, value in members.items():
            name = f"{prefix}{key}" if prefix else key
            if isinstance(value, Mapping) and (only is None or name in only):
                if level == MOST_LEVELS or len(str(name)) > LONGEST_PREFIX:
                    message = f"{quoted(name)} is nested too deep, or its name is too long."
                    raise DataError(f"{message} Flatten it.", "too_deep")
                add(value, f"{name}.", level + 1)
            elif name in flat:
                message = f"A row has {quoted(name)} twice, nested and with a dot. Keep one."
                raise DataError(message, "duplicate_column", name)
            else:
                flat[name] = value

    add(row, "", 1)
    return flat
