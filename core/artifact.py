"""A model to and from versioned JSON. Nothing that fails a check here reaches a kernel."""

import hashlib
import json
from dataclasses import asdict
from functools import partial
from typing import Any, Literal

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, ValidationError

from whytree.core.ensemble import Ensemble
from whytree.core.errors import ModelFileError, PolicyError
from whytree.core.features import Label
from whytree.core.integrity import check_model
from whytree.core.model import Candidate, Model, Tuning
from whytree.core.policy import Policy
from whytree.core.schema import Schema
from whytree.core.tree import Tree

FORMAT = 1
_PRESENT = "present"  # JSON has no infinity, so this stands for the threshold of "is it present?"
_NOT_HASHED = ("hash", "candidates")


class _StoredTree(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    child_count: list[int]
    feature: list[int]
    threshold: list[float | Literal["present"] | None]
    missing_branch: list[int]
    route_count: list[int]
    route_category: list[int]
    route_branch: list[int]
    gain: list[float]
    impurity: list[float]
    samples: list[float]
    weight: list[float]
    counts: list[list[float]]
    value: list[list[float]]
    blends: bool


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: int
    hash: str
    inputs: Schema
    target: str
    classes: tuple[Label, ...] | None
    params: dict[str, Any]
    policy: Policy | None


class _StoredSingle(_Stored):
    kind: Literal["tree"]
    grown: _StoredTree
    cuts: tuple[int, ...]
    shrinkage: float
    tuning: tuple[Tuning, ...]
    candidates: dict[int, tuple[Candidate, ...]]


class _StoredEnsemble(_Stored):
    kind: Literal["forest", "boosting"]
    trees: list[_StoredTree]
    start: tuple[float, ...]
    quality: dict[str, float]


def dumps(model: Model) -> bytes:
    document = _document(model)
    document["hash"] = _hash(document)
    if not model.ensemble:
        found = model.candidates.items()
        document["candidates"] = {
            str(node): [list(item) for item in items] for node, items in found
        }
    return orjson.dumps(document)


def loads(data: bytes | str) -> Model:
    try:
        document = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise _damaged(f"it is not whole JSON ({error})") from None
    if not isinstance(document, dict) or type(document.get("format")) is not int:
        raise _damaged("it has no format number, so it is not a whytree model")
    if document["format"] > FORMAT:
        message = (
            f"This model has format {document['format']}, and this release of whytree reads up to "
            f"{FORMAT}. Upgrade whytree to open it."
        )
        raise ModelFileError(message, "newer_format")
    try:
        form = _StoredSingle if document.get("kind") == "tree" else _StoredEnsemble
        model = _model(form.model_validate(document))
        check_model(model)
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except (PolicyError, ValueError, OverflowError) as error:
        raise _damaged(str(error)) from None
    if document["hash"] != _hash(document):
        raise _damaged("its contents do not match its hash, so it was edited after saving")
    return model


def model_hash(model: Model) -> str:
    """SHA-256 of all that decides the model's answers, and of how it was trained."""
    return _hash(_document(model))


def _hash(document: dict[str, Any]) -> str:
    # The standard library's JSON, because its spelling of numbers does not change with releases.
    hashed = {key: value for key, value in document.items() if key not in _NOT_HASHED}
    text = json.dumps(hashed, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def _document(model: Model) -> dict[str, Any]:
    document = {
        "format": FORMAT,
        "kind": model.ensemble.kind if model.ensemble else "tree",
        "inputs": asdict(model.schema),
        "target": model.target,
        "classes": model.classes,
        "params": dict(model.params),
        "policy": model.policy and model.policy.model_dump(mode="json", exclude_none=True),
    }
    if ensemble := model.ensemble:
        trees = [_tree_document(tree) for tree in ensemble.trees]
        return document | {
            "trees": trees,
            "start": ensemble.start,
            "quality": dict(ensemble.quality),
        }
    return document | {
        "grown": _tree_document(model.grown),
        "cuts": model.cuts,
        "shrinkage": float(model.shrinkage),
        "tuning": [list(entry) for entry in model.tuning],
    }


def _tree_document(tree: Tree) -> dict[str, Any]:
    threshold = tree.threshold.astype(object)
    threshold[np.isnan(tree.threshold)] = None
    threshold[np.isinf(tree.threshold)] = _PRESENT
    arrays = {**tree.arrays(), "threshold": threshold}
    return {name: array.tolist() for name, array in arrays.items()} | {"blends": tree.blends}


def _model(stored: _StoredSingle | _StoredEnsemble) -> Model:
    model_of = partial(
        Model,
        stored.inputs,
        stored.target,
        stored.classes,
        params=stored.params,
        policy=stored.policy,
    )
    if isinstance(stored, _StoredEnsemble):
        trees = tuple(map(_tree, stored.trees))
        return model_of(Ensemble(stored.kind, trees, stored.start, stored.quality))
    pruning = {
        name: getattr(stored, name) for name in ("cuts", "shrinkage", "tuning", "candidates")
    }
    return model_of(_tree(stored.grown), **pruning)


def _tree(stored: _StoredTree) -> Tree:
    special: dict[object, float] = {None: np.nan, _PRESENT: np.inf}
    threshold = [special.get(item, item) for item in stored.threshold]
    return Tree(**{**dict(stored), "threshold": threshold})


def _damaged(cause: str) -> ModelFileError:
    return ModelFileError(f"This model file is damaged: {cause.rstrip('.')}.", "damaged_model")
