"""The PostgreSQL statement that locks the log, hashes new records onto its head, and stores them.

A record's hash needs the head, and the head needs the lock. If we hashed here, every replica would
wait while the head travelled to us and the records travelled back. So the server does the hashing,
and the lock is held for no round trip at all.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import orjson

from whytree.service.log.chain import COLUMNS, Entry

Waiting = Mapping[str, Sequence[tuple[int, float]]]
"""New cases of the review queue, by model: a place among the new records, and a priority."""

# The parameters are JSON and one string of bytes, which cost far less to send than arrays do.
# `links` is `chain.link`, and has no row unless the mark is the same and every retry key is free.
# Nothing is written but from `links`, so the lock comes first.
STATEMENT = f"""
WITH RECURSIVE head AS (
    SELECT seq, hash, greatest(at COLLATE "C", %(at)s::text) AS at, changes
    FROM audit_head FOR UPDATE
), taken AS (
    SELECT retry_key FROM audit_log
    WHERE cardinality(%(keys)s::text[]) > 0 AND retry_key = ANY(%(keys)s::text[])
), links (place, seq, hash, at, entry) AS (
    SELECT -1, seq, hash, at, NULL::jsonb FROM head
    WHERE changes = %(changes)s::int8 AND NOT EXISTS (SELECT FROM taken)
    UNION ALL
    SELECT place + 1, seq + 1, encode(sha256(
        convert_to(hash, 'UTF8') || decode('00', 'hex') || convert_to((seq + 1)::text, 'UTF8')
        || decode('00', 'hex') || convert_to(at, 'UTF8')
        || substr(%(bytes)b::bytea, (next -> 13)::int, (next -> 14)::int)
    ), 'hex'), at, next
    FROM links, LATERAL (SELECT %(entries)s::jsonb -> (place + 1) AS next OFFSET 0) following
    WHERE next IS NOT NULL
), stored AS (
    INSERT INTO audit_log ({", ".join(COLUMNS)})
    SELECT seq, at, hash, entry ->> 0, entry ->> 1, entry ->> 2, (entry ->> 3)::int,
        (entry ->> 4)::int8, entry ->> 5, entry ->> 6, entry ->> 7, entry ->> 8,
        substr(%(bytes)b::bytea, (entry -> 13)::int + (entry -> 14)::int, (entry ->> 15)::int),
        entry ->> 9, entry ->> 10, (entry ->> 11)::int, (entry ->> 12)::int2
    FROM links WHERE place >= 0
), queued AS (
    INSERT INTO review_queue (model, seq, priority)
    SELECT waiting ->> 0, seq + 1 + (waiting -> 1)::int, (waiting ->> 2)::float8
    FROM links, jsonb_array_elements(%(waiting)s::jsonb) waiting WHERE place = -1
    RETURNING model
), counted AS (
    INSERT INTO review_counts SELECT model, count(*) FROM queued GROUP BY model
    ON CONFLICT (model) DO UPDATE SET waiting = review_counts.waiting + excluded.waiting
), moved AS (
    UPDATE audit_head SET seq = links.seq, hash = links.hash, at = links.at
    FROM links WHERE place >= 0 AND place = jsonb_array_length(%(entries)s::jsonb) - 1
    RETURNING links.hash
)
SELECT seq, hash, at, changes, ARRAY(SELECT retry_key FROM taken), (SELECT hash FROM moved)
FROM head
"""


def parameters(
    entries: Sequence[Entry], waiting: Waiting, at: str, changes: int, retry_keys: Collection[str]
) -> dict[str, Any]:
    """Each entry's columns are followed by where its hashed text and its content lie in `bytes`."""
    parts: list[bytes] = []
    described, start = [], 1
    for header, (commitment, salt, content, search) in entries:
        hashed = f"\0{header.text}\0{commitment or ''}".encode()
        size = None if content is None else len(content)
        described.append((*header.columns, commitment, salt, *search, start, len(hashed), size))
        parts += hashed, content or b""
        start += len(hashed) + (size or 0)
    queued = [
        (model, place, f"{priority:.17g}")
        for model, cases in waiting.items()
        for place, priority in cases
    ]
    return {
        "at": at,
        "changes": changes,
        "keys": list(retry_keys),
        "entries": orjson.dumps(described).decode(),
        "bytes": b"".join(parts),
        "waiting": orjson.dumps(queued).decode(),
    }
