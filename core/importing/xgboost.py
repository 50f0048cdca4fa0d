"""Reads XGBoost's JSON format, which `save_model` writes to a name that ends in .json."""

import math
from collections.abc import Iterable
from itertools import chain, pairwise
from typing import Any

import numpy as np

from whytree.core.importing.sample import Sample
from whytree.core.importing.source import (
    Coding,
    Column,
    Source,
    SourceTree,
    float32_threshold,
    plain_columns,
    unsupported,
)

Json = dict[str, Any]

_LOGISTIC, _SOFTMAX = ("binary:logistic", "reg:logistic"), ("multi:softprob", "multi:softmax")
_REGRESSIONS = (
    "reg:squarederror",
    "reg:squaredlogerror",
    "reg:absoluteerror",
    "reg:pseudohubererror",
    "reg:quantileerror",
)
_STORES_CATEGORIES = [3, 1]  # from this release on
_UNLISTED_CODE = -1.0


def read(document: Json, sample: Sample | None, stops_at_best: bool) -> Source:
    """Its scikit-learn classes stop at the best round of early stopping. A Booster does not."""
    learner = document["learner"]
    booster, shape = learner["gradient_booster"], learner["learner_model_param"]
    if booster["name"] not in ("gbtree", "dart"):
        raise unsupported(f"XGBoost's booster {booster['name']!r}", "gbtree and dart can.")
    model = booster.get("gbtree", booster)["model"]
    has_vectors = any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in model["trees"])
    if has_vectors or int(shape.get("num_target", 1)) > 1:
        remedy = "Fit one target, with one_output_per_tree."
        raise unsupported("An XGBoost model with several outputs", remedy)
    classes, start = _link(learner["objective"]["name"], shape)
    count = len(model["trees"])
    if stops_at_best and (best := learner["attributes"].get("best_iteration")):
        side_by_side = int(model["gbtree_model_param"]["num_parallel_tree"])
        count = (int(best) + 1) * len(start) * side_by_side
    scales = booster.get("weight_drop") or [1.0] * count
    by_output: list[list[SourceTree]] = [[] for _ in start]
    for tree, output, scale in zip(
        model["trees"][:count], model["tree_info"], scales, strict=False
    ):
        by_output[output].append(_tree(tree, scale))
    trees = list(chain.from_iterable(zip(*by_output, strict=True)))
    columns = plain_columns(int(shape["num_feature"]))
    for at, kind in enumerate(learner.get("feature_types", ())):
        if kind == "c":
            columns[at] = _categorical(at, document, model, trees, sample)
    names = learner.get("feature_names") or None
    return Source(
        "XGBoost", "boosting", trees, columns, names, classes, start, zero_is_missing_if_sparse=True
    )


def _link(objective: str, shape: Json) -> tuple[list[int] | None, list[float]]:
    """The classes, and the raw scores before the first tree."""
    base = np.array(shape["base_score"].strip("[]").split(","), np.float32).astype(float)
    if objective in _LOGISTIC:
        return [0, 1], [math.log(base[0] / (1 - base[0]))]
    if objective in _SOFTMAX:
        count = int(shape["num_class"])
        return list(range(count)), np.broadcast_to(base, count).tolist()
    if objective in _REGRESSIONS:
        return None, base.tolist()
    remedy = f"These can: {', '.join((*_LOGISTIC, *_SOFTMAX, *_REGRESSIONS))}."
    raise unsupported(f"XGBoost's objective {objective!r}", remedy)


def _categorical(
    at: int, document: Json, model: Json, trees: Iterable[SourceTree], sample: Sample | None
) -> Column:
    """XGBoost refuses a label that it never saw, but takes any whole number as a code."""
    known = sample.categories.get(at) if sample else None
    if encodings := model.get("cats", {}).get("enc"):
        labels = _labels(encodings[at], known)
    elif document["version"] >= _STORES_CATEGORIES or (sample and known is None):
        subsets = ((t.column[node], codes) for t in trees for node, (codes, _) in t.subsets.items())
        asked = sorted(set[Any]().union(*(codes for column, codes in subsets if column == at)))
        return Column(at).then(Coding({code: float(code) for code in asked}, _UNLISTED_CODE))
    else:
        labels = known
    if labels is None:
        names = document["learner"]["feature_names"]
        raise unsupported(
            f"An XGBoost model that has lost the labels of {names[at] if names else at!r}",
            "Give import_model some rows of the training frame as X, with the same categories.",
        )
    return Column(at).then(Coding.by_position(labels, other=None))


def _labels(encoding: Json, known: list[Any] | None) -> list[Any] | None:
    """Text is stored end to end. XGBoost 3.2 cuts it in the wrong places unless it is ASCII."""
    if "offsets" not in encoding:
        return list(encoding["values"])
    text = bytes(value % 256 for value in encoding["values"])
    if text.isascii():
        return [text[start:end].decode() for start, end in pairwise(encoding["offsets"])]
    is_same = len(known or ()) == len(encoding["offsets"]) - 1
    return known if is_same and "".join(known or ()).encode().startswith(text) else None


def _tree(tree: Json, scale: float) -> SourceTree:
    """A leaf's value is in its place among the split conditions. A listed category goes right."""
    conditions = np.array(tree["split_conditions"], np.float32).astype(np.float64)
    parts = (tree.get(f"categories_{name}", ()) for name in ("nodes", "segments", "sizes"))
    return SourceTree(
        np.column_stack([tree["left_children"], tree["right_children"]]),
        np.array(tree["split_indices"]),
        float32_threshold(conditions, inclusive=False),
        1 - np.array(tree["default_left"], int),
        np.array(tree["sum_hessian"], float),
        conditions[:, None] * scale,
        {
            node: (set(tree["categories"][first : first + size]), 1)
            for node, first, size in zip(*parts, strict=True)
        },
    )
