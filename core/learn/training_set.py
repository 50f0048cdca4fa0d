"""A table made ready for training: checked, encoded, and described by a schema."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from whytree.core.arrays import Array, Floats, Ints
from whytree.core.data.encoding import EncodedTable, encode_column
from whytree.core.data.features import Clean, Feature, Label
from whytree.core.data.formulas import inputs_named
from whytree.core.data.schema import Schema, suggestion
from whytree.core.data.sources import Column, Source, missing_rows, open_column, open_table, take
from whytree.core.data.type_inference import check_levels, infer_feature, ordinal_feature
from whytree.core.errors import DataError, invalid_parameter
from whytree.core.kernels.columns import HIGH, LOW, MISSING, summarise
from whytree.core.learn import targets
from whytree.core.learn.binning import Bins, bin_table
from whytree.core.learn.derived import check_formulas, with_derived, without_operands
from whytree.core.learn.fold_columns import Groups, Times
from whytree.core.learn.identifiers import grouping_id, is_identifier
from whytree.core.learn.ordinal import as_number, with_ordered_booleans
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.pooling import pool_rare_values
from whytree.core.learn.row_keys import row_keys
from whytree.core.learn.targets import Task
from whytree.core.model.fixed_splits import FixedSplit, named_values
from whytree.core.model.size import NO_LIMIT, SizeLimit
from whytree.core.notices import Notice
from whytree.core.thread_pool import ThreadPool

_COMMON_KIND = 0.05  # of the rows; more identical ones are a common case, not duplicates


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Rows of no weight are left out, as if they were not there."""

    schema: Schema
    table: EncodedTable
    target: str
    classes: tuple[Label, ...] | None
    outcomes: Array
    """Each row's position in `classes` (int32), or its numeric target."""
    row_weights: Floats | None
    """The user's weights, by which quality is measured. None if all are alike."""
    weights: Floats | None
    """The user's weights times the class weights, by which trees grow. None if all are alike."""
    digests: Array
    """A hash of each row's features."""
    kept: Ints | None
    """The given rows that remain, or None for all."""
    notices: list[Notice]
    n_jobs: int | None
    size_limit: SizeLimit = NO_LIMIT
    """For every model that is learned from it. Growing stops as soon as one passes it."""
    times: Times | None = None
    groups: Groups | None = None
    source: Source | None = None
    """The table as it was given, for the columns that only a policy reads."""

    @classmethod
    def from_frame(
        cls,
        frame: pl.DataFrame,
        target: str,
        params: Parameters,
        task: Task | None = None,
        ignore: Collection[str] = (),
        weight: str | None = None,
        time: str | None = None,
        group: str | None = None,
    ) -> Self:
        """From one table that holds the target too. Rows without a target are left out."""
        unscored = {target: "the target", weight: "the weight"}
        check_formulas(params.derive or {}, frame.columns, unscored)
        operands = inputs_named(params.derive).intersection(ignore)
        ignore = [name for name in ignore if name not in (time, group, *operands)]
        others = tuple(dict.fromkeys([target, *ignore, *([weight] if weight else [])]))
        for name in others:
            if name not in frame.columns:
                message = f"The table has no column {name!r}.{suggestion(name, frame.columns)}"
                raise DataError(message, "unknown_column", name)
        whole, unlabelled = open_table(frame), missing_rows(open_column(frame[target]))
        labelled = np.flatnonzero(~unlabelled)
        if not len(labelled):
            raise DataError(f"No row has a value for {target!r}.", "missing_target", target)
        if unlabelled.any():
            frame = frame[labelled]
        outcomes = open_column(frame[target])
        task = task or targets.infer_task(target, outcomes)
        weights = targets.read_weights(weight, open_column(frame[weight])) if weight else None
        inputs = frame[[name for name in frame.columns if name not in others]]
        if params.ordered:  # a client sends every order in its frame, the target's included
            ordered = {name: params.ordered[name] for name in params.ordered if name not in others}
            params = params.model_copy(update={"ordered": ordered})
        unread = tuple(name for name in (*(params.ignore or ()), *operands) if name not in others)
        params = params.model_copy(update={"ignore": unread})
        found = cls.build(open_table(inputs), outcomes, weights, params, task, target, time, group)
        if left_out := int(unlabelled.sum()):
            message = f"{left_out} rows have no {target!r}, and were left out."
            found.notices.append(Notice("missing_target", message, target))
        if found.groups is None and (repeating := _repeating_id(frame[name] for name in ignore)):
            message = (
                f"{repeating!r} looks like an id that repeats. It is ignored, so its rows can "
                "answer each other and the figures may be too good. Name it as the group."
            )
            found.notices.append(Notice("ignored_id", message, repeating))
        schema = replace(found.schema, other_columns=found.schema.other_columns + others)
        return replace(found, schema=schema, kept=labelled[found.source_rows], source=whole)

    @classmethod
    def build(
        cls,
        source: Source,
        column: Column,
        row_weights: Floats | None,
        params: Parameters,
        task: Task,
        target: str,
        time: str | None = None,
        group: str | None = None,
    ) -> Self:
        """From inputs, and a column of outcomes with a value in every row.

        `time` and `group` name inputs that are for the folds. Without a `group`, a repeating id is.
        """
        params.criterion_for(task == "regression")
        check_sizes(source, column, row_weights, target)
        classes, weights = None, row_weights
        outcomes: Array
        if task == "regression":
            outcomes = targets.read_targets(target, column)
        else:
            classes, outcomes = targets.read_classes(target, column)
            if params.class_weight:
                weights = targets.with_class_weights(
                    params.class_weight, classes, outcomes, weights
                )
        kept = None
        if weights is not None and not weights.all():
            if not weights.any():
                raise DataError("Every row's weight is zero.", "invalid_weight")
            kept = np.flatnonzero(weights)
            outcomes, weights = outcomes[kept], weights[kept]
            row_weights = None if row_weights is None else row_weights[kept]

        for_folds = {"time": time, "group": group}
        schema, table, notices, repeating = _encode(source, kept, len(outcomes), params, for_folds)
        if params.derive:
            schema, table = with_derived(schema, table, params.derive)
        if params.monotone:
            schema = with_ordered_booleans(schema, params.monotone.directions(schema, classes))

        def read(name: str) -> tuple[str, Column]:
            return name, take(source.column(schema.columns.index(name)), kept)

        times = None if time is None else Times.of(*read(time))
        if times and (untimed := int(np.isnan(times.values).sum())):
            message = f"{untimed} rows have no {time!r}. They train the model, but measure nothing."
            notices.append(Notice("missing_time", message, time))
        groups = None if group is None else Groups.of(*read(group))
        if groups is None and repeating is not None:
            groups = Groups.of_id(*read(repeating))
            message = f"{repeating!r} repeats, so the rows that share one are kept in one fold."
            notices.append(Notice("id_group", message, repeating))
        if params.pools_rare_values:
            schema, table = _pooled(schema, table, groups, params.fixed_splits or ())
        summary, digests = summarise_table(table, ThreadPool(params.n_jobs))
        features = tuple(map(with_summary, schema.features, summary.tolist()))
        schema = replace(schema, features=features)
        if params.monotone and params.derive:  # a formula's direction depends on its inputs' ranges
            params.monotone.directions(schema, classes)
        return cls(
            schema=schema,
            table=table,
            target=target,
            classes=classes,
            outcomes=outcomes,
            row_weights=targets.relative(row_weights),
            weights=targets.relative(weights),
            digests=digests,
            kept=kept,
            notices=notices,
            n_jobs=params.n_jobs,
            times=times,
            groups=groups,
            source=source,
        )

    def __len__(self) -> int:
        return self.table.rows

    @property
    def column_names(self) -> tuple[str, ...]:
        """Of `source`."""
        return (self.source and self.source.names) or self.schema.columns

    @property
    def source_rows(self) -> Ints:
        """Each row's number in the table that was given."""
        return np.arange(len(self)) if self.kept is None else self.kept

    @property
    def for_learners(self) -> "TrainingSet":
        """With ordered categories as numbers, and the inputs that only formulas read blank."""
        return self._for_learners or self

    @cached_property
    def _for_learners(self) -> "TrainingSet | None":
        if not any(each.is_ordinal or each.only_in_formulas for each in self.schema.features):
            return None
        schema, table = without_operands(self.schema, self.table)
        features = tuple(map(as_number, schema.features))
        return replace(self, schema=replace(schema, features=features), table=table)

    @cached_property
    def bins(self) -> Bins:
        """Made once, and shared by every tree that grows on these rows."""
        return bin_table(self.schema, self.table, self.digests, ThreadPool(self.n_jobs))

    def row_keys(self) -> Array:
        """Made on demand, so that they take no memory while trees grow."""
        return row_keys(self.table, self.outcomes, ThreadPool(self.n_jobs))

    @cached_property
    def max_duplicates(self) -> int:
        return max_duplicates([*self.table.columns, self.outcomes])

    def in_fixed_order(self, rows: Ints) -> Ints:
        """Sort rows by their contents, so that sums over them round alike in any input order."""
        weights = () if self.weights is None else (self.weights[rows],)
        return rows[np.lexsort((*weights, self.outcomes[rows], self.digests[rows]))]

    def clean_row(self, row: int) -> list[Clean]:
        codes = (float(column[row]) for column in self.table.columns)
        pairs = zip(self.schema.features, codes, strict=True)
        return [feature.decode(code) if code == code else None for feature, code in pairs]

    def is_intact(self) -> bool:
        """Whether the user's table, which is read in place, still holds what it held."""
        return np.array_equal(self.digests, summarise_table(self.table, ThreadPool(self.n_jobs))[1])


