"""Models, versions, aliases and the history of every alias."""

from sqlalchemy import (
    Boolean,
    Column,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from whytree.service.infra.columns import BigInt, Json, Timestamp, metadata

models = Table(
    "models",
    metadata,
    Column("name", Text, primary_key=True),
    Column("created_at", Timestamp, nullable=False),
    Column("last_version", Integer, nullable=False),  # a number is never given out twice
    Column("suspended", Boolean, nullable=False),
    Column("suspension_reason", Text),
)

versions = Table(
    "versions",
    metadata,
    Column("model", Text, ForeignKey("models.name"), primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("hash", Text, nullable=False),  # of what the model does
    Column("digest", Text, nullable=False),  # SHA-256 of its stored bytes
    Column("seq", BigInt, nullable=False),  # its event on the log
    Column("created_at", Timestamp, nullable=False),
    Column("author", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Column("parent", Integer),
    Column("job_id", Text, unique=True),  # so that a job which runs twice publishes once
    Column("dataset_id", Text),  # outlives the dataset; null for a model that was fitted elsewhere
    Column("dataset_hash", Text),
    Column("source", Text),
    Column("library_version", Text, nullable=False),
    Column("recipe", Json, nullable=False),
    Column("summary", Json, nullable=False),
    Column("metrics", Json, nullable=False),
)


def of_a_version() -> ForeignKeyConstraint:
    """For a table whose rows are deleted with their version."""
    key = [versions.c.model, versions.c.version]
    return ForeignKeyConstraint(["model", "version"], key, ondelete="CASCADE")


# A version's model file, in order of `position`.
version_chunks = Table(
    "version_chunks",
    metadata,
    Column("model", Text, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("content", LargeBinary, nullable=False),
    of_a_version(),
)

baselines = Table(
    "baselines",
    metadata,
    Column("model", Text, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("baseline", Json, nullable=False),
    of_a_version(),
)

held_out_summaries = Table(
    "held_out_summaries",
    metadata,
    Column("model", Text, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("content", LargeBinary, nullable=False),
    of_a_version(),
)

aliases = Table(
    "aliases",
    metadata,
    Column("model", Text, primary_key=True),
    Column("alias", Text, primary_key=True),
    Column("version", Integer, nullable=False),
    ForeignKeyConstraint(["model", "version"], ["versions.model", "versions.version"]),
)

alias_moves = Table(
    "alias_moves",
    metadata,
    Column("seq", BigInt, primary_key=True, autoincrement=False),  # its event on the log
    Column("model", Text, nullable=False),
    Column("alias", Text, nullable=False),
    Column("version", Integer),  # null: the alias was removed
    Column("previous", Integer),
    Column("cause", Text, nullable=False),
    Column("reason", Text),
    Column("actor", Text, nullable=False),
    Column("at", Timestamp, nullable=False),
    Index(None, "model", "alias", "seq"),
)
