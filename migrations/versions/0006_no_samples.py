"""PostgreSQL's planner keeps samples of each column's values, which would outlive an erasure.

No query filters by what these columns hold, so the planner loses nothing.
"""

from alembic import op

revision = "0006"
down_revision = "0005"

ERASABLE = {
    "audit_log": {"content": "bytea", "salt": "text"},
    "challenge_changes": {"challenger": "text"},
    "dataset_chunks": {"data": "bytea"},
    "datasets": {"columns": "text", "notices": "text"},
    "jobs": {"request": "text", "result": "text", "error": "text"},
    "tallies": {"tally": "text"},
}


def upgrade() -> None:
    if op.get_bind().dialect.name != "postgresql":
        return
    for table, columns in ERASABLE.items():
        for column, kind in columns.items():
            op.execute(f"ALTER TABLE {table} ALTER {column} SET STATISTICS 0")
            # Setting a type drops the samples so far. It is the same type, so no row is rewritten.
            op.execute(f"ALTER TABLE {table} ALTER {column} TYPE {kind}")
