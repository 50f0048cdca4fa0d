"""Outcomes that arrive as a file, in any format that a dataset can have."""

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
from whytree.service.monitoring import outcomes
from whytree.service.registry import store as registry
from whytree.service.schemas.datasets import Kind, ReadOptions
from whytree.service.schemas.monitoring import OutcomeSummary
from whytree.service.schemas.registry import Summary

NAMING_COLUMNS = ("decision_id", "reference")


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
        frame = _outcome_columns(table.frame, value_columns)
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
    return outcomes.record_many(db, caller, model, frame.iter_rows(named=True))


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
