"""A model to and from versioned JSON. Nothing that fails a check here reaches a kernel."""

import hashlib
import io
import json
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, FailFast, TypeAdapter, ValidationError

from whytree.core.arrays import Array, Floats
from whytree.core.data.features import Label, abridged
from whytree.core.data.schema import Schema
from whytree.core.errors import DataError, ModelFileError
from whytree.core.model.chunked_json import Chunks, MalformedError, Members, Scanner, written
from whytree.core.model.ensemble import Ensemble
from whytree.core.model.integrity import check_model
from whytree.core.model.model import Candidate, Model, Tuning
from whytree.core.model.policy import Policy
from whytree.core.model.size import NO_LIMIT, TREE_BYTES, SizeLimit
from whytree.core.model.tree import Tree

FORMAT = 1
_PRESENT = "present"  # JSON has no infinity, so this stands for the threshold of "is it present?"
_NOT_HASHED = ("hash", "candidates")


def _list_of(item: Any) -> TypeAdapter[list[Any]]:
    return TypeAdapter(Annotated[list[item], FailFast()], config=ConfigDict(strict=True))


_WHOLE, _REAL = _list_of(int), _list_of(float)
_ROWS = _list_of(Annotated[list[float], FailFast()])
_ARRAYS = {
    "child_count": _WHOLE,
    "feature": _WHOLE,
    "threshold": _list_of(float | Literal["present"] | None),
    "missing_branch": _WHOLE,
    "route_count": _WHOLE,
    "route_category": _WHOLE,
    "route_branch": _WHOLE,
    "gain": _REAL,
    "impurity": _REAL,
    "samples": _REAL,
    "weight": _REAL,
    "counts": _ROWS,
    "value": _ROWS,
}
"""A stored tree holds these, and `blends`."""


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
    grown: Any
    cuts: Annotated[tuple[int, ...], FailFast()]
    shrinkage: float
    tuning: Annotated[tuple[Tuning, ...], FailFast()]
    candidates: dict[int, tuple[Candidate, ...]]


class _StoredEnsemble(_Stored):
    kind: Literal["forest", "boosting"]
    trees: list[Any]
    start: Annotated[tuple[float, ...], FailFast()]
    quality: dict[str, float]


def dumps(model: Model) -> bytes:
    return dumps_with_hash(model)[0]


def dumps_with_hash(model: Model) -> tuple[bytes, str]:
    document = Members(_document(model))
    document["hash"] = _hash(document)
    if not model.ensemble:
        found = model.candidates.items()
        document["candidates"] = {
            str(node): [list(item) for item in items] for node, items in found
        }
    file = io.BytesIO()
    file.writelines(written(document, orjson.dumps))
    return file.getvalue(), document["hash"]


def loads(data: bytes | str, limit: SizeLimit = NO_LIMIT, *, is_intact: bool = False) -> Model:
    """`is_intact` spares the hash, for a caller that has checked the bytes against a digest."""
    try:
        document = _scan(data.encode() if isinstance(data, str) else data, limit)
        _check_format(document.get("format"))
        form = _StoredSingle if document.get("kind") == "tree" else _StoredEnsemble
        model = _model(form.model_validate(document), _TreeReader(limit))
        check_model(model)
        if not is_intact and document["hash"] != _hash(document):
            raise _damaged("its contents do not match its hash, so it was edited after saving")
    except (ModelFileError, DataError):
        raise
    except MalformedError as error:
        raise _damaged(f"it is not whole JSON ({error})") from None
    except ValidationError as error:
        raise _damaged(_first_fault(error)) from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise _damaged(str(error)) from None
    return model


def model_hash(model: Model) -> str:
    """SHA-256 of all that decides the model's answers, and of how it was trained."""
    return _hash(_document(model))


def _hash(document: dict[str, Any]) -> str:
    # The standard library's JSON, because its spelling of numbers does not change with releases.
    encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode
    hashed = Members({key: value for key, value in document.items() if key not in _NOT_HASHED})
    digest = hashlib.sha256()
    for part in written(hashed, lambda value: encode(value).encode(), sort_keys=True):
        digest.update(part)
    return digest.hexdigest()


