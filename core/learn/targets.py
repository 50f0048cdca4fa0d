"""Reading what is to be learned: classes, numeric targets and row weights."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.data.encoding import encode_column
from whytree.core.data.features import Feature, Label, is_missing, is_number, quoted, text_of
from whytree.core.data.sources import Coded, Column, as_coded, missing_rows
from whytree.core.errors import DataError, invalid_parameter

Task = Literal["classification", "regression"]

_MOST_WHOLE_NUMBER_CLASSES = 10
_MOST_CODES, _ROWS_PER_CODE, _GAP_BETWEEN_CODES = 50, 5, 10
_LARGEST_TARGET = 1e100  # squares of it, summed over any table, still fit in a float
_SMALLEST_SPREAD = 1e-100  # and squares of this do not round to 0
_LEAST_WEIGHT = np.finfo(np.float64).tiny


def infer_task(name: str, column: Column) -> Task:
    """Numbers are a regression, unless they are a few whole ones such as 0 and 1.

    Some more that look like codes, such as queue numbers, could be either, and are refused.
    """
    rows = int((~missing_rows(column)).sum())
    if isinstance(column, Coded):
        values = [value for value in column.values if not is_missing(value)]
        if column.declared or not all(map(is_number, values)):
            return "classification"
        column = np.array(values, np.float64)
    distinct = np.unique(column[column == column])
    few = len(distinct) <= _MOST_WHOLE_NUMBER_CLASSES
    whole = column.dtype.kind != "f" or bool((distinct == np.floor(distinct)).all())
    if whole and not few and _look_like_codes(distinct.astype(np.float64), rows):
        examples = ", ".join(map(text_of, distinct[:: len(distinct) // 3][:3].tolist()))
        message = (
            f"{name!r} holds only {len(distinct)} different numbers, such as {examples}. Give "
            "task: classification if they are codes, or regression if they are amounts."
        )
        raise DataError(message, "ambiguous_task", name)
    return "classification" if few and whole else "regression"


def _look_like_codes(distinct: Floats, rows: int) -> bool:
    """Few, repeated and far apart. A measurement has one outlier, or gaps only in its long tail."""
    if len(distinct) > min(_MOST_CODES, rows / _ROWS_PER_CODE):
        return False
    is_far = np.diff(distinct) >= _GAP_BETWEEN_CODES
    return bool(is_far.sum() > 1 and is_far[: len(is_far) // 2 + 1].any())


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
    has_floats = any(isinstance(value, float) for value in coded.values)
    for value in coded.values:
        if isinstance(value, float) and not value.is_integer():
            message = f"Unknown label type: {name!r} is continuous ({value}). Train a regression."
            raise DataError(message, "wrong_type", name)
        if type(value) is int and not _fits(value, has_floats):
            message = f"The class {quoted(value)} in {name!r} is too long for a number. Use text."
            raise DataError(message, "wrong_type", name)
    classes = tuple(sorted({value + 0.0 if has_floats else value for value in coded.values}))
    if len(classes) == 1:
        message = f"{name!r} has only one class, {quoted(classes[0])}. Learning needs two or more."
        raise DataError(message, "single_class", name)
    position = {label: at for at, label in enumerate(classes)}
    return classes, np.array([position[value] for value in coded.values], np.int32)[coded.positions]


def read_targets(name: str, column: Column) -> Floats:
    targets = _numbers(name, column)
    low, high = targets.min(), targets.max()
    if max(-low, high) > _LARGEST_TARGET:
        message = f"{name!r} holds infinity or a value beyond {_LARGEST_TARGET}. Rescale it."
        raise DataError(message, "wrong_type", name)
    if 0 < high - low < _SMALLEST_SPREAD:
        message = f"The values of {name!r} differ by less than {_SMALLEST_SPREAD}. Rescale it."
        raise DataError(message, "wrong_type", name)
    return targets


def read_weights(name: str, column: Column) -> Floats:
    weights = _numbers(name, column)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        message = f"Every weight in {name!r} must be a finite number, 0 or more."
        raise DataError(message, "invalid_weight", name)
    return weights


def with_class_weights(
    given: str | Mapping[str, float], classes: Sequence[Label], labels: Ints, weights: Floats | None
) -> Floats:
    """Each row's weight times its class's, on a scale of their own."""
    if isinstance(given, str):
        return _balanced(labels, weights, len(classes))
    names = [text_of(label) for label in classes]
    for name in given:
        if name not in names:
            message = f"class_weight names {name!r}, which is not one of the classes {names[:20]}."
            raise invalid_parameter(message, "class_weight")
    factors = np.array([given.get(name, 1.0) for name in names], np.float64)
    if weights is None:
        return factors[labels]
    product = _below_one(factors, factors.max())[labels] * _below_one(weights, weights.max())
    return np.where((factors[labels] > 0) & (weights > 0), np.maximum(product, _LEAST_WEIGHT), 0.0)


def relative(weights: Floats | None) -> Floats | None:
    """Positive weights in units of the lightest, or None if all are alike."""
    if weights is None or weights.min() == weights.max():
        return None
    unit = max(weights.min(), weights.max() * 2.0**-60)
    return np.asarray(np.maximum(weights / unit, 2.0**-100))  # folds hash them as float32


def _fits(label: int, among_floats: bool) -> bool:
    return -(2**63) <= label < 2**63 and (not among_floats or float(label) == label)


def _balanced(labels: Ints, weights: Floats | None, classes: int) -> Floats:
    """Weights under which all classes weigh the same."""
    if weights is None:
        return np.asarray((len(labels) / np.bincount(labels))[labels])
    heaviest = np.zeros(classes)
    np.maximum.at(heaviest, labels, weights)
    scaled = _below_one(weights, heaviest[labels])
    order = np.argsort(scaled)  # sums of floats depend on their order
    held = np.bincount(labels[order], scaled[order])
    shares = scaled / np.where(held > 0, held, 1.0)[labels]
    return np.where(weights > 0, np.maximum(shares, _LEAST_WEIGHT), 0.0)


def _below_one(weights: Floats, heaviest: Floats | float) -> Floats:
    """Scaled by a power of two, which rounds nothing, so that no sum or product overflows."""
    return np.asarray(np.ldexp(weights, -np.frexp(heaviest)[1]))


def _numbers(name: str, column: Column) -> Floats:
    if isinstance(column, Coded):
        values = [int(value) if isinstance(value, bool) else value for value in column.values]
        column = column._replace(values=values)
    return np.asarray(encode_column(Feature(name, "number"), column) + 0.0)
