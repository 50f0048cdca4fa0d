"""Everything that can be configured. Each setting is read from `WHYTREE_<NAME>`."""

import re
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlalchemy import URL, make_url

from whytree.service.infra.limits import Limits

_SUPPORTED_URL = re.compile(r"postgres(ql)?(\+\w+)?://|sqlite:///(?!:memory:).")
_POSTGRES_URL = re.compile(r"([^:]+://(?:[^:/]*(?::[^@]*)?@)?)([^/?]*)(.*)", re.DOTALL)
_HOST = re.compile(r"(?:\[([^]]*)\]|([^:]*))(?::([0-9]{0,5}))?")


def _postgres_url(text: str) -> URL:
    """libpq allows a list of hosts and a socket's folder, which SQLAlchemy needs as options."""
    parts = _POSTGRES_URL.fullmatch(text)
    assert parts
    start, address, rest = parts.groups()
    hosts, ports = [], []
    for each in address.split(","):
        if not (found := _HOST.fullmatch(each)):  # not quoted: it may be part of a password
            raise ValueError("give each host as HOST or HOST:PORT, and percent-encode a password")
        hosts.append(unquote(found[1] or found[2] or ""))
        ports.append(found[3] or "")
    if "," in address or "%" in address:
        options = {"host": ",".join(hosts)} | ({"port": ",".join(ports)} if any(ports) else {})
        url = make_url(start + rest).update_query_dict(options)
    else:
        url = make_url(text)
    return url.set(drivername="postgresql+psycopg")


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
    signing_key: SecretStr | None = None
    trusted_keys: str | None = None
    checkpoint_seconds: float = Field(default=5, gt=0, le=86_400)
    limits: Limits = Field(default_factory=Limits)

    database_connections: int = Field(default=8, ge=2)
    database_timeout_seconds: int = Field(default=10, ge=2)
    cached_versions: int = Field(default=256, ge=1)
    drain_seconds: int = Field(default=20, ge=1)

    log_format: Literal["auto", "json", "text"] = "auto"
    log_requests: Literal["failed", "all", "none"] = "failed"

    worker_niceness: int = Field(default=10, ge=0, le=19)
    worker_timeout_seconds: float = Field(default=15, gt=0)
    watch_seconds: float = Field(default=60, gt=0)

    @field_validator("database_url")
    @classmethod
    def _is_supported(cls, given: SecretStr | None) -> SecretStr | None:
        if given is not None and not _SUPPORTED_URL.match(given.get_secret_value()):
            raise ValueError("give postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE")
        if given is not None and given.get_secret_value().startswith("postgres"):
            _postgres_url(given.get_secret_value())
        return given

    @field_validator("signing_key")
    @classmethod
    def _is_a_seed(cls, given: SecretStr | None) -> SecretStr | None:
        if given is not None and not re.fullmatch(
            r"\s*[0-9a-fA-F]{64}\s*", given.get_secret_value()
        ):
            raise ValueError("give 64 hex digits, as `openssl rand -hex 32` prints them")
        return given

    @property
    def url(self) -> URL:
        """The database: `database_url` if it is set, else a SQLite file in the data folder."""
        if self.database_url is None:
            return URL.create("sqlite", database=str(self.data_dir.resolve() / "whytree.db"))
        text = self.database_url.get_secret_value()
        return _postgres_url(text) if text.startswith("postgres") else make_url(text)
