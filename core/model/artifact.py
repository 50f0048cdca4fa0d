"""A model to and from versioned JSON. Nothing that fails a check here reaches a kernel."""

import hashlib
import io
import json
from contextlib import suppress
from typing import Any

import orjson
from pydantic import ValidationError

from whytree.core.data.features import abridged
from whytree.core.errors import DataError, ModelFileError
from whytree.core.model.chunked_json import MalformedError, Members, Scanner, written
from whytree.core.model.model import Model
from whytree.core.model.size import NO_LIMIT, TREE_BYTES, SizeLimit
from whytree.core.model.stored import FORMATS
from whytree.core.model.stored.trees import TREE_ARRAYS

_NOT_HASHED = ("hash", "candidates")


def dumps(model: Model) -> bytes:
    return dumps_with_hash(model)[0]


def dumps_with_hash(model: Model) -> tuple[bytes, str]:
    document = _document(model)
    document["hash"] = document_hash(document)
    if "candidates" in document:  # the file ends with them
        document["candidates"] = document.pop("candidates")
    file = io.BytesIO()
    file.writelines(written(document, orjson.dumps))
    return file.getvalue(), document["hash"]


def loads(data: bytes | str, limit: SizeLimit = NO_LIMIT, *, is_intact: bool = False) -> Model:
    """`is_intact` skips the hash check, for bytes that were checked against a digest."""
    try:
        document = _scan(data.encode() if isinstance(data, str) else data, limit)
        _check_format(document.get("format"))
        stored = FORMATS[document["format"]].get(str(document.get("kind")))
        if stored is None:
            raise _damaged(f"its kind must be one of {', '.join(FORMATS[document['format']])}")
        model = stored.model_validate(document).restore(limit)
        if not is_intact and document["hash"] != document_hash(document):
            raise _damaged("its contents do not match its hash, so it was edited after saving")
    except (ModelFileError, DataError):
        raise
    except MalformedError as error:
        raise _damaged(f"it is not whole JSON ({error})") from None
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        raise _damaged(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise _damaged(str(error)) from None
    return model


def model_hash(model: Model) -> str:
    """SHA-256 of all that decides the model's answers, and of how it was trained."""
    return document_hash(_document(model))


def document_hash(document: dict[str, Any]) -> str:
    # The standard library's JSON, because its spelling of numbers does not change with releases.
    encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode
    hashed = Members({key: value for key, value in document.items() if key not in _NOT_HASHED})
    digest = hashlib.sha256()
    for part in written(hashed, lambda value: encode(value).encode(), sort_keys=True):
        digest.update(part)
    return digest.hexdigest()


def _check_format(number: Any) -> None:
    if type(number) is not int or number < 1:
        raise _damaged("it has no format number, so it is not a whytree model")
    if number not in FORMATS:
        message = (
            f"This model has format {number}, and this release of whytree reads up to "
            f"{max(FORMATS)}. Upgrade whytree to open it."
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
        (key, scanner.chunks() if key in TREE_ARRAYS and scanner.sees(b"[") else scanner.value())
        for key in scanner.keys()  # noqa: SIM118
    )


def _document(model: Model) -> Members:
    """In the first format that holds all of the model."""
    for number, types in FORMATS.items():
        if stored := types.get(model.learned.kind):
            with suppress(ValidationError):
                return Members(format=number, **stored.document(model))
    raise TypeError("No format of the model file holds all of this model.")


def _damaged(cause: str) -> ModelFileError:
    message = f"This model file is damaged: {abridged(cause.rstrip('.'))}."
    return ModelFileError(message, "damaged_model")
