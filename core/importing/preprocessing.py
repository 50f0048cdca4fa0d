"""Follows the inputs through scikit-learn's encoders and imputers, to the columns that come out."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder

from whytree.core.data.features import is_missing, is_number
from whytree.core.importing.source import Coding, Column, unsupported

Columns = Sequence[Column]

_IS_MISSING = Coding({}, other=0.0, missing=1.0)


def apply(step: Any, columns: Columns) -> list[Column]:
    if _passes_through(step):
        return list(columns)
    if type(step) not in _STEPS:
        raise unsupported(
            f"A pipeline with {type(step).__name__}",
            "Its steps may be OneHotEncoder, OrdinalEncoder, SimpleImputer and MissingIndicator, "
            "alone or in a ColumnTransformer. Trees need no scaling, so fit it without any.",
        )
    return _STEPS[type(step)](step, columns)


def input_names(fitted: Any) -> list[str] | None:
    names = getattr(fitted, "feature_names_in_", None)
    return None if names is None else list(map(str, names))


def working_steps(pipeline: Pipeline) -> list[Any]:
    return [step for _, step in pipeline.steps if not _passes_through(step)]


def gives_sparse(steps: Sequence[Any]) -> bool:
    """Whether these steps end in a sparse matrix. An imputer keeps one sparse."""
    for step in reversed(steps):
        if type(step) is Pipeline:
            return gives_sparse(working_steps(step))
        if type(step) in (ColumnTransformer, OneHotEncoder):
            return bool(getattr(step, "sparse_output_", None) or getattr(step, "sparse_output", 0))
    return False


def _passes_through(step: Any) -> bool:
    is_identity = type(step) is FunctionTransformer and step.func is None
    return is_identity or step is None or step == "passthrough"


def _pipeline(pipeline: Pipeline, columns: Columns) -> list[Column]:
    for step in working_steps(pipeline):
        columns = apply(step, columns)
    return list(columns)


def _column_transformer(transformer: ColumnTransformer, columns: Columns) -> list[Column]:
    if transformer.transformer_weights:
        raise unsupported("A ColumnTransformer with transformer_weights", "Fit it without them.")
    found = []
    for name, step, _ in transformer.transformers_:
        if step != "drop" and (places := transformer._transformer_to_input_indices[name]):
            found += apply(step, [columns[at] for at in places])
    return found


def _imputer(imputer: SimpleImputer, columns: Columns) -> list[Column]:
    """It drops a column that was empty in training."""
    _require_nan(imputer)
    fills = imputer.statistics_
    kept = [at for at, fill in enumerate(fills) if fill == fill]
    values = fills[kept].astype(getattr(imputer, "_fill_dtype", fills.dtype)).tolist()
    filled = [columns[at].then(Coding(missing=v)) for at, v in zip(kept, values, strict=True)]
    return filled + (_indicator(imputer.indicator_, columns) if imputer.add_indicator else [])


def _indicator(indicator: MissingIndicator, columns: Columns) -> list[Column]:
    _require_nan(indicator)
    return [columns[at].then(_IS_MISSING) for at in indicator.features_]


def _require_nan(step: Any) -> None:
    if isinstance(step.missing_values, str) or not is_missing(step.missing_values):
        what = f"A {type(step).__name__} with missing_values={step.missing_values!r}"
        raise unsupported(what, "Fit it with NaN for missing values.")


def _ordinal(encoder: OrdinalEncoder, columns: Columns) -> list[Column]:
    codes = _tried(encoder)
    return [
        _encoded(column, encoder, categories, codes[:, at].tolist())
        for at, (column, categories) in enumerate(zip(columns, encoder.categories_, strict=True))
    ]


def _one_hot(encoder: OneHotEncoder, columns: Columns) -> list[Column]:
    """First from a value to the place of its 1, which is -1 if it has none."""
    flags, found = _tried(encoder), list[Column]()
    for column, categories, width in zip(
        columns, encoder.categories_, encoder._n_features_outs, strict=True
    ):
        places = flags[:, len(found) : len(found) + width] @ np.arange(1.0, width + 1) - 1
        placed = _encoded(column, encoder, categories, places.tolist())
        found += [placed.then(Coding({place: 1.0}, other=0.0)) for place in range(width)]
    return found


def _tried(encoder: Any) -> Any:
    """Asks the encoder itself, so that its options need no second implementation.

    Row i has each column's category i. A last row of unknown values follows, if it takes those.
    """
    lists = [categories.tolist() for categories in encoder.categories_]
    rows = [[own[at % len(own)] for own in lists] for at in range(max(map(len, lists)))]
    if encoder.handle_unknown != "error":
        rows.append(list(map(_unknown_value, lists)))
    with warnings.catch_warnings(action="ignore"):  # of the unknown values, and of names
        table = encoder.transform(np.array(rows, object))
    return table.to_numpy() if hasattr(table, "to_numpy") else table


def _unknown_value(categories: list[Any]) -> Any:
    if numbers := [value for value in categories if is_number(value) and value == value]:
        return 2 * abs(max(numbers)) + 1
    return max(map(str, categories), key=len) + "?"


def _encoded(column: Column, encoder: Any, categories: Any, results: list[float]) -> Column:
    pairs = list(zip(categories.tolist(), results, strict=False))
    gaps = [pair for pair in pairs if not isinstance(pair[0], str) and is_missing(pair[0])]
    is_filled = column.categories is None and not is_missing(column.of(np.nan))
    if len(gaps) + is_filled > 1:  # an imputer of NaN lets None through
        remedy = "They are one missing value here. Fit it with NaN alone."
        raise unsupported("A pipeline that tells None from NaN", remedy)
    other = None if encoder.handle_unknown == "error" else results[-1]
    listed = {value: code for value, code in pairs if not (gaps and value is gaps[0][0])}
    return column.then(Coding(listed, other, gaps[0][1] if gaps else other))


_STEPS: dict[type, Callable[[Any, Columns], list[Column]]] = {
    Pipeline: _pipeline,
    ColumnTransformer: _column_transformer,
    SimpleImputer: _imputer,
    MissingIndicator: _indicator,
    OrdinalEncoder: _ordinal,
    OneHotEncoder: _one_hot,
}
