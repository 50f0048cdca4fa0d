"""From the body of an inference request to rows. Sizes are checked before anything is built."""

import re
import zlib
from typing import Any, NamedTuple

from whytree.core.data.features import quoted
from whytree.service.decisions.request import check_batch_size
from whytree.service.http.bodies import Headers, parse_json, too_large
from whytree.service.inference.tensors import bad_tensor, binary_size, elements, plain_elements
from whytree.service.infra.limits import Limits
from whytree.service.infra.weight import LIGHT_BYTES, LIGHT_VALUES, require_light
from whytree.service.schemas.decisions import BatchRequest
from whytree.service.schemas.inference import InferenceRequest, Tensor
from whytree.service.schemas.problem import Problem

REFERENCES = "_reference"  # the input that gives each row its reference
CELL_BYTES = 5  # the least that a value takes in a JSON row, beside its name

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_TEXT_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN', re.DOTALL)


class Inputs(NamedTuple):
    id: str | None
    outputs: list[str]
    """The names that were asked for. None at all means every output."""
    rows: list[Any]
    """Objects, or for a matrix tuples, which the version that decides them will name."""
    references: list[str | None]
    metadata: dict[str, Any] | None


def read_inputs(body: bytes, headers: Headers, limits: Limits) -> Inputs:
    body = _decompressed(body, headers.get(b"content-encoding", b"identity").lower(), limits)
    require_light(len(body) <= LIGHT_BYTES)
    split = _json_length(headers.get(b"inference-header-content-length"), len(body))
    request = InferenceRequest.model_validate(parse_json(_nan_as_null(body[:split]), limits))
    matrix = _matrix(request.inputs)
    _check_shapes(request.inputs, matrix, limits)
    columns = _columns(request.inputs, body[split:])
    references = _references(request, columns.pop(REFERENCES, None))
    if matrix:
        cells, width = columns[matrix.name], matrix.shape[1]
        rows: list[Any] = [tuple(cells[at : at + width]) for at in range(0, len(cells), width)]
    else:
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    outputs = dict.fromkeys(output.name for output in request.outputs or ())
    metadata = request.parameters.metadata if request.parameters else None
    return Inputs(request.id, list(outputs), rows, references, metadata)


def _decompressed(body: bytes, encoding: bytes, limits: Limits) -> bytes:
    if encoding == b"identity":
        return body
    if encoding not in (b"gzip", b"deflate"):
        raise Problem(415, "unsupported_encoding", "Content-Encoding must be gzip or deflate.")
    stream = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        body = stream.decompress(body, limits.body_bytes + 1)
    except zlib.error:
        body = b""
    if len(body) > limits.body_bytes:
        raise too_large("body_bytes", limits)
    if not stream.eof or stream.unused_data:
        raise Problem(422, "invalid_encoding", f"The body is not one {encoding.decode()} stream.")
    return body


def _json_length(declared: bytes | None, size: int) -> int:
    if declared is None:
        return size
    if not (declared.isdigit() and len(declared) < 20 and int(declared) <= size):
        detail = f"Inference-Header-Content-Length must be a number from 0 to {size:,}."
        raise Problem(422, "invalid_request", detail)
    return int(declared)


def _nan_as_null(text: bytes) -> bytes:
    """Python's clients write a missing number as a bare NaN, which is not JSON."""
    return _TEXT_OR_NAN.sub(lambda found: found[1] or b"null", text) if b"NaN" in text else text


def _matrix(tensors: list[Tensor]) -> Tensor | None:
    """The one input that holds all the features, if they were sent so."""
    features = [tensor for tensor in tensors if tensor.name != REFERENCES]
    if not features:
        raise Problem(422, "invalid_request", "The request has no input but its references.")
    return features[0] if len(features) == 1 and _width(features[0]) > 1 else None


def _width(tensor: Tensor) -> int:
    return tensor.shape[1] if len(tensor.shape) == 2 else 1


def _check_shapes(tensors: list[Tensor], matrix: Tensor | None, limits: Limits) -> None:
    first, count = tensors[0], tensors[0].shape[0]
    column, names = ([count], [count, 1]), set()
    for tensor in tensors:
        if tensor.name in names:
            raise bad_tensor(tensor, "is given more than once")
        names.add(tensor.name)
        if tensor.shape in column:
            continue
        if _width(tensor) != 1 and tensor is not matrix:
            raise bad_tensor(tensor, f"has the shape {tensor.shape}. A column is [N] or [N, 1]")
        if tensor.shape[0] != count:
            others = f"{quoted(first.name)} has {count:,}"
            raise bad_tensor(tensor, f"has {tensor.shape[0]:,} rows, but {others}")
    if count == 0:
        raise bad_tensor(first, "has no rows. Send at least one")
    check_batch_size(count, limits)
    # Every record repeats the names, so a small request could ask for a great deal of log.
    cells = len(tensors) + (_width(matrix) - 1 if matrix else 0)
    row_bytes = sum(map(len, names)) + CELL_BYTES * cells
    if count * row_bytes > limits.body_bytes:
        raise too_large("body_bytes", limits)
    require_light(count * cells <= LIGHT_VALUES)


def _columns(tensors: list[Tensor], binary: bytes) -> dict[str, list[Any]]:
    if not binary and (plain := plain_elements(tensors)):
        return plain
    sizes = [binary_size(tensor) or 0 for tensor in tensors]
    if sum(sizes) != len(binary):
        detail = f"The inputs declare {sum(sizes):,} binary bytes, and {len(binary):,} were sent."
        raise Problem(422, "invalid_tensor", detail)
    columns, start = {}, 0
    for tensor, size in zip(tensors, sizes, strict=True):
        columns[tensor.name] = elements(tensor, binary[start : start + size])
        start += size
    return columns


def _references(request: InferenceRequest, column: list[Any] | None) -> list[str | None]:
    shared = request.parameters.reference if request.parameters else None
    if column is None:
        return [shared] * request.inputs[0].shape[0]
    given = [shared if value in (None, "") else value for value in column]
    return BatchRequest.model_validate({"rows": given, "references": given}).references or []
