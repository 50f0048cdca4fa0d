"""Tables that monitoring derives from the log."""

from sqlalchemy import Boolean, Column, Index, Integer, Table, Text

from whytree.service.infra.columns import BigInt, Json, metadata
from whytree.service.registry.tables import of_a_version

# The aggregate cache: one version's tally of one block of the log. Any row can be rebuilt.
tallies = Table(
    "tallies",
    metadata,
    Column("block", BigInt, primary_key=True, autoincrement=False),
    Column("model", Text, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("as_of", BigInt, nullable=False),  # the head of the log when it was counted
    Column("is_behind", Boolean, nullable=False),  # an outcome or an override has come since
    Column("tally", Json, nullable=False),
    of_a_version(),
)

# What the drift watch found when it last looked at a version's latest rows.
watches = Table(
    "watches",
    metadata,
    Column("model", Text, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("findings", Json, nullable=False),
    of_a_version(),
)

# The decisions that a challenger would change. Erasing a decision deletes its rows.
challenge_changes = Table(
    "challenge_changes",
    metadata,
    Column("job_id", Text, primary_key=True),
    Column("seq", BigInt, primary_key=True),
    Column("challenger", Json, nullable=False),
    Index(None, "seq"),
)
