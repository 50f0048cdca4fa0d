"""Signed checkpoints, and a salt for the digest of each key that goes on the log."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

BigInt = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "audit_checkpoints",
        sa.Column("public_key", sa.Text, primary_key=True),
        sa.Column("epoch", sa.Integer, primary_key=True),
        sa.Column("seq", BigInt, primary_key=True),
        sa.Column("note", sa.Text, nullable=False),
    )
    op.add_column("api_keys", sa.Column("salt", sa.Text))
    conn = op.get_bind()
    salted = sa.text("UPDATE api_keys SET salt = :salt WHERE id = :id")
    for key_id in conn.scalars(sa.text("SELECT id FROM api_keys")).all():
        conn.execute(salted, {"salt": secrets.token_hex(16), "id": key_id})
