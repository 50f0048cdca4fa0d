"""Tampering with the database or an export is found, and located."""

import json
from contextlib import closing

import pytest
from sqlalchemy import select, text

from tests.service.audit.edits import edited, rehashed, replace_log, rows_of
from tests.service.audit.independent_verifier import is_intact
from tests.service.decisions.loans import APPROVED, FALLBACK, REFUSED, Desk, retry
from tests.support.api import body_of
from whytree.service.compliance.verification import verify_database, verify_export
from whytree.service.infra.database import Database
from whytree.service.log import chain, export
from whytree.service.log.tables import records
from whytree.service.registry.tables import version_chunks
from whytree.service.schemas.audit import Receipt


@pytest.fixture(scope="module")
def history(shared_api):
    """The rows of a log that has every shape of record."""
    desk = Desk(shared_api)
    kept = desk.decide(FALLBACK, retry("k"), reference='Zoë "K" \u2028 😀')
    desk.override(kept)
    desk.post(REFUSED)
    desk.decide(APPROVED, reference="leaves")
    desk.decide(APPROVED, reference="leaves")
    body_of(shared_api.post("/v1/erasures", json={"reference": "leaves"}))
    desk.decide()
    return rows_of(shared_api.service.db)


@pytest.fixture
def db(shared_api, history):
    """The database, which is put back as it was afterwards."""
    yield shared_api.service.db
    replace_log(shared_api.service.db, history, move_head=True)


@pytest.fixture(scope="module")
def lines(shared_api, history):
    return shared_api.get("/v1/audit/export").content.splitlines()


def renumbered(rows):
    return [row | {"seq": seq} for seq, row in enumerate(rows, 1)]


def receipt(row):
    return Receipt(seq=row["seq"], hash=row["hash"])


def seq_of(history, kind):
    return next(row["seq"] for row in history if row["kind"] == kind)


def other_values(column, value):
    """A slightly different value, and the swap between null and the least that is not."""
    empty = column.type.python_type()
    if value is None:
        return [empty]
    if isinstance(value, int):
        changed = value + 100 if column.name == "seq" else value + 1
    else:
        changed = value + (b" " if isinstance(value, bytes) else " ")
    return [changed, None] if column.nullable else [changed]


def test_an_untouched_log_verifies_three_ways(db, history, lines):
    receipts = [receipt(row) for row in history]
    for found in verify_database(db, receipts), verify_export(lines, receipts):
        assert (found.ok, found.checked, found.head) == (True, len(history), receipts[-1])
    assert is_intact(lines, [each.model_dump() for each in receipts])


def test_a_change_to_any_column_of_any_record_is_located(db, history):
    for row in history:
        for column in records.c:
            for value in other_values(column, row[column.name]):
                with edited(db, records, {"seq": row["seq"]}, **{column.name: value}):
                    found = verify_database(db)
                assert found.first_bad_seq == row["seq"], (row["kind"], column.name, value, found)
    assert verify_database(db).ok


@pytest.mark.parametrize("value", ["CAST(x'ff' AS TEXT)", "x'00'", "'soon'", "1.5"])
def test_a_value_of_a_type_that_only_sqlite_would_take_is_located(sqlite, value):
    with sqlite.database() as settings, closing(Database(settings)) as db:
        for name in set(records.c.keys()) - {"seq"}:
            with edited(db, records, {"seq": 1}, **{name: text(value)}):
                assert verify_database(db).first_bad_seq == 1, name
                exported = b"".join(export.json_lines(db)).splitlines()
            assert verify_export(exported).ok == (name in chain.SEARCH_COLUMNS), name


def test_a_change_to_any_field_of_an_export_is_located(lines):
    for place, line in enumerate(lines):
        record = json.loads(line)
        for name, value in record.items():
            changed = 1 if value is None else value + (1 if isinstance(value, int) else "0")
            for other in {changed, None} - {value}:
                forged = [*lines[:place], json.dumps(record | {name: other}).encode()]
                forged += lines[place + 1 :]
                assert verify_export(forged).first_bad_seq == place + 1, (name, other)
                assert not is_intact(forged), (name, other)


