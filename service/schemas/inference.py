"""The Open Inference Protocol's documents. As it requires, unknown keys are ignored."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from whytree.service.schemas.audit import Reference
from whytree.service.schemas.common import example
from whytree.service.schemas.decisions import EXAMPLE_ROW, Metadata

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64",
    "FP16", "FP32", "FP64", "BYTES",
]  # fmt: skip
Size = Annotated[int, Field(ge=0, strict=True)]

EXAMPLE_INPUTS = [
    {
        "name": name,
        "shape": [1],
        "datatype": "BYTES" if type(cell) is str else "FP64",
        "data": [cell],
    }
    for name, cell in EXAMPLE_ROW.items()
]


class TensorParameters(BaseModel):
    binary_data_size: Size | None = Field(None, description="Its bytes follow the JSON.")
    content_type: str | None = Field(None, description="As MLServer's codecs set it.")


class Tensor(BaseModel):
    name: str = Field(examples=["duration"])
    shape: list[Size] = Field(min_length=1, max_length=2, examples=[[1, 1]])
    datatype: Datatype = Field(examples=["FP64"])
    parameters: TensorParameters | None = None
    data: list[Any] | None = Field(None, examples=[[48]])


class RequestedOutput(BaseModel):
    name: str = Field(examples=["decision"])


class RequestParameters(BaseModel):
    reference: Reference | None = Field(None, description="For every row of the request.")
    metadata: Metadata | None = None


class InferenceRequest(BaseModel):
    id: str | None = Field(None, description="It is sent back, and not recorded.")
    parameters: RequestParameters | None = None
    inputs: list[Tensor] = Field(
        min_length=1,
        fail_fast=True,
        description="A column for each feature, or one matrix in the order of the metadata.",
    )
    outputs: list[RequestedOutput] | None = Field(
        None, fail_fast=True, description="All of them, by default."
    )

    model_config = example({"inputs": EXAMPLE_INPUTS})


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str = Field(description="The request's, or else its X-Request-ID.")
    parameters: dict[str, str]
    outputs: list[Tensor]


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int] = [-1, 1]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str] = Field(description="The one version that is described.")
    platform: str = "whytree"
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReadiness(BaseModel):
    name: str
    ready: bool = True


class ServerHealth(BaseModel):
    live: bool = True
    ready: bool


class ServerMetadata(BaseModel):
    name: str = "whytree"
    version: str
    extensions: list[str] = []


class InferenceError(BaseModel):
    error: str = Field(examples=["There is no model named 'credit'."])
    code: str = Field(description="As in a problem document.", examples=["model_not_found"])
