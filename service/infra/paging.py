"""Pages of rows that hold JSON of any size. Their sizes are read before they are."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, Select, func

from whytree.service.infra.columns import Json
from whytree.service.infra.limits import MIB
from whytree.service.infra.weight import LIGHT_BYTES, require_light
from whytree.service.schemas.common import Page

Item = TypeVar("Item")

PAGE_BYTES = 4 * MIB


def count_fitting(sizes: Sequence[int]) -> int:
    """How many of the first items fit a page. One always does."""
    return min(max(bisect_right(list(accumulate(sizes)), PAGE_BYTES), 1), len(sizes))


def sized_page(
    conn: Connection,
    query: Select[*tuple[Any, ...]],
    limit: int,
    read: Callable[[Row[Any]], Item],
    cursor: Callable[[Item], object],
) -> Page[Item]:
    """The first rows of an ordered query: at most `limit`, and fewer if they are large."""
    large = [column for column in query.selected_columns if isinstance(column.type, Json)]
    lengths = query.with_only_columns(*(func.coalesce(func.length(each), 0) for each in large))
    sizes = [sum(row) for row in conn.execute(lengths.limit(limit + 1))]
    count = count_fitting(sizes[:limit])
    require_light(sum(sizes[:count]) <= LIGHT_BYTES)
    items = list(map(read, conn.execute(query.limit(count))))
    return Page(items=items, next=str(cursor(items[-1])) if len(sizes) > count else None)
