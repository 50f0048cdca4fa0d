"""Reads a stored dataset as a model reads a request, whatever its own upload made of it."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import date
from typing import Any

import polars as pl

from whytree.core.data.features import Feature, spelling_of, text_of
from whytree.core.data.reading import Reading
from whytree.core.data.schema import Schema
from whytree.core.errors import DataError
from whytree.service.datasets import reading
from whytree.service.datasets.packing import kind_of
from whytree.service.datasets.reading import numbers
from whytree.service.datasets.reading.header import match_names
from whytree.service.datasets.reading.missing import meant

Readings = Mapping[str, Reading]

LARGEST_GROWTH = 2  # a median this many times the largest fraction in training is in percent


def scored_readings(schema: Schema, target: str | None) -> dict[str, Reading]:
    """Of the features and the target. A column that is only monitored stops no job."""
    return {n: own for n, own in schema.readings.items() if n in schema.positions or n == target}


def read_like(frame: pl.DataFrame, known: Readings) -> pl.DataFrame:
    """The frame, with the columns of `known` read by those readings."""
    known = {name: own for name, own in known.items() if name in frame.columns}
    frame = frame.with_columns(_column_like(frame[name], own) for name, own in known.items())
    return reading.conform(frame, {name: own.kind for name, own in known.items()})


def _column_like(cells: pl.Series, known: Reading) -> pl.Series:
    """A column of another kind comes back as text that can be read in only one way."""
    if kind_of(cells.dtype) == known.kind != "category":
        if known.kind == "number":
            is_missing = cells.cast(pl.Float64).is_in(list(known.missing_codes))
        else:
            is_missing = cells.cast(pl.String).is_in(list(known.missing))
        return pl.select(pl.when(~is_missing).then(cells)).to_series().alias(cells.name)
    feature, distinct = Feature(cells.name, known.kind, reading=known), cells.drop_nulls().unique()
    texts = [_as_text(meant(feature, value), known) for value in distinct]
    return cells.replace_strict(distinct, texts, default=None, return_dtype=pl.String)


def as_labelled(frame: pl.DataFrame, own: Readings, schema: Schema) -> pl.DataFrame:
    """With a model's own labels where the upload took them for values, as it does `10%`."""
    return frame.with_columns(
        _relabelled(frame[each.name], own.get(each.name), each)
        for each in schema.inputs
        if each.kind == "category" and not each.holds_numbers
        if each.name in frame.columns and kind_of(frame.schema[each.name]) != "category"
    )


def _relabelled(cells: pl.Series, own: Reading | None, feature: Feature) -> pl.Series:
    stored = Feature(cells.name, kind_of(cells.dtype), has_time=True)
    uploaded, labels = replace(stored, reading=own), defaultdict(list)
    for label in feature.categories:
        with suppress(DataError):
            labels[uploaded.clean(label)].append(label)
    distinct = cells.drop_nulls().unique()
    found = [labels.get(stored.clean(value), [text_of(value)]) for value in distinct]
    if lost := labels.get(None) or next((each for each in found if len(each) > 1), None):
        message = (
            f"The dataset's {cells.name!r} was read as a {stored.kind}, which loses the model's "
            f"categories {lost[:5]}. Upload it with `types={cells.name}:category`."
        )
        raise DataError(message, "written_differently", cells.name)
    texts = [text for (text,) in found]
    return cells.replace_strict(distinct, texts, default=None, return_dtype=pl.String)


def _as_text(value: Any, known: Reading) -> str | None:
    if isinstance(value, float) and known.kind == "number":
        return numbers.without_decimal_mark(value)
    if isinstance(value, date) and known.kind == "date":
        return value.isoformat()
    return None if value is None else text_of(value)


def check_alike(frame: pl.DataFrame, own: Readings, schema: Schema, target: str | None) -> None:
    """Refuse a dataset whose numbers or times were uploaded with another meaning than a model's."""
    for each in schema.features:
        is_percent = each.name in own and own[each.name].unit == "%"
        if is_percent and each.kind == "number" and not (each.reading and each.reading.unit):
            ends = frame[each.name].min(), frame[each.name].max()
            numbers.check_percentages(each.name, ends, (each.low, each.high))
    for name, known in scored_readings(schema, target).items():
        if name in frame.columns and kind_of(frame.schema[name]) == known.kind:
            feature = schema.feature(name) if name in schema.positions else None
            if fault := _difference(frame[name], own.get(name, Reading()), known, feature):
                message = f"The dataset's {name!r} is not written as in training: {fault}."
                raise DataError(message, "written_differently", name)