def summarise_table(table: EncodedTable, pool: ThreadPool) -> tuple[Floats, Array]:
    digests = np.zeros(table.rows, np.uint64)

    def summarise_rows(start: int, stop: int) -> Floats:
        summary = np.tile([np.inf, -np.inf, 0.0], (len(table.columns), 1))
        summarise(table.addresses, start, stop, summary, digests)
        return summary

    parts = np.array(pool.map_rows(summarise_rows, table.rows, len(table.columns)))
    whole = [parts[..., LOW].min(0), parts[..., HIGH].max(0), parts[..., MISSING].sum(0)]
    return np.column_stack(whole), digests


def check_sizes(source: Source, column: Column, weights: Floats | None, target: str) -> None:
    shape = f"(shape={source.rows, source.width}) while a minimum of 1 is required."
    if not source.width:
        raise DataError(f"The table has 0 feature(s) {shape}", "no_features")
    if not source.rows:
        raise DataError(f"The table has 0 sample(s) {shape}", "no_rows")
    missing = missing_rows(column)
    for name, sized in {target: missing, "sample_weight": weights}.items():
        if sized is not None and sized.shape != (source.rows,):
            message = f"X has {source.rows} rows, but {name} has the shape {sized.shape}."
            raise DataError(message, "wrong_shape", name)
    if missing.any():
        message = f"{target!r} is missing (NaN) in {missing.sum()} rows. Leave those rows out."
        raise DataError(message, "missing_target", target)


