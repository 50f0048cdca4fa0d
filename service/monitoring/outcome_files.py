"""Outcomes that arrive as a file, in any format that a dataset can have."""

import re
from functools import partial
from typing import IO, Any

import polars as pl
from sqlalchemy import Row

from whytree.core.errors import DataError
from whytree.service.auth.caller import Caller
from whytree.service.datasets import uploads
from whytree.service.datasets.reading.decoding import can_expand
from whytree.service.datasets.reading.numbers import EITHER_WAY, check_percentages
from whytree.service.infra.database import Database
from whytree.service.infra.settings import Settings
from whytree.service.infra.weight import require_light
from whytree.service.log import chain
from whytree.service.monitoring import outcomes
from whytree.service.registry import store as registry
from whytree.service.schemas.datasets import Kind, ReadOptions
from whytree.service.schemas.monitoring import OutcomeSummary
from whytree.service.schemas.registry import Summary

NAMING_COLUMNS = ("decision_id", "reference")
ANSWER_ID = re.compile(r"(whytree_)*id")  # as `whytree predict` names it


def record_file(
    db: Database,
    settings: Settings,
    caller: Caller,
    model: str,
    file: IO[bytes],
    options: ReadOptions,
) -> OutcomeSummary:
    require_light(not can_expand(file))
    with db.read() as conn:
        version = registry.find_version(conn, model, registry.LIVE)
    live = version.summary
    value_columns = ("value", "outcome", live["target"])
    written = Summary(**live).readings.get(live["target"])
    if live["classes"] is None and written:
        options = options.model_copy(update={"expected": dict.fromkeys(value_columns, written)})

    def read(kind: Kind) -> pl.DataFrame:
        known: dict[str, Kind] = dict.fromkeys(value_columns, kind)
        known |= dict.fromkeys(NAMING_COLUMNS, "category")  # the reference 007 is not 7
        file.seek(0)
        table = uploads.read(settings, file, options, known)
        frame = _outcome_columns(_from_answers(table.frame, live, value_columns), value_columns)
        is_percent = any(reading.unit == "%" for reading in table.readings.values())
        if is_percent and not (written and written.unit):
            ends = frame["value"].min(), frame["value"].max()
            check_percentages(live["target"], ends, [_usual_prediction(db, version)])
        return frame

    try:
        frame = read("number" if live["classes"] is None else "category")
    except DataError as error:
        if live["classes"] is not None or error.code != "not_a_number":
            raise
        # Reread as text, so that an invalid cell fails only its own row. Text is then parsed
        # with a decimal point, so that is safe only if the file uses no other convention.
        frame = read("category")
        if not _has_only_decimal_points(frame["value"], options):
            raise
    return outcomes.record_many(db, caller, model, partial(frame.iter_rows, named=True))


def _usual_prediction(db: Database, version: Row[Any]) -> Any:
    """For a row of which nothing is known. It shows the size of the target in training."""
    with db.read() as conn:
        model = registry.load_model(conn, version)
    return model.decide(dict.fromkeys(model.schema.input_names)).prediction


def _has_only_decimal_points(values: pl.Series, options: ReadOptions) -> bool:
    if options.decimal == "," or values.str.contains(",", literal=True).any():
        return False
    dotted = values.filter(values.str.contains(".", literal=True))
    return options.decimal == "." or not dotted.str.contains(EITHER_WAY).any()


def _from_answers(
    frame: pl.DataFrame, live: dict[str, Any], value_columns: tuple[str, ...]
) -> pl.DataFrame:
    """If it is the output of `whytree predict`, only its ids and what may be its outcomes.

    The columns before the ids are the caller's own, whatever their names. One that was added after
    them is preferred, and an input of the model is never an outcome.
    """
    ids = [column.name for column in frame if ANSWER_ID.fullmatch(column.name) and _are_ids(column)]
    if not ids or "decision_id" in frame.columns:
        return frame
    inputs = {feature["name"].casefold() for feature in live["features"]}
    added = [
        name for name in frame.columns[frame.columns.index(ids[-1]) :] if name in value_columns
    ]
    own = [
        name for name in frame.columns if name in value_columns and name.casefold() not in inputs
    ]
    return frame[[ids[-1], *(added or own)]].rename({ids[-1]: "decision_id"})


def _are_ids(column: pl.Series) -> bool:
    first = column.drop_nulls().head(1).to_list()
    return any(isinstance(cell, str) and chain.seq_in(cell.lower()) for cell in first)


def _outcome_columns(frame: pl.DataFrame, value_columns: tuple[str, ...]) -> pl.DataFrame:
    naming = [name for name in NAMING_COLUMNS if name in frame.columns]
    values = [name for name in dict.fromkeys(value_columns) if name in frame.columns]
    if not naming or len(values) != 1:
        message = (
            f"The file has the columns {frame.columns[:20]}. It needs decision_id or reference, "
            f"and exactly one of {', '.join(dict.fromkeys(value_columns))}."
        )
        raise DataError(message, "missing_column")
    return frame[[*naming, *values]].rename({values[0]: "value"})
