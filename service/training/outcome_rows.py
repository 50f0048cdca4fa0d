"""`include_outcomes`: recorded rows that have an outcome, as more rows of a training table.

They are read from the log for each job and never stored, so an erasure leaves no copy behind.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import polars as pl
from sqlalchemy import Connection

from whytree.core.data.features import Feature
from whytree.core.data.schema import Schema
from whytree.core.errors import DataError
from whytree.core.notices import Notice
from whytree.service.datasets.packing import kind_of
from whytree.service.infra.database import Database
from whytree.service.log import search
from whytree.service.log.cases import Case, cases_at
from whytree.service.log.kinds import EventKind
from whytree.service.log.lookup import Record
from whytree.service.monitoring.outcomes import versions_predicting
from whytree.service.registry import listing
from whytree.service.schemas.training import Recipe
from whytree.service.training.later_tables import Readings

# A model keeps its categories' names for good, and a rarer one could name a person.
FEWEST_ROWS_OF_A_NEW_CATEGORY = 5

# Working columns. The NUL keeps their names from colliding with a dataset's.
_SEQ, _OUTCOME_SEQ, _REFERENCE = "\0seq", "\0outcome", "\0reference"


class ExtendedFrame(NamedTuple):
    frame: pl.DataFrame
    as_of: int
    added: int
    left_out: int

    @property
    def notices(self) -> list[Notice]:
        message = (
            f"{self.added:,} recorded rows with an outcome joined the training data. Cases that "
            "never get an outcome, such as declined ones, are not among them."
        )
        notices = [Notice(code="outcomes_included", message=message)]
        if self.left_out:
            message = (
                f"{self.left_out:,} recorded rows were left out: they lack one of the dataset's "
                "inputs, have another type there, or hold a new category that few others do."
            )
            notices.append(Notice(code="outcomes_left_out", message=message))
        return notices


def has_outcomes_after(conn: Connection, model: str, seq: int) -> bool:
    return bool(search.page(conn, _outcomes_of(model), seq, 1))


def _outcomes_of(model: str) -> search.Criteria:
    return search.Criteria({"model": model, "kind": EventKind.OUTCOME}, events_only=True)


def with_outcomes(
    db: Database,
    model: str,
    base: pl.DataFrame,
    recipe: Recipe,
    inputs: Schema,
    as_of: int,
) -> ExtendedFrame:
    """`base`, and after it each decision that had an outcome by the seq `as_of`.

    `recipe` must name its task. A row that lacks one of `inputs`, or has another type there, is
    left out.
    """
    with db.read() as conn:
        summaries = listing.summaries_by_version(conn, model)
    alike = versions_predicting(summaries, recipe.target, recipe.task == "regression")
    reader = _Reader(base, recipe, inputs, {at: each.readings for at, each in alike.items()})

    def first_outcomes(conn: Connection, events: Sequence[Record]) -> list[Case]:
        seqs = {event.seq for event in events}
        cases = cases_at(conn, [e.subject for e in events if e.version in alike], as_of)
        return [case for case in cases if case.outcomes and case.outcomes[0].seq in seqs]

    pages = [
        reader.frame(cases) for cases in search.stream(db, _outcomes_of(model), first_outcomes)
    ]
    rows = pl.concat(pages, rechunk=True).sort(_OUTCOME_SEQ)
    # A case that was sent twice, with the same reference and the same values, is one case.
    same = pl.struct(_REFERENCE, *(name for name in inputs.input_names if name in base.columns))
    rows = rows.filter(pl.col(_REFERENCE).is_null() | same.is_last_distinct()).sort(_SEQ)
    distinct = len(rows)
    rows = _without_unknown_levels(rows, inputs)
    rows = _without_rare_categories(rows, base, inputs)
    added = pl.DataFrame([_cast_like(rows[column.name], column) for column in base])
    frame = pl.concat([base, added], how="vertical_relaxed")
    return ExtendedFrame(frame, as_of, len(added), reader.unreadable + distinct - len(added))


def _without_unknown_levels(rows: pl.DataFrame, inputs: Schema) -> pl.DataFrame:
    """A value that has no place in its column's order cannot be learned from."""
    for feature in inputs.features:
        if feature.is_ordinal:
            values = rows[feature.name].drop_nulls().unique()
            is_known = pl.Series([_is_level(feature, value) for value in values], dtype=pl.Boolean)
            known = values.filter(is_known)
            column = pl.col(feature.name)
            rows = rows.filter(column.is_null() | column.is_in(known.implode()))
    return rows


