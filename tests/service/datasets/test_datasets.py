"""Uploading, reading back and deleting datasets."""

import gzip
import hashlib
import signal
import struct
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sqlalchemy import func, select

from tests.service.reading.files import accounts, parquet, rows_of, workbook
from tests.support.api import body_of, refusal, serving
from tests.support.credit import CSV, FRAME
from tests.support.databases import on_disk
from whytree.service.datasets import chunks, packing, store, uploads
from whytree.service.datasets.tables import dataset_chunks, datasets


@pytest.fixture(scope="module")
def api(shared_api):
    return shared_api


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(packing, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2000)


def upload(api, content, **params):
    return api.post("/v1/datasets", content=content, params=params)


def stored(db):
    with db.read() as conn:
        count = select(func.count())
        return [conn.scalar(count.select_from(table)) for table in (datasets, dataset_chunks)]


def events(api, kind):
    return body_of(api.get("/v1/audit/events", params={"kind": kind}))["items"]


def test_an_upload_echoes_what_was_understood_and_is_on_the_log(api):
    content = "age;day;ok;y\n31;2024-01-31;true;Good\nNA;;false;good\n5,5;;true;good\n"
    dataset = body_of(upload(api, content, name="echo"), 201)
    assert dataset["rows"] == 3
    columns = [dict(column) for column in dataset["columns"]]
    readings = [column.pop("reading") for column in columns]
    assert (readings[0]["missing"], readings[-1]) == (["na"], None)
    assert columns == [
        {"name": "age", "type": "number", "missing": 1},
        {"name": "day", "type": "date", "missing": 2},
        {"name": "ok", "type": "boolean", "missing": 0},
        {"name": "y", "type": "category", "missing": 0},
    ]
    assert [notice["code"] for notice in dataset["notices"]] == ["missing_words", "labels_merged"]
    assert body_of(api.get(f"/v1/datasets/{dataset['id']}")) == dataset
    assert body_of(api.get("/v1/datasets", params={"name": "echo"}))["items"] == [dataset]
    first = body_of(api.get(f"/v1/datasets/{dataset['id']}/rows"))["items"][0]
    assert first == {"age": 31, "day": "2024-01-31", "ok": True, "y": "good"}
    assert dataset["hash"] in str(events(api, "dataset.uploaded"))


def test_every_way_of_sending_a_table_stores_the_same_one(api):
    table = accounts()
    text = table.write_csv().encode()
    responses = [
        api.post("/v1/datasets", files={"file": ("a.csv", text)}),
        upload(api, iter([text[:100], text[100:]])),
        upload(api, gzip.compress(text)),
        upload(api, parquet(table)),
        api.post("/v1/datasets", files={"file": ("a.xlsx", workbook(one=rows_of(table)))}),
    ]
    for response in responses:
        dataset = body_of(response, 201)
        assert dataset["hash"] == packing.content_hash(table)
        assert_frame_equal(store.load_frame(api.service.db, dataset["id"]), table)


def test_a_large_file_is_read_in_another_process_to_the_same_table(api):
    table = pl.concat([FRAME] * 10)
    assert_frame_equal(store.load_frame(api.service.db, api.upload(table)), table)


def test_a_reader_process_is_kept_only_after_a_small_file_that_it_read_whole(api, monkeypatch):
    def reader_after(content, status=201):
        body_of(upload(api, content), status)
        return next((reader.process for reader in uploads._Reader._spare.queue), None)

    packed = gzip.compress(b"a,b\n1,x\n2,y\n")
    kept = reader_after(packed)
    assert reader_after(workbook(one=[["c"], [3]])) is kept
    for table in (FRAME, FRAME[:10, :3]):
        assert_frame_equal(store.load_frame(api.service.db, api.upload(parquet(table))), table)
    assert (reader_after(packed), kept.poll()) == (kept, None)

    kept.kill()  # as the system may, when memory runs out
    kept.wait()
    assert (second := reader_after(packed)) not in (kept, None)
    assert (reader_after(packed[:-9], 422), second.poll()) == (None, -signal.SIGKILL)
    monkeypatch.setattr(uploads, "KEPT_CELLS", 3)
    assert reader_after(packed) is None


