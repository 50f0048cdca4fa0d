"""Keys, stored as hashes. A key never changes, except that it can be revoked."""

from sqlalchemy import Column, Table, Text

from whytree.service.infra.columns import Json, Timestamp, metadata
from whytree.service.log.fingerprints import fingerprinted

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("scopes", Json, nullable=False),
    Column("models", Json),
    Column("created_at", Timestamp, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("expires_at", Timestamp),
    Column("revoked_at", Timestamp),
    Column("salt", Text),  # so that a reader of the log cannot test guesses at a key
    info=fingerprinted("salt", "digest", "created_at"),
)
