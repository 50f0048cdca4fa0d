"""Sign-ins. A row holds nothing of the key: only the random pad that its cookie was masked with."""

from sqlalchemy import Column, LargeBinary, Table, Text

from whytree.service.infra.columns import Timestamp, metadata

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("pad", LargeBinary, nullable=False),
    Column("expires_at", Timestamp, nullable=False, index=True),
)
