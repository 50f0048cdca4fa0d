"""The whole log, as stored, for verification here or elsewhere."""

from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import Any

import orjson
from sqlalchemy import select

from whytree.service.infra.database import Database
from whytree.service.infra.weight import LIGHT_RECORDS, require_light
from whytree.service.log import audit_log, chain
from whytree.service.log.integrity import as_text, read_as_is
from whytree.service.log.lookup import Record
from whytree.service.log.search import run_of_records
from whytree.service.log.tables import records

Stored = Sequence[Any]
"""A record's values in the order of the table's columns. By name they are far slower to read."""

_COLUMNS = records.c.keys()
_ERASED_BY = _COLUMNS.index("erased_by")
# The search columns are left out: they follow from the content.
_FIELDS = {"id", *_COLUMNS} - {*chain.SEARCH_COLUMNS}


def scan(db: Database, last_seq: int) -> Iterator[Sequence[Record]]:
    """Every record up to `last_seq`, a page and a transaction at a time.

    A record may be erased while the scan runs. It then goes on to the event that says so.
    """
    query = select(records.c.seq).order_by(records.c.seq)
    unread = query
    while True:
        with read_as_is(db) as conn:
            page = run_of_records(conn, unread.where(records.c.seq <= last_seq))
        if not page:
            return
        yield page
        erasures = [seq for record in page if isinstance(seq := record[_ERASED_BY], int)]
        last_seq = max([last_seq, *erasures])
        unread = query.where(records.c.seq > page[-1].seq)


def json_lines(db: Database) -> Iterator[bytes]:
    """The head is read at once, so that a database that is down fails before a response begins."""
    with db.read() as conn:
        last_seq = audit_log.head(conn).seq
    require_light(last_seq <= LIGHT_RECORDS)
    return map(_lines_of, scan(db, last_seq))


def _lines_of(page: Sequence[Record]) -> bytes:
    """orjson allots a line far more memory than it needs, so each is let go before the next."""
    lines = BytesIO()
    lines.writelines(map(line_of, page))
    return lines.getvalue()


def line_of(record: Stored) -> bytes:
    """`details` and `content` stay text, because their exact bytes are what was hashed."""
    seq, at, its_hash, kind, actor, model, version, subject, retry_key, details = record[:10]
    commitment, salt, _, _, _, _, erased_by, content = record[10:]
    try:
        identifier = chain.record_id(seq, at, its_hash)
    except (ValueError, TypeError):  # damage is exported too, for a verifier to find
        identifier = None
    fields = {
        "id": identifier,
        "seq": seq,
        "at": at,
        "kind": kind,
        "actor": actor,
        "model": model,
        "version": version,
        "subject": subject,
        "retry_key": retry_key,
        "details": details,
        "commitment": commitment,
        "hash": its_hash,
        "erased_by": erased_by,
        "salt": salt,
        "content": content,
    }
    return orjson.dumps(fields, default=as_text, option=orjson.OPT_APPEND_NEWLINE)


def read_line(line: bytes) -> tuple[str, Stored]:
    """The id of an exported record, and the record as it was stored but for the search columns."""
    fields: dict[str, Any] = orjson.loads(line)
    if fields.keys() != _FIELDS:
        raise ValueError("The line does not have the fields of a record.")
    if fields["content"] is not None:
        fields["content"] = fields["content"].encode()
    return fields["id"], tuple(map(fields.get, _COLUMNS))
