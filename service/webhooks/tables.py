"""Webhooks, and the deliveries that their receivers have not accepted yet."""

from sqlalchemy import Column, ForeignKey, Index, Integer, Table, Text

from whytree.service.infra.columns import BigInt, Json, Timestamp, metadata

webhooks = Table(
    "webhooks",
    metadata,
    Column("id", Text, primary_key=True),
    Column("seq", BigInt, nullable=False),  # of the event that created it
    Column("url", Text, nullable=False),
    Column("events", Json, nullable=False),
    Column("secret", Text, nullable=False),
    Column("fed_to", BigInt, nullable=False),  # every record up to this seq has its deliveries
    Column("fed_at", Timestamp, nullable=False),  # that record's time
    Column("announced_hash", Text),  # the head of the last checkpoint that it was given
    Column("announced_at", Timestamp),  # by the database's clock
    Column("delivered", BigInt, nullable=False),
    Column("last_delivered_at", Timestamp),
)

deliveries = Table(
    "webhook_deliveries",
    metadata,
    Column("webhook_id", Text, ForeignKey(webhooks.c.id, ondelete="CASCADE"), primary_key=True),
    Column("id", Text, primary_key=True),  # it begins with the seq, so it sorts as the log does
    Column("message", Json, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("error", Text),
    Column("next_attempt_at", Timestamp),  # by the database's clock
    Index(None, "webhook_id", "next_attempt_at"),
)
