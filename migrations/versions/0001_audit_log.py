"""The audit log, its head, and retention periods."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

BigInt = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

# name: (columns, condition)
INDEXES = {
    "model": (["model", "seq"], None),
    "version": (["model", "version", "seq", "leaf"], None),
    "actor": (["actor", "seq"], None),
    "decision": (["decision", "seq"], "decision IS NOT NULL"),
    "fallback": (["seq"], "fallback = 1"),
    "event": (["seq"], "kind <> 'decision'"),
    "kind": (["kind", "seq"], "kind <> 'decision'"),
    "reference": (["reference_key", "seq"], "reference_key IS NOT NULL"),
    "subject": (["subject"], "subject IS NOT NULL"),
    "retry": (["retry_key"], "retry_key IS NOT NULL"),
}


def upgrade() -> None:
    _create_log()
    head = op.create_table(
        "audit_head",
        sa.Column("id", sa.Integer, autoincrement=False),
        sa.Column("seq", BigInt, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("at", sa.Text, nullable=False),
        sa.Column("changes", BigInt, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_audit_head"),
    )
    start = {"id": 1, "seq": 0, "hash": "0" * 64, "at": "1970-01-01T00:00:00.000000Z", "changes": 0}
    op.bulk_insert(head, [start])
    op.create_table(
        "retention_periods",
        sa.Column("model", sa.Text),
        sa.Column("days", sa.Integer, nullable=False),
        sa.Column("swept_to", BigInt, nullable=False),
        sa.PrimaryKeyConstraint("model", name="pk_retention_periods"),
    )


def _create_log() -> None:
    op.create_table(
        "audit_log",
        sa.Column("seq", BigInt, autoincrement=False),
        sa.Column("at", sa.Text, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("model", sa.Text),
        sa.Column("version", sa.Integer),
        sa.Column("subject", BigInt),
        sa.Column("retry_key", sa.Text),
        sa.Column("details", sa.Text, nullable=False),
        sa.Column("commitment", sa.Text),
        sa.Column("salt", sa.Text),
        sa.Column("reference_key", sa.Text),
        sa.Column("decision", sa.Text),
        sa.Column("leaf", sa.Integer),
        sa.Column("fallback", sa.SmallInteger),
        sa.Column("erased_by", BigInt),
        sa.Column("content", sa.LargeBinary),
        sa.PrimaryKeyConstraint("seq", name="pk_audit_log"),
    )
    for name, (columns, condition) in INDEXES.items():
        where = sa.text(condition) if condition else None
        op.create_index(
            f"ix_audit_log_{name}",
            "audit_log",
            columns,
            unique=name == "retry",
            sqlite_where=where,
            postgresql_where=where,
        )
    if op.get_bind().dialect.name == "postgresql":
        # A decision is just past the 2 kB at which PostgreSQL would start to compress each row.
        op.execute("ALTER TABLE audit_log SET (toast_tuple_target = 8160)")


def downgrade() -> None:
    raise NotImplementedError("Going back would destroy the audit log. Restore a backup instead.")
