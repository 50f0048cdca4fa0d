"""Lets an event vouch for columns that it must not show, or that are too long to repeat."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import orjson
from sqlalchemy import Table

_COLUMNS = "fingerprinted"


def fingerprinted(*columns: str) -> dict[str, Any]:
    """For a table's `info`. Digests of these columns are on the log, so the list cannot change."""
    return {_COLUMNS: columns}


def fingerprint(table: Table, row: Mapping[str, Any]) -> dict[str, str]:
    """For the details of the event that makes `row`. Empty if its table has no such columns."""
    if _COLUMNS not in table.info:
        return {}
    values = [row.get(name) for name in table.info[_COLUMNS]]
    return {"row_digest": sha256(orjson.dumps(values)).hexdigest()}
