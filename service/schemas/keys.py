"""Wire types for keys."""

from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field

from whytree.service.schemas.common import Label, ModelName, RequestBody, example

Scope = Literal["predict", "read", "train", "promote", "review", "audit", "metrics", "admin"]


class NewKey(RequestBody):
    model_config = example({"name": "loan-desk", "scopes": ["predict"], "models": ["credit"]})

    name: Label = Field(description="The actor on the log. A key's replacement can share it.")
    scopes: list[Scope] = Field(min_length=1, max_length=20)
    models: list[ModelName] | None = Field(
        None, min_length=1, max_length=1000, description="Leave it out to cover every model."
    )
    expires_at: AwareDatetime | None = Field(None, description="Leave it out for no expiry.")


class Key(BaseModel):
    id: str
    name: str
    scopes: list[Scope]
    models: list[str] | None
    created_at: datetime
    created_by: str
    expires_at: datetime | None
    revoked_at: datetime | None


class IssuedKey(Key):
    key: str = Field(description="Shown this once. Only its hash is kept.")
