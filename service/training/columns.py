"""Finds a model's columns in a dataset. Next week's export may spell `Class` as `CLASS`."""

from collections.abc import Iterable

import polars as pl

from whytree.core.schema import Schema
from whytree.service.datasets import reading


def respelled(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """The frame, with each column that one of `names` means under that very name."""
    wanted, columns = dict.fromkeys(names), frame.columns
    found = {reading.match_name(name, columns): name for name in wanted}
    return frame.rename({old: new for old, new in found.items() if old and old not in wanted})


def read_by(schema: Schema, frame: pl.DataFrame) -> pl.DataFrame:
    """A dataset with the names and types that a model expects, whatever its upload guessed."""
    kinds = {feature.name: feature.kind for feature in schema.features}
    return reading.conform(respelled(frame, (*kinds, *schema.other_columns)), kinds)