def test_options_travel_in_the_query_string(api):
    content = "a:b;when;zip\n1.250;31|01|2024 10:30;10115\nTotal;;\n"
    options = {"formats": ["a:b:,", "when:%d|%m|%Y %H:%M"], "types": "zip:category"}
    dataset = body_of(upload(api, content, **options, skip_lines=3), 201)
    rows = body_of(api.get(f"/v1/datasets/{dataset['id']}/rows"))["items"]
    assert rows == [{"a:b": 1250, "when": "2024-01-31T10:30:00", "zip": "10115"}]
    assert (
        "decimals" in refusal(upload(api, content, decimals=","), 422, "invalid_request")["detail"]
    )


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ({"content": b""}, "empty_table"),
        ({"content": b"a,b\n1,2\n3\n"}, "ragged_row"),
        ({"content": CSV * 3 + b"1,2\n"}, "ragged_row"),
        ({"content": parquet(FRAME)[:-50]}, "unreadable_file"),
        ({"files": {"upload": ("a.csv", CSV)}}, "bad_form"),
    ],
    ids=["empty", "ragged", "ragged and large", "cut short", "wrong part"],
)
def test_a_refused_file_leaves_nothing(api, request_, code):
    before = stored(api.service.db), api.audit_head()
    refusal(api.post("/v1/datasets", **request_), 422, code)
    assert (stored(api.service.db), api.audit_head()) == before


def test_rows_come_in_pages_across_blocks(api, small_chunks):
    table = FRAME.head(50)
    path, rows, cursor = f"/v1/datasets/{api.upload(table)}/rows", [], "0"
    while cursor:
        page = body_of(api.get(path, params={"cursor": cursor, "limit": 7}))
        rows, cursor = rows + page["items"], page["next"]
    assert rows == table.to_dicts()
    assert body_of(api.get(path, params={"cursor": 50})) == {"items": [], "next": None}


def test_datasets_are_listed_newest_first(api):
    made = [api.upload(b"a,b\n1,x\n", name="weekly") for _ in range(3)]
    first = body_of(api.get("/v1/datasets", params={"name": "weekly", "limit": 2}))
    second = body_of(api.get("/v1/datasets", params={"name": "weekly", "cursor": first["next"]}))
    assert [dataset["id"] for dataset in first["items"] + second["items"]] == made[::-1]
    with api.service.db.read() as conn:
        assert store.newest(conn, "weekly").id == made[-1]


def test_an_upload_that_breaks_off_leaves_nothing(api, small_chunks):
    def blocks():
        yield next(packing.blocks(FRAME))
        raise EOFError

    db, before = api.service.db, stored(api.service.db)
    with pytest.raises(EOFError):
        store.save_blocks(db, packing.contents(FRAME, []), blocks(), None, "tests")
    assert stored(db) == before


def test_what_a_crash_left_is_swept_but_not_an_upload_under_way(api, monkeypatch):
    db = api.service.db
    api.upload(CSV)
    before = stored(db)
    chunks.write(db, "crashed", packing.blocks(FRAME))
    store.sweep(db)
    assert stored(db) != before
    monkeypatch.setattr(chunks, "ABANDONED_AFTER", timedelta(0))
    store.sweep(db)
    assert stored(db) == before


def test_a_deleted_dataset_is_gone_and_its_versions_keep_its_hash(api):
    rows = b"x,y\n" + b"1,a\n2,b\n3,\n" * 10
    dataset = body_of(upload(api, rows), 201)
    job = api.train("kept", dataset_id=dataset["id"], target="y", params={"pruning": "none"})
    path = f"/v1/datasets/{dataset['id']}"
    assert api.delete(path).status_code == 204
    for response in (api.get(path), api.get(f"{path}/rows"), api.delete(path)):
        refusal(response, 404, "dataset_not_found")
    version = body_of(api.get(f"/v1/models/kept/versions/{job['version']}"))
    assert version["dataset_hash"] == dataset["hash"]
    assert any("10 " in notice["message"] for notice in version["notices"])  # rows without a target
    assert dataset["hash"] in str(events(api, "dataset.deleted"))


def test_a_deleted_datasets_bytes_leave_the_files(sqlite):
    secrets = [b"Qz7Lk2Vw9Xp4", b"Mj3Hd8Rt5Yb1"]  # in the rows, and in a notice
    with sqlite.database() as settings, serving(settings) as api:
        dataset = api.upload(b"a,b\n%s,%s\nx,%s\n" % (*secrets, secrets[1].upper()))
        assert [secret in on_disk(settings) for secret in secrets] == [True, True]
        api.delete(f"/v1/datasets/{dataset}")
        assert [secret in on_disk(settings) for secret in secrets] == [False, False]


def test_the_hash_is_as_documented():
    """Lineage keeps these hashes for good, so the recipe must never change."""
    frame = pl.DataFrame({"n": [7, None], "x": [0.5, 1.5], "t": ["é", "ab"], "b": [True, False]})
    parts = [
        b'["n","integer",2]\x40' + struct.pack("<q", 7),
        b'["x","number",2]\x00' + struct.pack("<2d", 0.5, 1.5),
        b'["t","category",2]\x00' + struct.pack("<2q", 2, 2) + "éab".encode(),
        b'["b","boolean",2]\x00' + struct.pack("<2q", 1, 0),
    ]
    assert packing.content_hash(frame) == hashlib.sha256(b"".join(parts)).hexdigest()