def _encode(
    source: Source,
    kept: Ints | None,
    rows: int,
    params: Parameters,
    for_folds: Mapping[str, str | None],
) -> tuple[Schema, EncodedTable, list[Notice], str | None]:
    """The last item is the repeating id that should group the folds."""
    names = source.column_names
    declared = declared_columns(params.categorical_features, names)
    declared_columns(ordered := params.ordered or {}, names, "ordered")
    insisted = declared | declared_columns(params.keep_features, names, "keep_features")
    unread = declared_columns(params.ignore, names, "ignore")
    for role, name in for_folds.items():
        unread |= declared_columns(None if name is None else [name], names, role)
    check_formulas(params.derive or {}, names, {for_folds["group"]: "the group"})
    operands = inputs_named(params.derive)
    features, columns, ids = [], [], []
    for place, name in enumerate(names):
        if name in unread and name not in operands:
            continue
        column = take(source.column(place), kept)
        feature = ordinal_feature(name, column, ordered.get(name))
        feature = feature or infer_feature(name, column, name in declared)
        codes = encode_column(feature, column)
        is_unscored = name in unread
        is_id = not is_unscored and name not in insisted and is_identifier(feature, codes)
        if is_id:
            ids.append((feature, codes))
        if name in operands or not is_id:
            check_levels(feature, column, codes)
            features.append(
                replace(feature, only_in_formulas=True) if is_id or is_unscored else feature
            )
            columns.append(codes)
    advice = "It was left out; name it in keep_features to use it."
    notices = [
        Notice("id_column", f"{f.name!r} looks like an id. {advice}", f.name) for f, _ in ids
    ]
    if not features:
        reason = notices[0].message if notices else "No ignored column, time or group is one."
        raise DataError(f"No feature is left. {reason}", "no_features", names[0])
    used = {feature.name for feature in features}
    others = tuple(name for name in names if name not in used)
    schema = Schema(tuple(features), names, others, named=source.names is not None)
    return schema, EncodedTable(columns, rows), notices, grouping_id(ids)


