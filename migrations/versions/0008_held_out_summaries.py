"""Versions keep a summary of their held-out scores. Tallies now count outcomes by decision."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    key = ["versions.model", "versions.version"]
    op.create_table(
        "held_out_summaries",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(["model", "version"], key, ondelete="CASCADE"),
    )
    op.execute("DELETE FROM tallies")  # a cache, which the next report fills again