def _is_level(feature: Feature, value: Any) -> bool:
    try:
        return feature.clean(value) in feature.codes
    except DataError:
        return False


def _without_rare_categories(
    rows: pl.DataFrame, base: pl.DataFrame, inputs: Schema
) -> pl.DataFrame:
    """Leaving a row out for one column can make a category of another rare, so this repeats."""
    names = [f.name for f in inputs.features if f.kind == "category" and f.name in base.columns]
    are_common = [
        pl.col(name).is_null()
        | pl.col(name).is_in(base[name].unique().cast(rows[name].dtype).implode())
        | (pl.len().over(name) >= FEWEST_ROWS_OF_A_NEW_CATEGORY)
        for name in names
    ]
    while are_common and len(kept := rows.filter(are_common)) < len(rows):
        rows = kept
    return rows


class _Reader:
    """Parses recorded rows into the dataset's columns, as they were parsed when decided."""

    def __init__(
        self, base: pl.DataFrame, recipe: Recipe, inputs: Schema, readings: Mapping[int, Readings]
    ) -> None:
        self._recipe, self._readings = recipe, readings
        self._columns = [
            Feature(
                column.name,
                kind_of(column.dtype),
                tuple(column.drop_nulls().unique()) if column.dtype == pl.String else (),
                has_missing=column.has_nulls(),
                has_time=column.dtype == pl.Datetime,
                reading=inputs.readings.get(column.name),
            )
            for column in base
        ]
        self._needed = {recipe.target, *inputs.input_names}
        self._weight = recipe.weight and base[recipe.weight].cast(pl.Float64, strict=False).mean()
        times = base[recipe.time] if recipe.time else pl.Series()
        last: Any = None if times.dtype.is_temporal() else times.max()
        self._next_time = last + 1 if last is not None and times.dtype.is_numeric() else last
        self._optional = {recipe.weight, recipe.time, recipe.group, *recipe.monitor}
        self._optional.update(recipe.policy.named_inputs if recipe.policy else ())
        wide = {c.name: pl.Float64() if c.dtype.is_numeric() else c.dtype for c in base}
        own = {_SEQ: pl.Int64(), _OUTCOME_SEQ: pl.Int64(), _REFERENCE: pl.String()}
        self._schema = pl.Schema(own | wide)
        self.unreadable = 0

    def frame(self, cases: Sequence[Case]) -> pl.DataFrame:
        rows = []
        for case in cases:
            sent = case.content["row"] | {self._recipe.target: case.outcome}
            readings = self._readings.get(case.record.version, {})
            if self._recipe.weight:
                sent[self._recipe.weight] = self._weight
            if (time := self._recipe.time) and sent.get(time) is None:
                sent[time] = self._time_of(case)
            try:
                cells = [self._cell(column, sent, readings) for column in self._columns]
            except DataError:
                self.unreadable += 1
            else:
                seqs = case.record.seq, case.outcomes[-1].seq
                rows.append([*seqs, case.record.reference_key, *cells])
        return pl.DataFrame(rows, self._schema, orient="row")

    def _time_of(self, case: Case) -> Any:
        """For a row that was sent without one: its decision's, or else the dataset's end."""
        if self._next_time is not None:
            return self._next_time
        return datetime.fromisoformat(case.record.at).replace(tzinfo=None)

    def _cell(self, column: Feature, sent: dict[str, Any], readings: Readings) -> Any:
        is_needed = column.name in self._needed
        if not is_needed and column.name not in self._optional:
            return None
        if is_needed and column.name not in sent and not column.has_missing:
            raise DataError("The row lacks an input.", "missing_feature", column.name)
        try:
            value, then = sent.get(column.name), readings.get(column.name)
            value = column.clean(then.apply(value) if then else value)
        except (ValueError, OverflowError) as error:
            if is_needed:
                raise DataError(str(error), "wrong_type", column.name) from None
            return None
        if column.kind != "date" or value is None:
            return value
        moment = datetime.fromisoformat(str(value)).replace(tzinfo=None)
        return moment if column.has_time else moment.date()


def _cast_like(added: pl.Series, base: pl.Series) -> pl.Series:
    """Whole numbers stay whole, or the class 1 would become 1.0."""
    if base.dtype.is_integer() and ((added % 1 == 0) & (added.abs() <= 2**53)).all():
        return added.cast(base.dtype)
    return added