def _repeating_id(ignored: Iterable[pl.Series]) -> str | None:
    ids = []
    for cells in ignored:
        with suppress(DataError):  # it may be ignored just because it cannot be read
            feature = infer_feature(cells.name, column := open_column(cells), False)
            if is_identifier(feature, codes := encode_column(feature, column)):
                ids.append((feature, codes))
    return grouping_id(ids)


def _pooled(
    schema: Schema, table: EncodedTable, groups: Groups | None, fixed: Sequence[FixedSplit]
) -> tuple[Schema, EncodedTable]:
    pairs = zip(schema.features, table.columns, strict=True)
    pooled = (pool_rare_values(f, codes, groups, named_values(fixed, f.name)) for f, codes in pairs)
    features, columns = zip(*pooled, strict=True)
    return replace(schema, features=features), EncodedTable(list(columns), table.rows)


def declared_columns(
    chosen: Collection[str | int] | None,
    names: tuple[str, ...],
    parameter: str = "categorical_features",
) -> set[str]:
    known: Mapping[Any, str] = dict(enumerate(names)) | {name: name for name in names}
    for given in chosen or ():
        if given not in known:
            hint = suggestion(str(given), names)
            message = f"{parameter} names {given!r:.200}, which is not an input column.{hint}"
            raise invalid_parameter(message, parameter)
    return {known[given] for given in chosen or ()}


def with_summary(feature: Feature, summary: list[float]) -> Feature:
    low, high = summary[LOW], summary[HIGH]
    if low == -np.inf or high == np.inf:
        message = f"{feature.name!r} holds infinity. Use a finite number, or NaN if it is unknown."
        raise DataError(message, "wrong_type", feature.name)
    if feature.is_ordered and low <= high:
        return replace(feature, has_missing=summary[MISSING] > 0, low=low, high=high)
    return replace(feature, has_missing=summary[MISSING] > 0)


def max_duplicates(columns: Sequence[Array]) -> int:
    """The most identical rows that count as duplicates of one case, and so share a fold.

    It is 1 if rows are expected to repeat by chance, as in a table of a few yes-or-no columns.
    """
    rows = len(columns[0])
    matches_by_chance = float(rows)  # expected for one row, if the columns were independent
    for column in columns:
        shares = np.unique(column, return_counts=True)[1] / rows
        matches_by_chance *= float(shares @ shares)
        if matches_by_chance < 1:
            return max(int(_COMMON_KIND * rows), 1)
    return 1
