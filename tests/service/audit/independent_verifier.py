"""Checks an export by the six rules of docs/audit.md. It imports nothing from whytree."""

import hashlib
import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise

LINKED = "seq at kind actor model version subject retry_key details commitment".split()  # noqa: SIM905


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def expected_id(record):
    since_1970 = datetime.fromisoformat(record["at"]) - datetime(1970, 1, 1, tzinfo=UTC)
    millis, seq = since_1970 // timedelta(milliseconds=1), f"{record['seq']:012x}"
    return f"{millis:012x}7{seq[:3]}8{seq[3:]}{record['hash'][:6]}"


def personal_part_holds(record, records):
    salt, content, erased_by = record["salt"], record["content"], record["erased_by"]
    if salt is not None and content is not None:
        is_committed = len(salt) == 32 and sha256(salt + content) == record["commitment"]
        return is_committed and erased_by is None
    if salt is not None or content is not None:
        return False
    if record["commitment"] is None or erased_by is None:
        return record["commitment"] is None and erased_by is None
    if not record["seq"] < erased_by <= len(records):
        return False
    event = records[erased_by - 1]
    return event["kind"] == "erasure" and record["id"] in json.loads(event["details"])["ids"]


def is_intact(lines, receipts=()):
    records = [json.loads(line) for line in lines]
    previous = "0" * 64
    for seq, record in enumerate(records, 1):
        values = [record[name] for name in LINKED]
        texts = ["" if value is None else str(value) for value in values]
        previous = sha256("\0".join([previous, *texts]))
        if record["seq"] != seq or "" in values or record["hash"] != previous:
            return False
        if str(record["id"]).replace("-", "") != expected_id(record):
            return False
    for before, record in pairwise(records):
        if record["at"] < before["at"] and record["kind"] != "clock.corrected":
            return False
    if not all(personal_part_holds(record, records) for record in records):
        return False
    on_record = {(record["seq"], record["hash"]) for record in records}
    return bool(records) and all((each["seq"], each["hash"]) in on_record for each in receipts)