def test_deleting_inserting_and_reordering_are_located(db, history, lines):
    for at in range(len(history)):
        without = history[:at] + history[at + 1 :]
        extra = history[-1] | {"actor": "intruder"}
        forgeries = [
            without,
            renumbered(without),
            renumbered([*history[:at], extra, *history[at:]]),
        ]
        if at + 1 < len(history):
            swapped = [*history[:at], history[at + 1], history[at], *history[at + 2 :]]
            forgeries.append(renumbered(swapped))
            assert verify_export(lines[:at] + lines[at + 1 :]).first_bad_seq == at + 1
        for rows in forgeries:
            replace_log(db, rows)
            assert verify_database(db).first_bad_seq == at + 1


def test_a_record_outside_the_chain_is_found(db, history):
    last = history[-1]
    replace_log(db, [last | {"seq": 0}, *history])
    assert verify_database(db).first_bad_seq == 1
    replace_log(db, rehashed([*history, last | {"seq": last["seq"] + 1}]))
    assert verify_database(db).first_bad_seq == last["seq"] + 1


def test_a_cut_tail_is_found_by_a_receipt(db, history, lines):
    last = receipt(history[-1])
    replace_log(db, history[:-1], move_head=True)

    assert verify_database(db).ok
    assert verify_database(db, [last]).first_bad_seq == last.seq
    assert verify_export(lines[:-1], [last]).first_bad_seq == last.seq
    assert is_intact(lines[:-1])
    assert not is_intact(lines[:-1], [last.model_dump()])


def test_a_full_rewrite_is_found_by_a_receipt(db, history):
    seq = seq_of(history, "override")
    forged = [row | {"actor": "someone else"} if row["seq"] == seq else row for row in history]
    replace_log(db, rehashed(forged), move_head=True)
    last = receipt(history[-1])

    assert verify_database(db, [receipt(history[seq - 2])]).ok
    assert verify_database(db, [last]).first_bad_seq == last.seq
    assert not verify_export(b"".join(export.json_lines(db)).splitlines(), [last]).ok


def test_blanking_a_record_without_an_erasure_event_is_located(db, history):
    seq, blank = (
        seq_of(history, "decision"),
        dict.fromkeys(("salt", "content", *chain.SEARCH_COLUMNS)),
    )
    for excuse in (None, 1, seq_of(history, "erasure"), history[-1]["seq"], 10**9):
        with edited(db, records, {"seq": seq}, **blank, erased_by=excuse):
            found = verify_database(db)
            exported = b"".join(export.json_lines(db)).splitlines()
        assert (found.first_bad_seq, verify_export(exported).first_bad_seq) == (seq, seq)
        assert "blanked" in found.reason
        assert not is_intact(exported)


def test_editing_a_stored_model_is_located_at_its_event(db, history):
    with db.read() as conn:
        content = conn.scalars(select(version_chunks.c.content)).one()
    with edited(db, version_chunks, {"version": 1}, content=content.replace(b"40.5", b"90.5")):
        assert verify_database(db).first_bad_seq == seq_of(history, "version.created")


@pytest.mark.parametrize("junk", [[], [b"not json"], [b"[]"], [b'{"seq": 1}']])
def test_what_is_no_export_does_not_verify(junk):
    assert verify_export(junk).first_bad_seq == 1


def test_the_format_is_pinned():
    """If this fails, logs that users have stored no longer verify."""
    header = chain.Header("decision", "Zoë", "credit", 3, details='{"asked":"live"}')
    at, commitment = "2027-01-02T08:15:00.123456Z", chain.commit_to("ab" * 16, b'{"row":{}}')
    linked = chain.link(chain.START_HASH, 1042, at, header, commitment)

    assert linked == "8df7bdfe271aca92f1a85fb2560de92c75c3035456d394b53cca322078bafa0f"
    assert chain.record_id(1042, at, linked) == "01a2d577-601b-7000-8000-0004128df7bd"
    assert chain.reference_key("application-1042") == "7712f4420e3792ffb76fe5dfd095b8f8f417e637"
