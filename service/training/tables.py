"""Schedules for retraining."""

from sqlalchemy import Column, ForeignKey, Table, Text

from whytree.service.infra.columns import BigInt, Json, Timestamp, metadata
from whytree.service.log.fingerprints import fingerprinted

schedules = Table(
    "schedules",
    metadata,
    Column("model", Text, ForeignKey("models.name"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("cron", Text, nullable=False),
    Column("timezone", Text, nullable=False),
    Column("dataset_name", Text, nullable=False),
    Column("uploader", Text),  # if set, only this key's uploads count
    Column("promote", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("seq", BigInt, nullable=False),  # the event that saved it last
    Column("next_run_at", Timestamp, nullable=False),
    Column("last_run_at", Timestamp),
    Column("last_job_id", Text),
    Column("last_skipped", Json),
    info=fingerprinted("uploader"),
)
