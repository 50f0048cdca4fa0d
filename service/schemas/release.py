"""Wire types for rollouts and approvals, and for naming the last change that a caller saw."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StrictBool

from whytree.service.schemas.audit import LARGEST_SEQ
from whytree.service.schemas.common import Label, RequestBody, VersionNumber, VersionRef, example
from whytree.service.schemas.problem import Problem

StrictNumber = Annotated[VersionNumber, Field(strict=True)]  # or `true` would be version 1
RolloutEnd = Literal["request", "promotion", "rollback", "suspension"]
LastChange = Annotated[
    Annotated[int, Field(ge=0, le=LARGEST_SEQ)] | None,
    Field(description="The `last_change` that you saw. It is a 409 if there has been another."),
]


class ChangeSince(BaseModel):
    """Something that was done after the caller looked."""

    seq: int
    at: datetime
    kind: str
    actor: str
    text: str
    reason: str | None

    def __str__(self) -> str:
        why = f' ("{self.reason}")' if self.reason else ""
        return f"{self.actor} {self.text} at {self.at:%Y-%m-%d %H:%M:%S} UTC{why}"


def stale_view(
    subject: str, latest: int, changes: Sequence[ChangeSince], **members: Any
) -> Problem:
    """The refusal of an act that was chosen before `changes`."""
    if changes:
        news = f"{subject} has changed since you looked: {'; '.join(map(str, changes[-3:]))}."
    else:
        news = f"{subject} is not as the request says. Its last_change is {latest}."
    listed = [change.model_dump(mode="json") for change in changes]
    detail = f"{news} Nothing was done. Look again, and repeat it if it is still right."
    return Problem(409, "stale_view", detail, last_change=latest, changes=listed, **members)


class Explanation(RequestBody):
    model_config = example({"reason": "Agreed by the model committee"})

    reason: Label | None = Field(None, description="Kept on the log for good.")
    last_change: LastChange = None


class RolloutRequest(Explanation):
    model_config = example({"version": 2, "share": 0.1})

    version: StrictNumber | VersionRef = Field(description="A number or an alias.")
    share: float = Field(gt=0, le=1, strict=True, description="Of live traffic: 0.1 is a tenth.")
    accept_new_inputs: bool = Field(
        False, description="Go ahead even if callers would have to send other inputs."
    )


class Rollout(BaseModel):
    model: str = Field(examples=["credit"])
    version: int
    share: float = Field(examples=[0.1])
    reason: str | None
    actor: str
    at: datetime
    seq: int = Field(description="Where the audit log has this share.")
    started: int = Field(description="Where it has this rollout's first share.")


class ApprovalRequirement(Explanation):
    model_config = example({"required": True})

    required: StrictBool = Field(description="Lifting it needs the scope `admin`.")


class ApprovalRequest(RequestBody):
    reason: Annotated[Label, Field(pattern=r"^[^\x00-\x1f]*[^\x00-\x20][^\x00-\x1f]*$")] = Field(
        description="What you checked. Kept on the log for good.", examples=["Validated on Q4"]
    )


class Approval(BaseModel):
    model: str = Field(examples=["credit"])
    version: int
    hash: str = Field(description="The version's.")
    authors: list[str] = Field(description="Those who could not have approved it.")
    reason: str
    actor: str
    at: datetime
    seq: int = Field(description="Its place in the audit log.")
