"""The whole log, as stored, for verification here or elsewhere."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

import orjson
from sqlalchemy import select

from whytree.service.infra.database import Database
from whytree.service.infra.weight import LIGHT_RECORDS, require_light
from whytree.service.log import audit_log, chain
from whytree.service.log.integrity import as_text, read_as_is
from whytree.service.log.lookup import Record
from whytree.service.log.search import STREAMED_PAGE, first_records
from whytree.service.log.tables import records

# The search columns are left out: they follow from the content.
FIELDS = ("seq", "at", *chain.HEADER_COLUMNS, "commitment", "hash", "erased_by", "salt", "content")
_exported = itemgetter(*map(records.c.keys().index, FIELDS))


def scan(db: Database, last_seq: int) -> Iterator[Sequence[Record]]:
    """Every record up to `last_seq`, a page and a transaction at a time.

    A record may be erased while the scan runs. It then goes on to the event that says so.
    """
    query = select(records.c.seq).order_by(records.c.seq)
    unread = query
    while True:
        with read_as_is(db) as conn:
            page, _ = first_records(conn, unread.where(records.c.seq <= last_seq), STREAMED_PAGE)
        if not page:
            return
        yield page
        erasures = [record.erased_by for record in page if isinstance(record.erased_by, int)]
        last_seq = max([last_seq, *erasures])
        unread = query.where(records.c.seq > page[-1].seq)


def json_lines(db: Database) -> Iterator[bytes]:
    """The head is read at once, so that a database that is down fails before a response begins."""
    with db.read() as conn:
        last_seq = audit_log.head(conn).seq
    require_light(last_seq <= LIGHT_RECORDS)
    return (b"".join(map(line_of, page)) for page in scan(db, last_seq))


def line_of(record: Record) -> bytes:
    """`details` and `content` stay text, because their exact bytes are what was hashed."""
    fields: dict[str, Any] = {"id": None}
    fields.update(zip(FIELDS, _exported(record), strict=True))
    with suppress(ValueError, TypeError):  # damage is exported too, for a verifier to find
        fields["id"] = chain.record_id(fields["seq"], fields["at"], fields["hash"])
    return orjson.dumps(fields, default=as_text, option=orjson.OPT_APPEND_NEWLINE)


def read_line(line: bytes) -> Mapping[str, Any]:
    """An exported record as it was stored, but for the search columns."""
    fields: dict[str, Any] = orjson.loads(line)
    if fields.keys() != {"id", *FIELDS}:
        raise ValueError("The line does not have the fields of a record.")
    if fields["content"] is not None:
        fields["content"] = fields["content"].encode()
    return fields
