"""The log, the row that locks it, and the review queue, which commits with it."""

from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Double,
    Index,
    Integer,
    LargeBinary,
    SmallInteger,
    Table,
    Text,
    text,
)

from whytree.service.infra.columns import BigInt, Timestamp, metadata

# SQLite uses a partial index only for a query that repeats its condition, literals included.
IS_EVENT = "kind <> 'decision'"
IS_FALLBACK = "fallback = 1"
IS_OVERRIDE = "kind = 'override'"


def is_only(column: ColumnElement[Any], value: Any) -> ColumnElement[bool]:
    """`column = value`, in a form that makes ORDER BY `column`, seq use the column's index.

    After a plain `=`, PostgreSQL would drop the column from the order and may walk the primary key.
    """
    return column.in_([value, value])


def _partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    condition = text(where)
    return Index(name, *columns, unique=unique, sqlite_where=condition, postgresql_where=condition)


# No index serves ids or times: an id contains its seq, and `at` falls only where the clock
# was corrected.
records = Table(
    "audit_log",
    metadata,
    Column("seq", BigInt, primary_key=True, autoincrement=False),
    Column("at", Text, nullable=False),
    Column("hash", Text, nullable=False),
    # The header, which is permanent.
    Column("kind", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("model", Text),
    Column("version", Integer),
    Column("subject", BigInt),  # the seq of the record that this one is about
    Column("retry_key", Text),
    Column("details", Text, nullable=False),
    Column("commitment", Text),
    # The personal part, and the search columns that are drawn from it. Erasure empties them all.
    Column("salt", Text),
    Column("reference_key", Text),
    Column("decision", Text),
    Column("leaf", Integer),
    Column("fallback", SmallInteger),
    Column("erased_by", BigInt),  # the seq of the erasure event
    # Last, so that reading the other columns never pages through it.
    Column("content", LargeBinary),
    Index("ix_audit_log_model", "model", "seq"),
    Index("ix_audit_log_version", "model", "version", "seq", "leaf"),
    Index("ix_audit_log_actor", "actor", "seq"),
    _partial_index("ix_audit_log_decision", "decision", "seq", where="decision IS NOT NULL"),
    _partial_index("ix_audit_log_fallback", "seq", where=IS_FALLBACK),
    _partial_index("ix_audit_log_event", "seq", where=IS_EVENT),
    _partial_index("ix_audit_log_kind", "kind", "seq", where=IS_EVENT),
    _partial_index("ix_audit_log_state", "model", "kind", "seq", where=IS_EVENT),
    _partial_index("ix_audit_log_override", "decision", "subject", where=IS_OVERRIDE),
    _partial_index(
        "ix_audit_log_reference", "reference_key", "seq", where="reference_key IS NOT NULL"
    ),
    _partial_index("ix_audit_log_subject", "subject", where="subject IS NOT NULL"),
    _partial_index("ix_audit_log_retry", "retry_key", where="retry_key IS NOT NULL", unique=True),
)

# One row. Whoever holds its lock may append.
chain_head = Table(
    "audit_head",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("seq", BigInt, nullable=False),
    Column("hash", Text, nullable=False),
    Column("at", Text, nullable=False),
    # 60 bits of the hash of the latest event that outdated cached keys, versions and aliases.
    Column("changes", BigInt, nullable=False),
)

# The cases that wait for a person. Apart from its claims, it can be rebuilt from the log.
review_queue = Table(
    "review_queue",
    metadata,
    Column("model", Text, primary_key=True),
    Column("seq", BigInt, primary_key=True),  # the decision or override that sent it to review
    Column("priority", Double, nullable=False),  # its risk negated, so that the index ascends
    Column("claimed_by", Text),
    Column("claimed_until", Timestamp),
    Index("ix_review_queue_priority", "model", "priority", "seq"),
    sqlite_with_rowid=False,
)

# A queue that nobody works grows with the log, and counting it would slow every scrape.
review_counts = Table(
    "review_counts",
    metadata,
    Column("model", Text, primary_key=True),
    Column("waiting", BigInt, nullable=False),
    sqlite_with_rowid=False,
)
ADD_WAITING = (
    "INSERT INTO review_counts VALUES ({}, {}) "
    "ON CONFLICT (model) DO UPDATE SET waiting = review_counts.waiting + excluded.waiting"
)
