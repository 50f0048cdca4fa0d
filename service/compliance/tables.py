"""How long each model's decisions are kept."""

from sqlalchemy import Column, Integer, Table, Text

from whytree.service.infra.columns import BigInt, metadata

retention_periods = Table(
    "retention_periods",
    metadata,
    Column("model", Text, primary_key=True),
    Column("days", Integer, nullable=False),
    Column("swept_to", BigInt, nullable=False),  # records up to this seq are erased or held
)
