"""`audit_head.changes` was a count, which two histories could share. It now comes from a hash."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    conn = op.get_bind()
    head = conn.execute(sa.text("SELECT hash FROM audit_head")).scalar_one()
    conn.execute(sa.text("UPDATE audit_head SET changes = :mark"), {"mark": int(head[:15], 16)})
