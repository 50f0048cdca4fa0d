"""The review queue, with the cases that wait. Search columns for overrides and untidy references.

No hashed column changes. The rules are written out here, as the service's own may move on.
"""

import re
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any

import orjson
import sqlalchemy as sa
from alembic import op

from whytree.core.data.features import text_of

revision = "0009"
down_revision = "0008"

BIG_INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
PAGE = 500
IS_EVENT, IS_OVERRIDE = "kind <> 'decision'", "kind = 'override'"
REFERENCE = re.compile(rb'\{"reference":("(?:[^"\\]|\\.)*")')  # it begins a content
BLANK_ENDS = re.compile(r"\A[\s\u200b\ufeff]+|[\s\u200b\ufeff]+\Z")

# The decisions that are no trials and stand at review, each with the record that sent it there.
WAITING = """
SELECT opener.seq, decided.model, decided.version, decided.details, decided.content
FROM audit_log opener JOIN audit_log decided ON decided.seq = COALESCE(opener.subject, opener.seq)
WHERE opener.decision = 'review' AND NOT EXISTS (
    SELECT 1 FROM audit_log other
    WHERE other.subject = decided.seq AND other.kind || '' = 'override'
    AND other.seq + 0 > opener.seq AND other.decision || '' <> 'review'
) AND (opener.subject IS NULL OR 'review' <> COALESCE((
    SELECT other.decision FROM audit_log other
    WHERE other.subject = decided.seq AND other.kind || '' = 'override'
    AND other.seq + 0 < opener.seq ORDER BY other.seq + 0 DESC LIMIT 1
), decided.decision, ''))
"""


def upgrade() -> None:
    conn = op.get_bind()
    queue = op.create_table(
        "review_queue",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("seq", BIG_INTEGER, primary_key=True),
        sa.Column("priority", sa.Double, nullable=False),
        sa.Column("claimed_by", sa.Text),
        sa.Column("claimed_until", sa.DateTime(timezone=True)),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_review_queue_priority", "review_queue", ["model", "priority", "seq"])
    op.create_table(
        "review_counts",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("waiting", BIG_INTEGER, nullable=False),
        sqlite_with_rowid=False,
    )
    if conn.dialect.name == "postgresql":  # a sample of a risk would outlive its erasure
        op.execute("ALTER TABLE review_queue ALTER priority SET STATISTICS 0")

    _index_overrides(conn)
    _index_tidy_references(conn)
    _fill(conn, queue)
    op.execute("INSERT INTO review_counts SELECT model, COUNT(*) FROM review_queue GROUP BY model")
    for name, columns, where in (
        ("ix_audit_log_state", ["model", "kind", "seq"], IS_EVENT),
        ("ix_audit_log_override", ["decision", "subject"], IS_OVERRIDE),
    ):
        partial = sa.text(where)
        op.create_index(name, "audit_log", columns, sqlite_where=partial, postgresql_where=partial)


def _pages(conn: sa.Connection, query: str, seq: str = "seq") -> Iterator[Sequence[Any]]:
    """The rows of a query that begins with a seq and ends in a WHERE clause."""
    paged, last = sa.text(f"{query} AND {seq} > :last ORDER BY {seq} LIMIT {PAGE}"), 0
    while page := conn.execute(paged, {"last": last}).all():
        yield page
        last = page[-1][0]


def _set(conn: sa.Connection, column: str, values: dict[int, str]) -> None:
    if values:
        statement = sa.text(f"UPDATE audit_log SET {column} = :value WHERE seq = :seq")
        conn.execute(statement, [{"seq": seq, "value": value} for seq, value in values.items()])


def _index_overrides(conn: sa.Connection) -> None:
    query = f"SELECT seq, content FROM audit_log WHERE {IS_EVENT} AND {IS_OVERRIDE}"
    for page in _pages(conn, f"{query} AND content IS NOT NULL"):
        _set(conn, "decision", {seq: orjson.loads(text)["decision"] for seq, text in page})


def _index_tidy_references(conn: sa.Connection) -> None:
    query = "SELECT seq, substr(content, 1, 900) FROM audit_log WHERE reference_key || '' <> ''"
    for page in _pages(conn, query):
        keys = {}
        for seq, start in page:
            sent = orjson.loads(found[1]) if (found := REFERENCE.match(start or b"")) else ""
            if (tidy := BLANK_ENDS.sub("", unicodedata.normalize("NFC", sent))) != sent:
                text = tidy.encode()
                keys[seq] = f"{zlib.crc32(text[:-2]):08x}{sha256(text).hexdigest()[:32]}"
        _set(conn, "reference_key", keys)


def _fill(conn: sa.Connection, queue: sa.Table) -> None:
    summaries = conn.execute(sa.text("SELECT model, version, summary FROM versions"))
    policies = {(model, number): orjson.loads(text)["policy"] for model, number, text in summaries}
    for page in _pages(conn, WAITING, "opener.seq"):
        rows = [
            {"model": model, "seq": seq, "priority": -_risk(policies[model, version], content)}
            for seq, model, version, details, content in page
            if orjson.loads(details)["asked"] == "live"
        ]
        if rows:
            conn.execute(queue.insert(), rows)


def _risk(policy: dict[str, Any] | None, content: bytes) -> float:
    answer, policy = orjson.loads(content)["answer"], policy or {}
    if (shares := answer["probabilities"]) is None:
        return float(answer["prediction"] * (-1 if policy.get("adverse_direction") == "low" else 1))
    if (adverse := policy.get("adverse_class")) is None:
        return float(1 - max(shares.values()))
    return float(shares[text_of(adverse)])
