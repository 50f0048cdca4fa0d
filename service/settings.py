"""Everything that can be configured. Each setting is read from `WHYTREE_<NAME>`."""

import re
from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlalchemy import URL, make_url

from whytree.service.limits import Limits

_SUPPORTED_URL = re.compile(r"postgres(ql)?(\+\w+)?://|sqlite:///(?!:memory:).")


class Settings(BaseSettings):
    """The settings of one process. A limit is set as `WHYTREE_LIMITS__<NAME>`."""

    model_config = SettingsConfigDict(
        env_prefix="WHYTREE_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        hide_input_in_errors=True,
        frozen=True,
    )

    data_dir: Path = Path(".whytree")
    database_url: SecretStr | None = None
    admin_key: SecretStr | None = None
    limits: Limits = Field(default_factory=Limits)

    database_connections: int = Field(default=8, ge=2)
    database_timeout_seconds: int = Field(default=10, ge=2)
    cached_versions: int = Field(default=256, ge=1)
    drain_seconds: int = Field(default=20, ge=1)

    log_format: Literal["auto", "json", "text"] = "auto"
    log_requests: Literal["failed", "all", "none"] = "failed"

    worker_niceness: int = Field(default=10, ge=0, le=19)
    worker_timeout_seconds: float = Field(default=15, gt=0)

    @field_validator("database_url")
    @classmethod
    def _is_supported(cls, given: SecretStr | None) -> SecretStr | None:
        if given is not None and not _SUPPORTED_URL.match(given.get_secret_value()):
            raise ValueError("give postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE")
        return given

    @property
    def url(self) -> URL:
        """The database: `database_url` if it is set, else a SQLite file in the data folder."""
        if self.database_url is None:
            return URL.create("sqlite", database=str(self.data_dir.resolve() / "whytree.db"))
        url = make_url(self.database_url.get_secret_value())
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        return url
