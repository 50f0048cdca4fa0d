"""Erasure by reference and by id."""

import random
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
from sqlalchemy import select

from tests.service.decisions.loans import APPROVED, DECLINED, REFUSED, Desk, ids, retry
from tests.support.api import body_of, eventually, refusal, serving
from tests.support.databases import on_disk
from whytree.service.compliance.verification import verify_database, verify_export
from whytree.service.log import export, search
from whytree.service.log.tables import records
from whytree.service.schemas.audit import Receipt
from whytree.service.schemas.decisions import RecordedDecision


def erase(api, **target):
    return body_of(api.post("/v1/erasures", json=target))


def test_after_an_erasure_the_chain_verifies_and_no_route_tells(api):
    desk, other = Desk(api), Desk(api)
    row = {**DECLINED, "debt": 61.2345, "name": "Private Name"}
    decision = desk.decide(row, retry("k"), reference="private-reference")
    override = body_of(desk.override(decision, "Private reason"), 201)
    refused = other.post({**REFUSED, "debt": "Private text"}, reference="private-reference").json()
    bystander = desk.decide(APPROVED, reference="bystander")
    path = f"/v1/decisions/{decision['id']}"

    def all_that_is_told():
        routes = [path, "/v1/decisions", "/v1/audit/export", "/v1/audit/events"]
        routes += ["/v1/decisions/export", "/v1/decisions/export?format=csv"]
        return "".join(api.get(route).raise_for_status().text for route in routes).lower()

    secrets = ["private", "61.2345", "home is rent", "too much debt", "decline"]
    assert all(secret in all_that_is_told() for secret in secrets)
    answer = erase(api, reference="private-reference")

    assert sorted(answer["ids"]) == sorted(ids([decision, override, refused]))
    assert answer["notices"][0]["code"] == "datasets_not_searched"
    told = all_that_is_told()
    assert [secret for secret in secrets if secret in told] == []
    found = RecordedDecision.model_validate(desk.get(decision))
    assert (found.erased, found.row, found.path, found.overrides) == (True, None, None, [])
    assert desk.search(reference="private-reference") == desk.search(decision="decline") == []
    assert desk.get(bystander)["row"] == APPROVED
    for response in (
        api.post(f"{path}/replay"),
        api.get(f"{path}/explain"),
        desk.override(decision),
        desk.post(row, retry("k"), reference="private-reference"),
    ):
        refusal(response, 410, "erased")
    assert verify_database(api.service.db, [Receipt(**decision["audit"])]).ok


def test_erased_bytes_leave_the_sqlite_files(sqlite):
    """Records of many sizes, erased in any order, so that pages split and spill over."""
    seeded = random.Random(5)
    people = [f"{seeded.getrandbits(48):012x}" for _ in range(600)]
    sizes = [0, 10, 700, 3000, 9000]
    rows = [{**DECLINED, "note": name * (1 + seeded.choice(sizes) // 12)} for name in people]
    with sqlite.database() as settings, serving(settings) as api:
        desk = Desk(api)
        desk.decide_all(
            rows, references=[name if n % 20 == 0 else "most" for n, name in enumerate(people)]
        )
        with api.service.db.read() as conn:
            salts = conn.scalars(select(records.c.salt).where(records.c.salt.is_not(None))).all()
        assert people[0].encode() in on_disk(settings)

        for name in seeded.sample(people[::20], 30):
            assert erase(api, reference=name)["erased"] == 1
            assert name.encode() not in on_disk(settings)
        assert erase(api, reference="most")["erased"] == 570
        left = on_disk(settings)
        traces = [*people, *salts, "home is rent"]
        assert [trace for trace in traces if trace.encode() in left] == []
        assert verify_database(api.service.db).ok


def test_the_documented_scrub_takes_erased_bytes_out_of_postgres(postgres):
    manual = (Path(__file__).parents[3] / "docs" / "audit.md").read_text()
    scrub = re.search(r"```sql\n(.*?)\n```", manual, re.DOTALL)[1].splitlines()
    in_files = """
        SELECT relname FROM pg_class WHERE relname IN ('audit_log', 'pg_statistic')
        AND position('Private' IN pg_read_binary_file(pg_relation_filepath(oid))) > 0
    """
    with (
        postgres.database() as settings,
        serving(settings) as api,
        psycopg.connect(settings.database_url.get_secret_value(), autocommit=True) as conn,
    ):
        Desk(api).decide_all([{**DECLINED, "name": "Private"}] * 2, references=["a", "b"])
        conn.execute("ANALYZE audit_log")
        notices = erase(api, reference="a")["notices"] + erase(api, reference="b")["notices"]
        conn.execute("CHECKPOINT")
        assert "old_row_versions" in [notice["code"] for notice in notices]
        assert conn.execute(in_files).fetchall() == [("audit_log",)]

        def is_scrubbed():  # a transaction of another test may keep the old versions for a moment
            for statement in scrub:
                conn.execute(statement)
            return not conn.execute(in_files).fetchall()

        eventually(is_scrubbed)
        assert verify_database(api.service.db).ok


def test_an_erasure_that_a_reader_keeps_on_disk_says_so(sqlite, monkeypatch):
    monkeypatch.setattr("whytree.service.infra.database.PURGE_ATTEMPTS", 1)
    with sqlite.database() as settings, serving(settings) as api:
        Desk(api).decide(reference="private-reference")
        with closing(sqlite3.connect(settings.url.database)) as reader:
            reader.execute("BEGIN").execute("SELECT count(*) FROM audit_log")
            response = api.post("/v1/erasures", json={"reference": "private-reference"})
        refusal(response, 503, "erasure_incomplete")
        erase(api, reference="private-reference")
        assert b"private-reference" not in on_disk(settings)


def test_an_erasure_reaches_only_what_it_names(desk):
    other = Desk(desk.api)
    first, second = desk.decide_all([DECLINED] * 2, references=["1001"] * 2)
    elsewhere, refused = other.decide(reference="1001"), desk.post(REFUSED).json()

    assert erase(desk.api, decision_id=first["id"])["ids"] == [first["id"]]
    assert erase(desk.api, decision_id=first["id"])["erased"] == 0
    assert erase(desk.api, decision_id=refused["id"])["ids"] == [refused["id"]]
    assert erase(desk.api, reference=1001, model=desk.name)["ids"] == [second["id"]]
    assert not other.get(elsewhere)["erased"]
    for body in ({}, {"reference": "1001", "decision_id": elsewhere["id"]}, {"model": other.name}):
        refusal(desk.api.post("/v1/erasures", json=body), 422, "invalid_request")
    misspelt = desk.api.post("/v1/erasures", json={"reference": "1001", "model": "laons"})
    refusal(misspelt, 404, "model_not_found")


def test_an_erasure_during_an_export_or_a_verification_spoils_neither(desk, monkeypatch):
    monkeypatch.setattr(search, "STREAMED_PAGE", 2)
    db = desk.api.service.db

    desk.decide(reference="during export")
    pages = export.json_lines(db)
    first = next(pages)
    event = erase(desk.api, reference="during export")["audit"]
    assert verify_export(b"".join([first, *pages]).splitlines(), [Receipt(**event)]).ok

    desk.decide(reference="during verification")
    chores = [lambda: erase(desk.api, reference="during verification"), lambda: Desk(desk.api)]
    assert verify_database(db, progress=lambda _: chores and chores.pop(0)()).ok
    assert chores == []
