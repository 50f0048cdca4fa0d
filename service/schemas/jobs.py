"""Wire types for jobs of every kind."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from whytree.service.schemas.common import (
    PAGE_SIZE,
    Label,
    ModelName,
    PageSize,
    ProblemDocument,
    RequestBody,
)

JobKind = Literal["train", "edit", "measure", "compare", "challenge", "verify"]
JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED = ("queued", "running")


class Job(BaseModel):
    id: str = Field(examples=["01943c5e-7b1a-7c3e-9a41-5f0c2d8e6b17"])
    kind: JobKind
    model: str | None = Field(examples=["credit"])
    status: JobStatus
    stage: str | None = Field(description="What a running job is doing.", examples=["growing"])
    progress: float = Field(description="From 0 to 1.", examples=[0.4])
    version: int | None = Field(description="The version that the job made, if any.")
    result: dict[str, Any] | None = Field(description="Its shape depends on `kind`.")
    error: ProblemDocument | None
    request: dict[str, Any] = Field(description="What the job was asked to do.")
    attempts: int = Field(description="More than 1 if a worker died or lost the database.")
    actor: str
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class JobQuery(RequestBody):
    model: ModelName | None = None
    kind: JobKind | None = None
    status: JobStatus | None = None
    cursor: Label | None = None
    limit: PageSize = PAGE_SIZE
