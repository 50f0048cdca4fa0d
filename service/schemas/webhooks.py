"""Wire types for webhooks."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from whytree.service.schemas.common import Label, RequestBody, example

DeliveryStatus = Literal["waiting", "failed"]


class NewWebhook(RequestBody):
    model_config = example({"url": "http://127.0.0.1:9/whytree", "events": ["job.*"]})

    url: str = Field(max_length=2000, description="Where to POST each event.")
    events: list[Label] = Field(
        min_length=1,
        max_length=100,
        description="Types such as `model.suspended`, families such as `job.*`, or `*`.",
    )


class Webhook(BaseModel):
    id: str
    url: str
    events: list[str]
    created_at: datetime
    created_by: str
    delivered: int = Field(description="How many deliveries its receiver has accepted.")
    last_delivered_at: datetime | None
    waiting: int = Field(description="Deliveries that have not been tried yet.")
    failed: int = Field(description="Deliveries whose last attempt failed.")


class IssuedWebhook(Webhook):
    secret: str = Field(description="Shown this once. The receiver checks signatures with it.")


class Delivery(BaseModel):
    """An event that the receiver has not accepted yet."""

    id: str = Field(description="Its `webhook-id` header.")
    type: str = Field(examples=["job.succeeded"])
    seq: int = Field(description="The record of the log that it tells of.")
    status: DeliveryStatus
    attempts: int
    error: str | None = Field(description="Why the last attempt failed.")
    next_attempt_at: datetime | None = Field(description="Null once it has been given up.")
