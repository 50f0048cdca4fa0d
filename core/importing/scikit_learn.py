"""Reads scikit-learn's fitted trees, forests and boosters."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.utils import get_tags

from whytree.core.arrays import Floats
from whytree.core.importing import preprocessing
from whytree.core.importing.source import (
    REFUSES_MISSING,
    Column,
    Source,
    SourceTree,
    codes_in,
    float32_threshold,
    plain_columns,
    unsupported,
)

_LIBRARY = "scikit-learn"
_MEANS = ("squared_error", "friedman_mse")
_ROUNDING = 1e-6


def _forest(fitted: Any) -> Source:
    if fitted.n_outputs_ > 1:
        raise unsupported(f"A {type(fitted).__name__} with several targets", "Fit it on one.")
    if members := getattr(fitted, "estimators_", None):
        trees = [_exact_tree(member) for member in members]
    else:
        trees = [_with_rows(_exact_tree(fitted), fitted)]
    return Source(_LIBRARY, "forest", trees, _columns(fitted), *_names_and_classes(fitted))


def _gradient_boosting(fitted: Any) -> Source:
    if fitted.init not in (None, "zero"):
        raise unsupported("Gradient boosting with an estimator as init", "Leave init out.")
    to_log_odds = 2.0 if fitted.loss == "exponential" else 1.0
    start = fitted._raw_predict_init(np.zeros((1, fitted.n_features_in_)))[0] * to_log_odds
    members = fitted.estimators_.ravel()
    trees = [_exact_tree(member, fitted.learning_rate * to_log_odds) for member in members]
    about = _columns(fitted), *_names_and_classes(fitted)
    return Source(_LIBRARY, "boosting", trees, *about, start.tolist())


def _histogram_boosting(fitted: Any) -> Source:
    """It encodes its categories with a transformer of its own, which also moves them first."""
    if fitted.loss not in ("log_loss", "squared_error", "absolute_error", "quantile"):
        remedy = "These can: log_loss, squared_error, absolute_error, quantile."
        raise unsupported(f"Histogram boosting with the loss {fitted.loss!r}", remedy)
    columns = plain_columns(fitted.n_features_in_)
    if fitted._preprocessor is not None:
        encoder = fitted._preprocessor.named_transformers_["encoder"]
        encoded = [each for each in columns if fitted.is_categorical_[each.input]]
        numbers = [each for each in columns if not fitted.is_categorical_[each.input]]
        columns = preprocessing.apply(encoder, encoded) + numbers
    trees = [_binned_tree(each) for of_round in fitted._predictors for each in of_round]
    start = fitted._baseline_prediction.ravel().tolist()
    return Source(_LIBRARY, "boosting", trees, columns, *_names_and_classes(fitted), start)


READERS: dict[type, Callable[[Any], Source]] = {
    getattr(module, family + task): reader
    for module, family, reader in (
        (tree, "DecisionTree", _forest),
        (tree, "ExtraTree", _forest),
        (ensemble, "RandomForest", _forest),
        (ensemble, "ExtraTrees", _forest),
        (ensemble, "GradientBoosting", _gradient_boosting),
        (ensemble, "HistGradientBoosting", _histogram_boosting),
    )
    for task in ("Classifier", "Regressor")
}
"""By exact class, since a subclass may predict in its own way."""


def _names_and_classes(fitted: Any) -> tuple[list[str] | None, list[Any] | None]:
    classes = getattr(fitted, "classes_", None)
    return preprocessing.input_names(fitted), None if classes is None else classes.tolist()


def _columns(fitted: Any) -> list[Column]:
    codings = () if get_tags(fitted).input_tags.allow_nan else (REFUSES_MISSING,)
    return [column.then(*codings) for column in plain_columns(fitted.n_features_in_)]


def _exact_tree(fitted: Any, scale: float = 1.0) -> SourceTree:
    nodes = fitted.tree_
    return SourceTree(
        np.column_stack([nodes.children_left, nodes.children_right]),
        nodes.feature,
        float32_threshold(nodes.threshold),
        1 - nodes.missing_go_to_left.astype(int),
        nodes.weighted_n_node_samples,
        nodes.value[:, 0] * scale,
    )


def _with_rows(lone: SourceTree, fitted: Any) -> SourceTree:
    """With the training rows of its leaves, if what the tree kept tells them truly."""
    rows = fitted.tree_.n_node_samples
    if fitted.monotonic_cst is not None:
        return lone
    if hasattr(fitted, "classes_"):
        return lone._replace(counts=_class_counts(lone.value * lone.weight[:, None], rows))
    if fitted.criterion in _MEANS:
        return lone._replace(counts=rows[:, None], variance=fitted.tree_.impurity.clip(0))
    return lone


def _class_counts(weights: Floats, rows: Floats) -> Floats | None:
    """Undoes a weight for each class. Weights that differ within a class cannot be undone."""
    for counts in (weights, weights * np.linalg.lstsq(weights, rows)[0]):
        whole = counts.round()
        if np.allclose(counts, whole, 0, _ROUNDING) and (whole.sum(axis=1) == rows).all():
            return np.abs(whole)
    return None


def _binned_tree(predictor: Any) -> SourceTree:
    nodes = predictor.nodes
    children = np.column_stack([nodes["left"], nodes["right"]]).astype(int)
    return SourceTree(
        np.where(nodes["is_leaf"][:, None], -1, children),
        nodes["feature_idx"],
        nodes["num_threshold"],
        1 - nodes["missing_go_to_left"].astype(int),
        nodes["count"].astype(float),
        nodes["value"][:, None],
        {
            node: (codes_in(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]), 0)
            for node in np.flatnonzero(nodes["is_categorical"]).tolist()
        },
    )
