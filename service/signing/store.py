"""Keeps checkpoints in the database, and reads back only those that a trusted key has signed."""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select

from whytree.service.log import audit_log
from whytree.service.log.audit_log import Locked
from whytree.service.log.integrity import Fault
from whytree.service.signing.checkpoint import Checkpoint
from whytree.service.signing.notes import BadNote, PublicKey
from whytree.service.signing.tables import checkpoints

# A checkpoint covers all before it, so a key keeps one for each block of so many records.
BLOCK = 1000

stored = checkpoints.c


def save(conn: Locked, key: PublicKey, checkpoint: Checkpoint) -> None:
    epoch, seq = checkpoint.rank
    own = {"public_key": str(key), "epoch": epoch}
    replaced = stored.seq.between(seq - seq % BLOCK, seq)
    conn.execute(delete(checkpoints).filter_by(**own).where(replaced))
    conn.execute(insert(checkpoints).values(**own, seq=seq, note=checkpoint.note))


def newest(conn: Connection, trusted: Collection[PublicKey]) -> Checkpoint | None:
    query = select(checkpoints).order_by(stored.epoch.desc(), stored.seq.desc()).limit(1)
    rows = [(key, conn.execute(query.filter_by(public_key=str(key))).first()) for key in trusted]
    found = [_opened(row, key) for key, row in rows if row]
    return max(found, key=lambda each: (each.rank, each.time), default=None)


def since(
    conn: Connection, trusted: Collection[PublicKey], epoch: int, seq: int
) -> list[Checkpoint]:
    """Those of this epoch beyond `seq`."""
    query = select(checkpoints).where(stored.epoch == epoch, stored.seq > seq)
    return [
        _opened(row, key)
        for key in trusted
        for row in conn.execute(query.filter_by(public_key=str(key)))
    ]


def first_covering(conn: Connection, trusted: Collection[PublicKey], seq: int) -> Checkpoint | None:
    """The nearest at or after `seq` whose record is still on the log."""
    found = []
    for key in trusted:
        epochs = select(stored.epoch).filter_by(public_key=str(key)).distinct()
        query = select(checkpoints).filter_by(public_key=str(key)).where(stored.seq >= seq)
        for epoch in conn.scalars(epochs).all():
            row = conn.execute(query.filter_by(epoch=epoch).order_by(stored.seq).limit(1)).first()
            found += [_opened(row, key)] if row else []
    kept = [each for each in found if audit_log.hash_at(conn, each.head.seq) == each.head.hash]
    return min(kept, key=lambda each: each.head.seq, default=None)


def every(conn: Connection, trusted: Collection[PublicKey]) -> Iterator[Checkpoint]:
    """Anyone who can write to the database can make a key, so the notes of others are ignored."""
    for key in trusted:
        for row in conn.execute(select(checkpoints).filter_by(public_key=str(key))).all():
            yield _opened(row, key)


def _opened(row: Row[Any], key: PublicKey) -> Checkpoint:
    seq = row.seq if isinstance(row.seq, int) else 1
    try:
        checkpoint = Checkpoint.verified(str(row.note), [key])
    except BadNote as error:
        raise Fault(seq, f"The checkpoint of record {seq} was altered: {error}.") from None
    if checkpoint.rank != (row.epoch, row.seq):
        raise Fault(seq, f"The checkpoint of record {checkpoint.head.seq} was moved.")
    return checkpoint


def discard_altered(conn: Locked, trusted: Collection[PublicKey]) -> None:
    """For an acknowledgement. Signing could not go on beside them."""
    for key in trusted:
        for row in conn.execute(select(checkpoints).filter_by(public_key=str(key))).all():
            try:
                _opened(row, key)
            except Fault:
                conn.execute(delete(checkpoints).filter_by(**row._asdict()))
