"""The one reader of tables."""

from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple

import polars as pl

from whytree.service.limits import Limits
from whytree.service.schemas.common import Notice
from whytree.service.schemas.datasets import ReadOptions


class Table(NamedTuple):
    frame: pl.DataFrame
    notices: list[Notice]


def can_expand(file: IO[bytes]) -> bool:
    return False


def read_file(file: IO[bytes], options: ReadOptions, limits: Limits) -> Table:
    file.seek(0)
    return Table(pl.read_csv(file.read(), infer_schema_length=None), [])


def frame_from_rows(rows: Sequence[Mapping[str, Any]], limits: Limits) -> Table:
    return Table(pl.DataFrame(rows, infer_schema_length=None), [])


def append_rows(base: pl.DataFrame, rows: Sequence[Mapping[str, Any]], limits: Limits) -> Table:
    return Table(pl.concat([base, pl.DataFrame(rows)], how="diagonal_relaxed"), [])
