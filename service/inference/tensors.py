"""A tensor's elements as the values of JSON rows, whether they came as JSON or as bytes."""

import math
from typing import Any

import numpy as np
import orjson

from whytree.core.data.features import quoted
from whytree.core.data.floats import widen
from whytree.service.schemas.inference import Tensor
from whytree.service.schemas.problem import Problem

LENGTH_BYTES = 4  # before each element of a binary BYTES tensor
_NUMPY_TYPES = {"BOOL": "?"} | {
    f"{name}{bits}": f"<{letter}{bits // 8}"
    for name, letter in {"UINT": "u", "INT": "i", "FP": "f"}.items()
    for bits in (8, 16, 32, 64)
}
_NARROW_FLOATS: dict[str, Any] = {"FP16": np.float16, "FP32": np.float32}


def bad_tensor(tensor: Tensor, fault: str) -> Problem:
    return Problem(422, "invalid_tensor", f"Input {quoted(tensor.name)} {fault}.")


def binary_size(tensor: Tensor) -> int | None:
    return tensor.parameters.binary_data_size if tensor.parameters else None


def plain_elements(tensors: list[Tensor]) -> dict[str, list[Any]] | None:
    """The quick way, for the usual request: each tensor's JSON data is its elements already."""
    found = {}
    for tensor in tensors:
        data = tensor.data
        if not data or type(data[0]) is list or len(data) != math.prod(tensor.shape):
            return None
        if tensor.parameters or tensor.datatype in _NARROW_FLOATS:
            return None
        found[tensor.name] = data
    return found


def elements(tensor: Tensor, raw: bytes) -> list[Any]:
    """In row-major order. `raw` is the tensor's share of what followed the JSON."""
    count = math.prod(tensor.shape)
    if binary_size(tensor) is None:
        values = _flattened(tensor)
    elif tensor.data:
        raise bad_tensor(tensor, "has both data and a binary_data_size. Send one of them")
    elif tensor.datatype == "BYTES":
        values = _texts(tensor, raw, count)
    else:
        values = _numbers(tensor, raw, count)
    if len(values) != count:
        raise bad_tensor(tensor, f"has {len(values):,} elements, but the shape {tensor.shape}")
    if kind := _NARROW_FLOATS.get(tensor.datatype):
        with np.errstate(over="ignore"):
            values = [_by_its_digits(value, kind) for value in values]
    return _decoded(tensor, values)


def _by_its_digits(value: Any, kind: Any) -> Any:
    """An element that is exactly a narrow float is read as one. JSON may hold more digits."""
    if type(value) is not float:
        return value
    narrow = kind(value)
    return widen(narrow) if float(narrow) == value else value


def _flattened(tensor: Tensor) -> list[Any]:
    data, width = tensor.data or [], tensor.shape[-1]
    if len(tensor.shape) == 1 or not (data and isinstance(data[0], list)):
        return data
    if any(not isinstance(row, list) or len(row) != width for row in data):
        raise bad_tensor(tensor, f"has rows that do not fit the shape {tensor.shape}")
    return [value for row in data for value in row]


def _numbers(tensor: Tensor, raw: bytes, count: int) -> list[Any]:
    kind = np.dtype(_NUMPY_TYPES[tensor.datatype])
    if len(raw) != (size := count * kind.itemsize):
        raise bad_tensor(tensor, f"has {len(raw):,} bytes, but its shape and type need {size:,}")
    array = np.frombuffer(raw, kind)
    values: list[Any] = array.tolist()
    if kind.kind != "f" or np.isfinite(array).all():
        return values
    if np.isinf(array).any():
        raise bad_tensor(tensor, "holds an infinity. Send a finite number, or NaN if it is unknown")
    return [None if math.isnan(value) else value for value in values]


def _texts(tensor: Tensor, raw: bytes, count: int) -> list[str]:
    texts: list[str] = []
    end = 0
    while end < len(raw) and len(texts) < count:
        start = end + LENGTH_BYTES
        end = start + int.from_bytes(raw[end:start], "little")
        try:
            texts.append(raw[start:end].decode())
        except UnicodeDecodeError:
            raise bad_tensor(tensor, f"is not UTF-8 at element {len(texts)}") from None
    if end != len(raw):
        raise bad_tensor(tensor, f"has lengths that do not add up to its {len(raw):,} bytes")
    return texts


def _decoded(tensor: Tensor, values: list[Any]) -> list[Any]:
    """Undoes what MLServer's codecs do to a column."""
    content_type = tensor.parameters.content_type if tensor.parameters else None
    if content_type == "base64":
        raise bad_tensor(tensor, "is in base64. Send it as text")
    if content_type != "pd_json":
        return values
    try:
        values = [orjson.loads(value) for value in values]
    except orjson.JSONDecodeError:
        raise bad_tensor(tensor, "is marked pd_json, but an element is not JSON") from None
    if not {dict, list}.isdisjoint(map(type, values)):
        raise bad_tensor(tensor, "holds a nested value. Send numbers, text or null")
    return values
