"""Finds the reader for a fitted model or a file, and checks the result against the model."""

import json
import math
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from whytree.core.data.features import Label, abridged
from whytree.core.errors import (
    DataError,
    ModelFileError,
    WhytreeError,
    invalid_parameter,
)
from whytree.core.importing import lightgbm, pmml, preprocessing, scikit_learn, xgboost
from whytree.core.importing.conversion import convert
from whytree.core.importing.files import format_of
from whytree.core.importing.sample import Sample
from whytree.core.importing.source import (
    UNLISTED,
    Coding,
    Column,
    Source,
    plain_columns,
    unsupported,
)
from whytree.core.model.model import Model
from whytree.core.predict.table import score

_LIGHTGBM = ("lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor")
_XGBOOST = tuple(
    f"xgboost.XGB{rf}{task}" for rf in ("", "RF") for task in ("Classifier", "Regressor")
)
_AS_NUMBER = Coding({False: 0.0, True: 1.0})
_TOLERANCE = 1e-4  # of the largest answer: XGBoost adds up in float32


def read_model(
    fitted: Any, X: Any = None, target: str | None = None, classes: Sequence[Label] | None = None
) -> Model:
    is_file, is_sparse = isinstance(fitted, str | os.PathLike), hasattr(X, "toarray")
    rows = X.toarray() if is_sparse else X
    sample = None if X is None else Sample.of(rows)
    with _reading(f"The file {Path(fitted).name!r}" if is_file else "This model"):
        source = _of_file(Path(fitted), sample) if is_file else _of_object(fitted, sample)
        if is_sparse and source.zero_is_missing_if_sparse:
            raise _sparse_numbers("Fit it on a dense one.")
        width = _width(fitted, source)
        source = _with_sample(source, sample, width) if sample else source
        source = replace(source, target=target or source.target, classes=_classes(source, classes))
        model = convert(source, source.names or [f"x{at}" for at in range(width)])
    if sample and not is_file:
        _check_answers(model, fitted, rows)
    return model


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (WhytreeError, NotFittedError):
        raise
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        message = f"{what} cannot be read: {abridged(cause.rstrip('.'))}. Save it again."
        raise ModelFileError(message, "damaged_model") from error


def _of_file(path: Path, sample: Sample | None) -> Source:
    content = path.read_bytes()
    match format_of(content):
        case "lightgbm":
            return lightgbm.read(content.decode("utf-8-sig"), sample)
        case "xgboost":
            document = json.loads(content)
            is_estimator = "scikit_learn" in document["learner"]["attributes"]
            return xgboost.read(document, sample, stops_at_best=is_estimator)
        case "pmml":
            return pmml.read(content)
    raise unsupported(
        f"The file {path.name!r}",
        "These can: LightGBM's text, XGBoost's JSON and PMML. whytree.load opens whytree's own.",
    )


def _class_of(fitted: Any) -> str:
    """Such as lightgbm.Booster, so that no library is imported only to be asked about."""
    return f"{type(fitted).__module__.partition('.')[0]}.{type(fitted).__name__}"


def _of_object(fitted: Any, sample: Sample | None) -> Source:
    name = _class_of(fitted)
    if name == "lightgbm.Booster":
        return lightgbm.read(fitted.model_to_string(), sample)
    if name == "xgboost.Booster":
        return xgboost.read(json.loads(fitted.save_raw("json")), sample, stops_at_best=False)
    if type(fitted) not in (Pipeline, *scikit_learn.READERS) and name not in _LIGHTGBM + _XGBOOST:
        remedy = (
            "These can: scikit-learn's decision trees, random forests, extra trees and gradient "
            "boosting, LightGBM and XGBoost, alone or at the end of a Pipeline."
        )
        if hasattr(fitted, "best_estimator_"):
            remedy = "Import its best_estimator_."
        raise unsupported(f"A {type(fitted).__name__}", remedy)
    check_is_fitted(fitted)
    if type(fitted) is Pipeline:
        return _of_pipeline(fitted, sample)
    if name in _LIGHTGBM:
        if fitted.get_params().get("pred_early_stop"):
            remedy = "It skips trees for some rows. Turn it off with set_params."
            raise unsupported("LightGBM's pred_early_stop", remedy)
        source = _of_object(fitted.booster_, sample)
    elif name in _XGBOOST:
        if not math.isnan(fitted.missing):
            remedy = "Fit it with NaN for missing values."
            raise unsupported(f"An XGBoost model with missing={fitted.missing}", remedy)
        document = json.loads(fitted.get_booster().save_raw("json"))
        source = xgboost.read(document, sample, stops_at_best=True)
    else:
        return scikit_learn.READERS[type(fitted)](fitted)
    if hasattr(fitted, "classes_") != (source.classes is not None):
        what = f"A {type(fitted).__name__} with the objective {fitted.objective!r}"
        raise unsupported(what, "Use the classifier for classes, and the regressor for numbers.")
    return replace(source, classes=fitted.classes_.tolist()) if source.classes else source


