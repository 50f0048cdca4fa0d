"""Reading what is to be learned: classes, numeric targets and row weights."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.encoding.sources import Coded, Column, as_coded
from whytree.core.encoding.table import encode_column
from whytree.core.errors import DataError, ParameterError
from whytree.core.features import Feature, Label, is_missing, is_number, quoted, text_of

Task = Literal["classification", "regression"]

_MOST_WHOLE_NUMBER_CLASSES = 10
_LARGEST_TARGET = 1e100  # squares of it, summed over any table, still fit in a float


def infer_task(column: Column) -> Task:
    """Numbers are a regression, unless they are a few whole ones such as 0 and 1."""
    if isinstance(column, Coded):
        values = [value for value in column.values if not is_missing(value)]
        if column.declared or not all(map(is_number, values)):
            return "classification"
        column = np.array(values, np.float64)
    distinct = np.unique(column[column == column])
    few = len(distinct) <= _MOST_WHOLE_NUMBER_CLASSES
    whole = column.dtype.kind != "f" or bool((distinct == np.floor(distinct)).all())
    return "classification" if few and whole else "regression"


def read_classes(name: str, column: Column) -> tuple[tuple[Label, ...], Ints]:
    """The sorted classes, and each row's position among them."""
    coded = as_coded(column)
    kinds = {"number" if type(value) in (int, float) else type(value) for value in coded.values}
    if kinds not in ({str}, {bool}, {"number"}):
        examples = ", ".join({type(value): quoted(value) for value in coded.values}.values())
        message = (
            f"Unknown label type in {name!r}: {examples}. Use text, booleans or numbers alone."
        )
        raise DataError(message, "wrong_type", name)
    for value in coded.values:
        if isinstance(value, float) and not value.is_integer():
            message = f"Unknown label type: {name!r} is continuous ({value}). Train a regression."
            raise DataError(message, "wrong_type", name)
    classes = tuple(sorted(set(coded.values)))
    if len(classes) == 1:
        message = f"{name!r} has only one class, {quoted(classes[0])}. Learning needs two or more."
        raise DataError(message, "single_class", name)
    position = {label: at for at, label in enumerate(classes)}
    return classes, np.array([position[value] for value in coded.values], np.int32)[coded.positions]


def read_targets(name: str, column: Column) -> Floats:
    targets = _numbers(name, column)
    if np.abs(targets).max() > _LARGEST_TARGET:
        message = f"{name!r} holds infinity or a value beyond {_LARGEST_TARGET}. Rescale it."
        raise DataError(message, "wrong_type", name)
    return targets


def read_weights(name: str, column: Column) -> Floats:
    weights = _numbers(name, column)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        message = f"Every weight in {name!r} must be a finite number, 0 or more."
        raise DataError(message, "invalid_weight", name)
    return weights


def class_factors(
    given: str | Mapping[str, float], classes: Sequence[Label], labels: Ints, weights: Floats | None
) -> Floats:
    """What `class_weight` multiplies each class's row weights by."""
    if isinstance(given, str):
        held = np.bincount(labels, weights, len(classes))
        return np.asarray(held.sum() / np.where(held > 0, held, np.inf))
    names = [text_of(label) for label in classes]
    for name in given:
        if name not in names:
            message = f"class_weight names {name!r}, which is not one of the classes {names[:20]}."
            raise ParameterError(message, "invalid_parameter", "class_weight")
    return np.array([given.get(name, 1.0) for name in names])


def relative(weights: Floats | None) -> Floats | None:
    """Positive weights in units of the lightest, or None if all are alike."""
    if weights is None or weights.min() == weights.max():
        return None
    unit = max(weights.min(), weights.max() * 2.0**-60)
    return np.asarray(np.maximum(weights / unit, 2.0**-200))


def _numbers(name: str, column: Column) -> Floats:
    if isinstance(column, Coded):
        values = [int(value) if isinstance(value, bool) else value for value in column.values]
        column = column._replace(values=values)
    return np.asarray(encode_column(Feature(name, "number"), column) + 0.0)
