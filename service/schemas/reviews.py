"""Wire types for the review queue."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from whytree.service.schemas.audit import RecordId
from whytree.service.schemas.common import (
    PAGE_SIZE,
    ModelName,
    Page,
    PageSize,
    RequestBody,
    example,
)
from whytree.service.schemas.decisions import RecordedDecision

CLAIM_SECONDS = 900
Order = Annotated[
    Literal["age", "risk"], Field(description="The longest wait first, or the highest risk.")
]
# A case's place in either order: its priority and its seq.
Cursor = Annotated[
    str, Field(pattern=r"^-?[0-9]{1,20}(\.[0-9]{1,25})?(e[-+][0-9]{1,3})?_[0-9]{1,15}$")
]


class ReviewQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: ModelName | None = Field(None, description="By default, all that the key covers.")
    order: Order = "age"
    cursor: Cursor | None = None
    limit: PageSize = PAGE_SIZE


class ClaimRequest(RequestBody):
    seconds: int = Field(CLAIM_SECONDS, ge=1, le=86_400, description="Until the claim expires.")


class NextCaseRequest(ClaimRequest):
    model_config = example({"model": "credit", "order": "risk"})

    model: ModelName | None = Field(None, description="By default, all that the key covers.")
    order: Order = "age"
    after: RecordId | None = Field(None, description="A waiting case to release and pass over.")


class Claim(BaseModel):
    actor: str
    expires_at: datetime


class ReviewCase(RecordedDecision):
    waiting_since: datetime = Field(description="When it was sent to review.")
    risk: float = Field(description="The adverse class's probability, if the policy names one.")
    claim: Claim | None


class ReviewQueue(Page[ReviewCase]):
    count: int = Field(description="Of all the cases that wait, claimed ones included.")
