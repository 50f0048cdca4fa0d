"""Conversion of scikit-learn's arguments to the library's types."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from whytree.core.arrays import Floats, Ints
from whytree.core.data.features import checked_text, text_of
from whytree.core.data.sources import Coded, Column, as_array, open_column, open_table
from whytree.core.errors import DataError, invalid_parameter
from whytree.core.learn.folds import Fold
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.targets import read_weights
from whytree.core.learn.training_set import TrainingSet


def read_parameters(given: Mapping[str, Any]) -> Parameters:
    """The estimator's parameters that are `Parameters`. A splitter in `cv` is not one."""
    plain = {name: plain_value(given[name]) for name in Parameters.model_fields}
    if plain["random_state"] is None:
        del plain["random_state"]
    elif isinstance(generator := plain["random_state"], np.random.RandomState):
        # From a copy, so that a fit, its report and its edits all get the same seed.
        plain["random_state"] = int(deepcopy(generator).randint(2**31 - 1))
    if given["cv"] is None or is_splitter(given["cv"]):
        del plain["cv"]
    if isinstance(weights := plain["class_weight"], Mapping):
        plain["class_weight"] = {
            text_of(plain_value(key)): plain_value(weights[key]) for key in weights
        }
    plain["categorical_features"] = unmasked(plain["categorical_features"])
    plain["ordered"] = plain_order(plain["ordered"])
    if isinstance(monotone := plain["monotone"], Mapping):
        plain["monotone"] = {key: plain_value(value) for key, value in monotone.items()}
    return Parameters.of(plain)


def plain_order(ordered: Any) -> Any:
    """`ordered` with its levels as plain lists. A set has no order, and is refused."""
    if not isinstance(ordered, Mapping):
        return ordered
    for name, levels in ordered.items():
        if isinstance(levels, set | frozenset):
            raise invalid_parameter(f"ordered needs a list for {name!r}, not a set.", "ordered")
    return {name: plain_value(levels) for name, levels in ordered.items()}


def unmasked(chosen: Any) -> Any:
    """`categorical_features` with a mask of booleans made into positions."""
    return np.flatnonzero(chosen).tolist() if _is_mask(chosen) else chosen


def check_mask(chosen: Any, columns: int) -> None:
    """Refuse a mask in `categorical_features` that was made for some other table."""
    if _is_mask(plain_value(chosen)) and len(chosen) != columns:
        message = f"categorical_features is a mask of {len(chosen)} columns, but X has {columns}."
        raise invalid_parameter(message, "categorical_features")


def check_names(**given: Any) -> None:
    for parameter, name in given.items():
        if not isinstance(name, str | None):
            message = f"{parameter} must be the name of a column of X; got a {type(name).__name__}."
            raise invalid_parameter(message, parameter)


def _is_mask(chosen: Any) -> bool:
    return isinstance(chosen, list | tuple) and set(map(type, map(plain_value, chosen))) == {bool}


def is_splitter(cv: Any) -> bool:
    return not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable))


def check_aligned(**given: Any) -> None:
    """Refuse pandas arguments whose index labels say that their rows are in different orders."""
    indexed = [(name, item.index) for name, item in given.items() if hasattr(item, "iloc")]
    for (first, labels), (name, others) in combinations(indexed, 2):
        if len(labels) != len(others) or labels.equals(others):
            continue
        if set(labels) == set(others) and list(labels) != list(others):
            message = (
                f"{first} and {name} have the same index labels in different orders, and rows are "
                f"paired by position. To pair them by label, pass {name}.loc[{first}.index]. If "
                f"the positions are right, pass {name}.to_numpy()."
            )
            raise DataError(message, "misaligned_rows", name)


def read_outcomes(y: Any) -> tuple[str, Column]:
    """The target's name and its column."""
    if y is None:
        raise DataError(
            "A tree requires y to be passed, but the target y is None.", "missing_target"
        )
    if not hasattr(y, "shape") and not hasattr(y, "type"):
        y = as_array(y)
    if len(getattr(y, "shape", (0,))) == 1:
        name = getattr(y, "name", None)
        name = checked_text(name) if name and isinstance(name, str) else "target"
        return name, checked_labels(name, open_column(y))
    source = open_table(y)
    if source.width != 1:
        raise DataError(
            f"y should be a 1d array, but it has {source.width} columns.", "wrong_shape"
        )
    message = "A column-vector y was passed when a 1d array was expected."
    warnings.warn(message, DataConversionWarning, stacklevel=3)
    name = source.names[0] if source.names else "target"
    return name, checked_labels(name, source.column(0))


def checked_labels(target: str, column: Column) -> Column:
    for label in column.values if isinstance(column, Coded) else ():
        if isinstance(label, str):
            checked_text(label, target)
    return column


def read_sample_weight(sample_weight: Any, rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight)
    if weights.ndim > 1:
        raise DataError("sample_weight must have one number for each row.", "wrong_shape")
    return read_weights(
        "sample_weight", open_column(weights if weights.ndim else weights.repeat(rows))
    )


def read_folds(
    cv: Any, X: Any, y: Any, groups: Any, training: TrainingSet, rows: int
) -> list[Fold]:
    """A splitter's or a list's folds, as rows of the training set."""
    places = np.full(rows, -1, np.int32)
    places[training.source_rows] = np.arange(len(training))

    def kept(indices: Any) -> Ints:
        try:
            found: Ints = places[np.asarray(indices)] if len(indices) else places[:0]
        except IndexError as error:
            raise invalid_parameter(f"cv names rows that X lacks: {error}", "cv") from None
        return np.unique(found[found >= 0])

    pairs = cv.split(X, y, groups) if hasattr(cv, "split") else cv
    folds = []
    for pair in pairs:
        if not (isinstance(pair, Collection) and len(pair) == 2 and all(map(np.ndim, pair))):
            message = "cv must give pairs: the rows to grow on, and those to hold out."
            raise invalid_parameter(message, "cv")
        seen, held_out = map(kept, pair)
        if np.isin(held_out, seen, kind="table").any():
            message = "cv holds out rows that the same fold grows on, so no tree is tested."
            raise invalid_parameter(message, "cv")
        if len(seen) and len(held_out):
            folds.append((seen, held_out))
    if not folds:
        raise invalid_parameter("cv gave no fold with rows on both of its sides.", "cv")
    return folds


def plain_value(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