def check_target(
    frame: pl.DataFrame, own: Readings, schema: Schema, name: str, mean: float
) -> None:
    """Refuse a regression's target in percent, if training had this `mean` without the sign."""
    column = match_names([name], frame.columns).get(name, name)
    is_percent = column in own and own[column].unit == "%"
    if is_percent and not schema.readings.get(name, Reading()).unit:
        here = frame[column].mean()
        numbers.check_percentages(name, (here, here), (mean, mean))


def _difference(
    cells: pl.Series, own: Reading, known: Reading, feature: Feature | None
) -> str | None:
    if own.unit and known.unit and own.unit != known.unit:
        return f"it is in {own.unit}, and was in {known.unit}. Convert it"
    if known.unit == "%" and not own.unit and feature and feature.high is not None:
        largest = max(abs(feature.low or 0), abs(feature.high))
        if (cells.drop_nulls().abs() > LARGEST_GROWTH * largest).cast(pl.Float64).median() == 1:
            return "it lacks the percent sign. Write 13.5% or 0.135"
    if known.has_zone and not own.has_zone and cells.dtype == pl.Datetime:
        return "its times have no zone. Add their offsets from UTC"
    if known.lacks_zone and own.has_zone:
        return "its times have a zone. Write them without one, by the clock that training used"
    if own.years and known.years and own.years != known.years:
        is_in_reach = cells.dt.year().is_between(*known.years)
        if not is_in_reach.all():
            return f"upload it with `first_years={cells.name}:{known.years[0]}`"
    return None


def combined(own: Readings, inherited: Readings) -> dict[str, Reading]:
    """A retrained version reads what its parent did, except where its dataset shows otherwise."""
    readings = {**own, **inherited}
    for name in own.keys() & inherited.keys():
        new, old = own[name], inherited[name]
        if new.kind == old.kind:
            shown = {field: value for field, value in asdict(new).items() if value}
            for field in ("missing", "missing_codes", "spellings"):
                shown[field] = tuple(sorted({*getattr(old, field), *getattr(new, field)}))
            for field in ("decimal_marks", "date_orders"):
                if both := tuple(c for c in getattr(old, field) if c in getattr(new, field)):
                    shown[field] = both
            if new.date_orders:
                shown["pattern"] = None
            readings[name] = replace(old, **shown)
    return readings


def with_spellings(
    known: Reading | None, uploaded: pl.Series, trained: pl.Series
) -> Reading | None:
    """A category's reading, if its labels were respelled between upload and training."""
    pairs = pl.DataFrame({"old": uploaded, "new": trained}).drop_nulls().unique()
    new_of = dict(pairs.iter_rows())
    spellings = {old: new for old, new in new_of.items() if spelling_of(old) != spelling_of(new)}
    if known is None and not spellings:
        return None
    known, labels = known or Reading("category"), set(new_of.values())
    spellings |= {text: new_of.get(label, label) for text, label in known.spellings}
    kept = sorted(pair for pair in spellings.items() if pair[0] not in labels)
    return replace(known, spellings=tuple(kept))


def without_rare_spellings(known: Reading, labels: pl.Series, fewest_rows: int) -> Reading:
    counts = dict(labels.rename("label").value_counts().iter_rows()) if known.spellings else {}
    common = (pair for pair in known.spellings if counts.get(pair[1], 0) >= fewest_rows)
    return replace(known, spellings=tuple(common))


def with_reading(feature: Feature, known: Reading | None) -> Feature:
    """The spellings of a pooled value would name it, and it takes the pool's branch without."""
    if known and feature.has_pool:
        named = (pair for pair in known.spellings if pair[1] in feature.codes)
        known = replace(known, spellings=tuple(named))
    return replace(feature, reading=known)
