"""The database's copies of the checkpoints."""

from sqlalchemy import Column, Integer, Table, Text

from whytree.service.infra.columns import BigInt, metadata

# The other columns only find a note. What counts is its signature, by a key known elsewhere.
checkpoints = Table(
    "audit_checkpoints",
    metadata,
    Column("public_key", Text, primary_key=True),
    Column("epoch", Integer, primary_key=True),
    Column("seq", BigInt, primary_key=True),
    Column("note", Text, nullable=False),
)
