"""Reads LightGBM's text format, which `save_model` writes."""

import json
import math
import re
from typing import Any

import numpy as np

from whytree.core.arrays import Array
from whytree.core.importing.sample import Sample
from whytree.core.importing.source import (
    Coding,
    Column,
    Source,
    SourceTree,
    codes_in,
    plain_columns,
    unsupported,
)

Fields = dict[str, str]

_REGRESSIONS = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")
_CATEGORICAL, _MISSING_GOES_LEFT, _ZERO_IS_MISSING, _SAW_MISSING = 1, 2, 4, 8  # of decision_type
_ZERO = float(np.float32(1e-35))  # it reads any number up to this size as 0
_INFINITY = 1e300


def read(text: str, sample: Sample | None) -> Source:
    body, _, footer = text.replace("\r\n", "\n").partition("\nend of trees\n")
    header, *blocks = map(_fields, body.split("\nTree="))
    if not footer or len(blocks) != len(header["tree_sizes"].split()):
        raise ValueError("some trees are lacking")
    classes, scale = _link(header)
    outputs = int(header["num_tree_per_iteration"])
    if "average_output" in header:
        scale /= len(blocks) // outputs
    names = header["feature_names"].split(" ")
    is_nameless = names == [f"Column_{at}" for at in range(len(names))]
    # With use_missing off, training may have had gaps, and it read them as 0.
    filled = set() if "[use_missing: 0]" in footer else set(range(len(names)))
    for block in blocks:
        saw_missing = _array(block, "decision_type", int) & _SAW_MISSING > 0
        filled -= set(_array(block, "split_feature", int)[saw_missing].tolist())
    return Source(
        "LightGBM",
        "boosting",
        [_tree(block, scale) for block in blocks],
        _columns(names, header["feature_infos"].split(" "), footer, sample),
        None if is_nameless else names,
        classes,
        [0.0] * outputs,
        never_missing=filled,
    )


def _fields(block: str) -> Fields:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _array(block: Fields, name: str, kind: type = float) -> Array:
    return np.array(block.get(name, "").split(), np.float64).astype(kind)


def _link(header: Fields) -> tuple[list[int] | None, float]:
    """The classes, and what turns a raw score into log odds or a value."""
    name, *options = header.get("objective", "custom").split()
    if name == "binary":
        return [0, 1], float(options[0].removeprefix("sigmoid:"))
    if name in ("multiclass", "cross_entropy"):
        return list(range(max(int(header["num_class"]), 2))), 1.0
    if name in _REGRESSIONS and not options:
        return None, 1.0
    remedy = f"These can: binary, cross_entropy, multiclass, {', '.join(_REGRESSIONS)}."
    raise unsupported(f"LightGBM's objective {' '.join([name, *options])!r}", remedy)


def _columns(
    names: list[str], infos: list[str], footer: str, sample: Sample | None
) -> list[Column]:
    """A feature's info lists its codes if it is categorical, and else its range or `none`."""
    codes = {
        at: [code for code in map(int, info.split(":")) if code >= 0]
        for at, info in enumerate(infos)
        if info != "none" and not info.startswith("[")
    }
    labels = _pandas_labels(codes, infos, footer, sample)
    columns = plain_columns(len(names))
    for at in labels.keys() | codes.keys():
        own = {code: float(code) for code in sorted(codes.get(at, ()))}
        coding = Coding.by_position(labels[at]) if at in labels else Coding(own, math.nan)
        columns[at] = columns[at].then(coding)
    return columns


def _pandas_labels(
    codes: dict[int, list[int]], infos: list[str], footer: str, sample: Sample | None
) -> dict[int, list[Any]]:
    """The file lists the labels of each category column, but not which columns those were."""
    if not (stored := re.search(r"^pandas_categorical:(.*)", footer, re.MULTILINE)):
        return {}
    if not (labels := json.loads(stored[1])):
        return {}
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]", footer, re.MULTILINE)
    places = sorted({*map(int, declared[1].split(","))} if declared else codes)
    if told := list(sample.categories if sample else ()):
        places = told
    if len(places) == len(labels):
        found = dict(zip(places, labels, strict=True))
        tops = [(max(codes.get(at, ()), default=-1), own) for at, own in found.items()]
        fits = all(top < len(own) for top, own in tops)
        if fits and (told or not any(_has_a_rival(top, own, infos) for top, own in tops)):
            return found
    raise unsupported(
        "A LightGBM model that does not say which of its columns were pandas categories",
        "Give import_model some rows of the training frame as X, with the same types.",
    )


def _has_a_rival(top_code: int, labels: list[Any], infos: list[str]) -> bool:
    """Whether the labels fit a column of numbers as well: a category can be split on as its code.

    Text on the wrong column needs no such care, since the import then refuses every row.
    """
    ranges = filter(None, (re.fullmatch(r"\[\d+:(\d+)\]", info) for info in infos))
    is_text = any(isinstance(label, str) for label in labels)
    return not is_text and any(top_code <= int(own[1]) < len(labels) for own in ranges)


def _tree(block: Fields, scale: float) -> SourceTree:
    """The splits come first. The file numbers leaves apart, from -1 down."""
    if block.get("is_linear") == "1":
        raise unsupported("LightGBM's linear_tree", "A leaf must hold one number.")
    kinds, threshold = _array(block, "decision_type", int), _array(block, "threshold")
    if (kinds & _ZERO_IS_MISSING).any():
        raise unsupported("LightGBM's zero_as_missing", "Fit it with NaN for missing values.")
    splits, values = len(kinds), _array(block, "leaf_value")
    children = np.column_stack([_array(block, f"{s}_child", int) for s in ("left", "right")])
    missing_goes_left = np.where(kinds & _SAW_MISSING, kinds & _MISSING_GOES_LEFT, threshold >= 0)
    missing_goes_left[kinds & _CATEGORICAL > 0] = False
    ends, words = _array(block, "cat_boundaries", int), _array(block, "cat_threshold", int)
    subsets = {
        node: (codes_in(words[ends[int(threshold[node])] : ends[int(threshold[node]) + 1]]), 0)
        for node in np.flatnonzero(kinds & _CATEGORICAL).tolist()
    }
    threshold[threshold == -_ZERO] = math.nextafter(-_ZERO, -math.inf)
    threshold[threshold >= _INFINITY] = math.inf

    def with_leaves(array: Array) -> Array:
        return np.concatenate([array, np.full((len(values), *array.shape[1:]), -1)])

    return SourceTree(
        with_leaves(np.where(children < 0, splits + ~children, children)),
        with_leaves(_array(block, "split_feature", int)),
        with_leaves(threshold),
        with_leaves(missing_goes_left == 0),
        np.pad(_array(block, "leaf_count") if splits else np.ones(1), (splits, 0)),
        np.pad(values * scale, (splits, 0))[:, None],
        subsets,
    )
