"""A dataset is its description and its chunks.

The rows are kept in blocks, each a Parquet file. A block is cut into chunks small enough to write
without holding up a decision: the chunks that share a `first_row`, in order of `piece`.

Chunks are written before the description and deleted after it, so a dataset that can be seen is
whole. That is why they have no foreign key.
"""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, Table, Text

from whytree.service.infra.columns import Json, Timestamp, metadata
from whytree.service.log.fingerprints import fingerprinted

datasets = Table(
    "datasets",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text),
    Column("hash", Text, nullable=False),
    Column("rows", BigInteger, nullable=False),
    Column("columns", Json, nullable=False),
    Column("notices", Json, nullable=False),
    Column("created_at", Timestamp, nullable=False),
    Column("created_by", Text, nullable=False),
    Index(None, "name", "created_at"),
    info=fingerprinted("columns", "notices", "created_at", "created_by"),
)

dataset_chunks = Table(
    "dataset_chunks",
    metadata,
    Column("dataset_id", Text, primary_key=True),
    Column("first_row", BigInteger, primary_key=True),
    Column("piece", Integer, primary_key=True),
    Column("written_at", Timestamp, nullable=False),
    Column("data", LargeBinary, nullable=False),
)
