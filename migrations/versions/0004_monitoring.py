"""Baselines, tallies of the log, and the decisions that a challenger would change."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

BIG_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "baselines",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("baseline", sa.Text, nullable=False),
        of_a_version(),
    )
    op.create_table(
        "tallies",
        sa.Column("block", BIG_INTEGER, primary_key=True, autoincrement=False),
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("as_of", BIG_INTEGER, nullable=False),
        sa.Column("is_behind", sa.Boolean, nullable=False),
        sa.Column("tally", sa.Text, nullable=False),
        of_a_version(),
    )
    op.create_table(
        "challenge_changes",
        sa.Column("job_id", sa.Text, primary_key=True),
        sa.Column("seq", BIG_INTEGER, primary_key=True),
        sa.Column("challenger", sa.Text, nullable=False),
    )
    op.create_index("ix_challenge_changes_seq", "challenge_changes", ["seq"])


def of_a_version() -> sa.ForeignKeyConstraint:
    key = ["versions.model", "versions.version"]
    return sa.ForeignKeyConstraint(["model", "version"], key, ondelete="CASCADE")