def _of_pipeline(pipeline: Pipeline, sample: Sample | None) -> Source:
    *steps, last = preprocessing.working_steps(pipeline)
    if not steps:
        return _of_object(last, sample)
    source, columns = _of_object(last, None), plain_columns(_width(pipeline, None))
    for step in steps:
        columns = preprocessing.apply(step, columns)
    if source.zero_is_missing_if_sparse and preprocessing.gives_sparse(steps):
        if any(column.categories is None for column in columns):
            raise _sparse_numbers("Fit it with sparse_threshold=0.")
        columns = [column.then(_zero_as_missing(column)) for column in columns]
    return source.reading(columns, preprocessing.input_names(steps[0]))


def _sparse_numbers(remedy: str) -> ModelFileError:
    what = "XGBoost on a sparse matrix with numbers in it"
    return unsupported(what, f"It takes each 0 there for a missing value. {remedy}")


def _zero_as_missing(column: Column) -> Coding:
    codes = map(column.of, (*(column.categories or ()), UNLISTED, math.nan))
    return Coding({code: code or math.nan for code in codes})


def _width(fitted: Any, source: Source | None) -> int:
    """The number of inputs."""
    if type(fitted) is Pipeline:
        return _width(preprocessing.working_steps(fitted)[0], source)
    if hasattr(fitted, "n_features_in_") or source is None:
        return int(getattr(fitted, "n_features_in_", 0))
    return len(source.names or source.columns)


def _with_sample(source: Source, sample: Sample, width: int) -> Source:
    """LightGBM writes the spaces in a name as underscores, and no model keeps a column's type."""
    stored, given = (
        [name.replace(" ", "_") for name in names or ()] for names in (source.names, sample.names)
    )
    if sample.width != width or (stored and given and stored != given):
        expected = list(source.names)[:20] if source.names else f"{width} columns"
        message = f"X must have the columns that the model was fitted on, in order: {expected}."
        raise DataError(message, "wrong_shape")
    columns = [
        column._replace(codings=(_AS_NUMBER, *column.codings))
        if column.input in sample.booleans
        else column
        for column in source.columns
    ]
    names = sample.names or source.names
    return replace(source, columns=columns, names=names, float32_inputs=sample.float32)


def _classes(source: Source, given: Sequence[Label] | None) -> Sequence[Label] | None:
    if given is None:
        return source.classes
    labels = np.array(given, object).tolist()
    if not len(labels) == len(set(labels)) == len(source.classes or ()):
        own = f"one name for each of {source.classes}, in that order" if source.classes else "none"
        message = f"classes has {labels}, and this model takes {own}."
        raise invalid_parameter(message, "classes")
    return [label.item() if isinstance(label, np.generic) else label for label in labels]


def _check_answers(model: Model, fitted: Any, X: Any) -> None:
    """An XGBoost Booster answers a table through `inplace_predict`."""
    methods = ("predict_proba", "inplace_predict", "predict")
    with warnings.catch_warnings(action="ignore"):  # of columns without names
        theirs = np.asarray(next(getattr(fitted, m) for m in methods if hasattr(fitted, m))(X))
        ours = score(model, X).values
    if ours.ndim > theirs.ndim:  # a Booster gives the second class alone, or multi:softmax's class
        is_class = theirs.dtype == np.float32 and (theirs % 1 == 0).all()
        ours = ours.argmax(axis=1) if is_class else ours[:, 1]
    gaps = np.abs(ours - theirs).reshape(len(ours), -1).max(axis=1)
    if len(rows := np.flatnonzero(gaps > _TOLERANCE * np.abs(theirs).max(initial=0))):
        message = (
            f"The import would answer {len(rows):,} rows of X differently, so it is refused. Row "
            f"{rows[0]} gets {ours[rows[0]]}, where the model gives {theirs[rows[0]]}. Look there "
            "for blank text, None in place of NaN, or a category in another spelling."
        )
        raise ModelFileError(message, "import_differs")
