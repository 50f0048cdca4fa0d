"""The rows of datasets in the database, written and deleted one short transaction at a time."""

import hashlib
import math
from collections.abc import Iterable
from datetime import timedelta

import polars as pl
from sqlalchemy import Connection, delete, func, insert, literal_column, select

from whytree.service.datasets.packing import Block, unpack
from whytree.service.datasets.tables import dataset_chunks, datasets
from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.log import audit_log
from whytree.service.log.kinds import EventKind
from whytree.service.log.tables import IS_EVENT, records

CHUNK_BYTES = 512 << 10
ABANDONED_AFTER = timedelta(hours=1)

chunk = dataset_chunks.c


def write(db: Database, dataset_id: str, blocks: Iterable[Block]) -> tuple[int, str]:
    """Returns the number of chunks written, and what `digest_of` is to give for them."""
    written, digest = 0, hashlib.sha256()
    for first_row, data in blocks:
        for piece, start in enumerate(range(0, len(data), CHUNK_BYTES)):
            key = {"dataset_id": dataset_id, "first_row": first_row, "piece": piece}
            values = {**key, "written_at": now(), "data": data[start : start + CHUNK_BYTES]}
            with audit_log.paced(db), db.write() as conn:
                conn.execute(insert(dataset_chunks), values)
            written += 1
            digest.update(b"%d %d " % (first_row, piece) + data[start : start + CHUNK_BYTES])
    return written, digest.hexdigest()


def digest_of(conn: Connection, dataset_id: str) -> str:
    """Of the stored bytes, which is far quicker than the hash of the rows that they hold."""
    digest, ours = hashlib.sha256(), chunk.dataset_id == dataset_id
    places = select(chunk.first_row, chunk.piece).where(ours).order_by(chunk.first_row, chunk.piece)
    for place in conn.execute(places).all():
        data = conn.scalar(select(chunk.data).where(ours).filter_by(**place._asdict()))
        digest.update(b"%d %d " % tuple(place) + (data or b""))
    return digest.hexdigest()


def count(conn: Connection, dataset_id: str) -> int:
    return conn.execute(select(func.count()).where(chunk.dataset_id == dataset_id)).scalar_one()


def read(
    conn: Connection, dataset_id: str, start: int, stop: int, enough_bytes: float = math.inf
) -> pl.DataFrame:
    """The rows from `start` up to `stop`, of which there must be at least one.

    It stops early after a block that brings what was read to `enough_bytes`.
    """
    ours = chunk.dataset_id == dataset_id
    first = conn.scalar(select(func.max(chunk.first_row)).where(ours, chunk.first_row <= start))
    wanted = select(chunk.first_row).where(ours, chunk.first_row.between(first, stop - 1))
    frames = []
    for first_row in conn.scalars(wanted.distinct().order_by(chunk.first_row)).all():
        pieces = select(chunk.data).where(ours, chunk.first_row == first_row).order_by(chunk.piece)
        frames.append(unpack(b"".join(conn.scalars(pieces))))
        enough_bytes -= frames[-1].slice(max(start - first_row, 0)).estimated_size()
        if enough_bytes <= 0:
            break
    return pl.concat(frames).slice(start - (first or 0), stop - start)


def discard(db: Database, dataset_id: str) -> None:
    with db.read() as conn:
        query = select(chunk.dataset_id, chunk.first_row, chunk.piece)
        keys = conn.execute(query.where(chunk.dataset_id == dataset_id)).all()
    for key in keys:
        with audit_log.paced(db), db.write() as conn:
            conn.execute(delete(dataset_chunks).filter_by(**key._asdict()))


def abandoned(conn: Connection) -> list[str]:
    """The ids of chunks that a crash left behind, in the middle of an upload or a deletion."""
    ids = select(chunk.dataset_id).where(chunk.dataset_id.not_in(select(datasets.c.id)))
    stale = func.max(chunk.written_at) < now() - ABANDONED_AFTER
    orphans = conn.scalars(ids.group_by(chunk.dataset_id).having(stale)).all()
    return [dataset_id for dataset_id in orphans if not _is_kept_by_the_log(conn, dataset_id)]


def _is_kept_by_the_log(conn: Connection, dataset_id: str) -> bool:
    """Then its description was deleted behind the service's back, and can still be restored."""
    both = EventKind.DATASET_UPLOADED, EventKind.DATASET_DELETED
    names_it = records.c.details.contains(f'"dataset_id":"{dataset_id}"', autoescape=True)
    query = select(records.c.kind).where(
        literal_column(IS_EVENT), records.c.kind.in_(both), names_it
    )
    return set(conn.scalars(query)) == {EventKind.DATASET_UPLOADED}
