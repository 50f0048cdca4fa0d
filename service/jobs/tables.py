"""Jobs as users see them, and the workers that are alive."""

from sqlalchemy import Column, Double, Index, Integer, Table, Text

from whytree.service.infra.columns import Json, Timestamp, metadata
from whytree.service.log.fingerprints import fingerprinted

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("model", Text),
    Column("status", Text, nullable=False),
    Column("stage", Text),
    Column("progress", Double, nullable=False),
    Column("version", Integer),
    Column("attempts", Integer, nullable=False),
    Column("worker", Text),
    Column("actor", Text, nullable=False),
    Column("retry_key", Text),
    Column("fingerprint", Text),  # of the request that came with `retry_key`
    Column("created_at", Timestamp, nullable=False),
    Column("started_at", Timestamp),
    Column("finished_at", Timestamp),
    Column("request", Json, nullable=False),
    Column("result", Json),
    Column("error", Json),
    Index(None, "status"),
    Index(None, "model", "id"),
    Index(None, "retry_key"),
    info=fingerprinted("request", "created_at", "retry_key", "fingerprint"),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("expires_at", Timestamp, nullable=False),  # by the database's clock
)
