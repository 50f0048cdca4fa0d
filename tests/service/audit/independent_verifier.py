"""Checks exports, checkpoints and evidence by the rules of docs/audit.md and docs/proof.md.

It imports nothing from whytree.
"""

import hashlib
import json
from base64 import b64decode
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

LINKED = "seq at kind actor model version subject retry_key details commitment".split()  # noqa: SIM905


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def expected_id(record):
    since_1970 = datetime.fromisoformat(record["at"]) - datetime(1970, 1, 1, tzinfo=UTC)
    millis, seq = since_1970 // timedelta(milliseconds=1), f"{record['seq']:012x}"
    return f"{millis:012x}7{seq[:3]}8{seq[3:]}{record['hash'][:6]}"


def is_linked(record, previous):
    values = [record[name] for name in LINKED]
    texts = ["" if value is None else str(value) for value in values]
    if "" in values or record["hash"] != sha256("\0".join([previous, *texts])):
        return False
    return str(record["id"]).replace("-", "") == expected_id(record)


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
        if record["seq"] != seq or not is_linked(record, previous):
            return False
        previous = record["hash"]
    for before, record in pairwise(records):
        if record["at"] < before["at"] and record["kind"] != "clock.corrected":
            return False
    if not all(personal_part_holds(record, records) for record in records):
        return False
    on_record = {(record["seq"], record["hash"]) for record in records}
    return bool(records) and all((each["seq"], each["hash"]) in on_record for each in receipts)


def signed_lines(note, public_key):
    """The lines of the note's text, or None unless the key has signed it."""
    name, key_id, key = public_key.split("+", 2)
    key = b64decode(key)
    assert (key[0], hashlib.sha256(f"{name}\n".encode() + key).hexdigest()[:8]) == (1, key_id)
    text, _, signatures = note.rpartition("\n\n")
    for dash, signer, encoded in map(str.split, signatures.splitlines()):
        signature = b64decode(encoded)
        if (dash, signer, signature[:4].hex()) == ("\u2014", name, key_id):
            with suppress(InvalidSignature):
                verifier = Ed25519PublicKey.from_public_bytes(key[1:])
                verifier.verify(signature[4:], f"{text}\n".encode())
                return text.split("\n")
    return None


def checkpoint_in(note, public_key):
    title, *lines = signed_lines(note, public_key) or [None]
    return dict(line.split(" ", 1) for line in lines) if title == "whytree checkpoint" else None


def agrees_with(lines, notes, public_key):
    checkpoints = [checkpoint_in(note, public_key) for note in notes]
    if not all(checkpoints):
        return False
    epochs = [int(each["epoch"].split()[0]) for each in checkpoints]
    latest = [each for each, epoch in zip(checkpoints, epochs, strict=True) if epoch == max(epochs)]
    heads = [each["head"].split(":") for each in latest]
    return is_intact(lines, [{"seq": int(seq), "hash": head} for seq, head in heads])


def evidence_holds(file, public_key):
    """All but the last rule, which needs the library."""
    evidence = json.loads(file)
    version, decision, *_ = records = evidence["records"]
    if not (checkpoint := checkpoint_in(evidence["checkpoint"], public_key)):
        return False
    statement = ["whytree evidence", f"log {checkpoint['log']}", f"head {checkpoint['head']}"]
    statement += [f"complete {evidence['complete_to']}"]
    statement += [f"record {each['seq']}:{each['hash']}" for each in records]
    return (
        signed_lines(evidence["statement"], public_key) == statement
        and all(is_linked(each, each["previous"]) for each in records)
        and all(each["erased_by"] is None and personal_part_holds(each, []) for each in records)
        and (decision["kind"], decision["id"]) == ("decision", evidence["decision_id"])
        and (version["kind"], version["model"]) == ("version.created", decision["model"])
        and version["version"] == decision["version"]
        and json.loads(version["details"])["digest"] == sha256(evidence["model"])
    )