def _check_format(number: Any) -> None:
    if type(number) is not int:
        raise _damaged("it has no format number, so it is not a whytree model")
    if number > FORMAT:
        message = (
            f"This model has format {number}, and this release of whytree reads up to "
            f"{FORMAT}. Upgrade whytree to open it."
        )
        raise ModelFileError(message, "newer_format")


def _scan(data: bytes, limit: SizeLimit) -> dict[str, Any]:
    """The document, with its trees' arrays found but not yet parsed."""
    scanner = Scanner(data)
    if not scanner.sees(b"{"):
        scanner.value()
        return {}
    document: dict[str, Any] = {}
    for key in scanner.keys():  # noqa: SIM118
        if key == "trees" and scanner.sees(b"["):
            trees = document[key] = []
            for _ in scanner.items():
                trees.append(_scan_tree(scanner))
                limit.check(len(trees) * TREE_BYTES)
        else:
            document[key] = _scan_tree(scanner) if key == "grown" else scanner.value()
        if key == "format":  # a newer format may lay out the rest in another way
            _check_format(document[key])
    scanner.expect(b"")
    return document


def _scan_tree(scanner: Scanner) -> Any:
    if not scanner.sees(b"{"):
        return scanner.value()
    return Members(
        (key, scanner.chunks() if key in _ARRAYS and scanner.sees(b"[") else scanner.value())
        for key in scanner.keys()  # noqa: SIM118
    )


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


def _tree_document(tree: Tree) -> Members:
    arrays = {
        name: Chunks.of(array, _threshold_list if name == "threshold" else _list)
        for name, array in tree.arrays().items()
    }
    return Members(arrays, blends=tree.blends)


def _list(array: Array) -> list[Any]:
    return list(array.tolist())


def _threshold_list(thresholds: Floats) -> list[Any]:
    items = thresholds.astype(object)
    items[np.isnan(thresholds)] = None
    items[np.isinf(thresholds)] = _PRESENT
    return list(items)


class _TreeReader:
    """Makes trees of scanned ones, and stops as soon as together they pass the limit."""

    def __init__(self, limit: SizeLimit) -> None:
        self._limit, self._size = limit, 0

    def read(self, stored: Any) -> Tree:
        if not isinstance(stored, Members) or type(stored.get("blends")) is not bool:
            raise ValueError("a tree must be an object, in which blends is true or false")
        if unknown := stored.keys() - {*_ARRAYS, "blends"}:
            raise ValueError(f"a tree has the unknown field {min(unknown)}")
        self._size += TREE_BYTES
        arrays = {name: self._array(name, stored.get(name)) for name in _ARRAYS}
        return Tree(**arrays, blends=stored["blends"])

    def _array(self, name: str, chunks: Any) -> Array:
        if not isinstance(chunks, Chunks):
            raise ValueError(f"a tree lacks the array {name}")
        parts: list[Array] = []
        for items in chunks:
            try:
                items = _ARRAYS[name].validate_python(items)
            except ValidationError as error:
                raise ValueError(f"an item of {name}: {error.errors()[0]['msg']}") from None
            if name == "threshold":
                items = [np.inf if item == _PRESENT else item for item in items]  # None is NaN
            parts.append(np.array(items, np.int32 if _ARRAYS[name] is _WHOLE else np.float64))
            self._size += parts[-1].nbytes
            self._limit.check(self._size)
        return np.concatenate(parts) if parts else np.empty(0)


def _model(stored: _StoredSingle | _StoredEnsemble, reader: _TreeReader) -> Model:
    model_of = partial(
        Model,
        stored.inputs,
        stored.target,
        stored.classes,
        params=stored.params,
        policy=stored.policy,
    )
    if isinstance(stored, _StoredEnsemble):
        trees = tuple(map(reader.read, stored.trees))
        return model_of(Ensemble(stored.kind, trees, stored.start, stored.quality))
    pruning = {
        name: getattr(stored, name) for name in ("cuts", "shrinkage", "tuning", "candidates")
    }
    return model_of(reader.read(stored.grown), **pruning)


def _first_fault(error: ValidationError) -> str:
    first = error.errors(include_url=False, include_input=False)[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"


def _damaged(cause: str) -> ModelFileError:
    message = f"This model file is damaged: {abridged(cause.rstrip('.'))}."
    return ModelFileError(message, "damaged_model")
