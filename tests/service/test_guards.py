"""Input past a limit is refused, and bad input harms nobody else."""

import csv
import gzip
import io
import json
import resource
import socket
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

from tests.service.reading.files import parquet, refused, workbook
from tests.support.api import body_of, eventually, refusal, serving
from tests.support.credit import ROWS, publish_model
from tests.support.databases import ADMIN_KEY
from tests.support.processes import Server
from whytree.service.http.bodies import parse_json
from whytree.service.infra.database import Database
from whytree.service.infra.limits import GIB, MIB, Limits
from whytree.service.schemas.problem import Problem

PREDICT = "/v1/models/credit/predict"
JSON = {"Content-Type": "application/json"}
TIGHT = Limits(
    row_bytes=2000, body_bytes=5000, upload_bytes=9000, rows=5, columns=3, nesting=4, uploads=1
)


@pytest.fixture(scope="module")
def tight(sqlite):
    with sqlite.database(limits=TIGHT) as settings, serving(settings) as api:
        publish_model(api.service.db)
        yield api


def begin_upload(api, length, key=ADMIN_KEY):
    """A connection that has announced an upload and sent none of it."""
    connection = socket.create_connection((api.base_url.host, api.base_url.port), timeout=60)
    head = f"POST /v1/datasets HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {key}\r\n"
    connection.sendall(f"{head}Content-Length: {length}\r\n\r\n".encode())
    return connection


@pytest.mark.parametrize("is_declared", [True, False])
@pytest.mark.parametrize(
    ("path", "limit"),
    [
        (PREDICT, "row_bytes"),
        (f"{PREDICT}/batch", "body_bytes"),
        ("/v1/models/credit/jobs", "body_bytes"),
        ("/v1/datasets", "upload_bytes"),
    ],
)
def test_a_body_past_its_limit_is_refused(tight, path, limit, is_declared):
    body = b" " * getattr(TIGHT, limit)
    assert tight.post(path, content=body).status_code == 422
    response = tight.post(path, content=body + b" " if is_declared else iter([body, b" "]))
    assert limit.upper() in refusal(response, 413, "too_large")["detail"]


@pytest.mark.parametrize(("length", "key", "status"), [(GIB, ADMIN_KEY, 413), (10, "wrong", 401)])
def test_a_refusal_does_not_wait_for_the_body(tight, length, key, status):
    with begin_upload(tight, length, key) as connection:
        assert connection.recv(12) == b"HTTP/1.1 %d" % status


def test_uploads_past_the_limit_are_refused_until_one_ends(tight):
    def status():
        return tight.post("/v1/datasets", content=b"").status_code

    with begin_upload(tight, 100):
        tight.get("/v1/keys")  # by now the server has taken it up
        eventually(lambda: status() == 429)
    eventually(lambda: status() == 422)


@pytest.mark.parametrize(
    "save",
    [
        pl.DataFrame.write_csv,
        pl.DataFrame.write_ndjson,
        parquet,
        lambda frame: workbook(one=[frame.columns, *frame.rows()]),
    ],
    ids=["csv", "jsonl", "parquet", "xlsx"],
)
def test_rows_and_columns_are_limited_in_every_format(save):
    long = pl.DataFrame({"a": range(6), "b": "x"})
    wide = pl.DataFrame({name: [1, 2] for name in "abcd"})
    assert "5 rows" in refused(save(long), "too_large", limits=TIGHT)
    assert "3 columns" in refused(save(wide), "too_large", limits=TIGHT)


def test_too_many_rows_are_a_413(tight):
    refusal(tight.post("/v1/datasets", content=b"a,b\n" + b"1,x\n" * 6), 413, "too_large")
    body_of(tight.post("/v1/datasets", content=b"a,b\n" + b"1,x\n" * 5), 201)


def test_sparse_rows_and_endless_lines_are_refused():
    sparse = "\n".join(json.dumps({f"c{row % 2000}": 1}) for row in range(20_000))
    assert "expands" in refused(sparse, "too_large")
    assert "a line of more than" in refused("a,b\n" + "x" * 5 * MIB, "too_large")


@pytest.mark.parametrize("beside", [[], [{"a": "[{"}] * 9, [{}] * 9])
def test_nesting_is_measured_exactly_whatever_lies_beside_it(beside):
    limits = Limits(nesting=4)
    parse_json(json.dumps([*beside, [{"a": []}]]).encode(), limits)
    with pytest.raises(Problem, match="more than 4 deep"):
        parse_json(json.dumps([*beside, [{"a": [[]]}]]).encode(), limits)


BAD_VALUES = {
    "nul": '"a\\u0000b"',
    "lone surrogate": '"\\ud800"',
    "nan": "NaN",
    "huge float": "1e999",
    "huge integer": "9" * 5000,
    "large integer": "9" * 30,
    "nested": "[" * 100 + "]" * 100,
    "deeply nested": "[" * 100_000 + "]" * 100_000,
}


@pytest.fixture(scope="module")
def served(shared_api):
    publish_model(shared_api.service.db)
    return shared_api


def assert_harms_no_other_request(served, value):
    """Sends the JSON `value` in the place of each "@", beside a good request."""
    row = ROWS[0]
    bad = [
        (PREDICT, {"row": {**row, "age": "@"}}),
        (PREDICT, {"row": {**row, "purpose": "@"}}),
        (PREDICT, {"row": {**row, "extra": "@"}}),
        (PREDICT, {"row": row, "reference": "@"}),
        (PREDICT, {"row": row, "version": "@"}),
        (f"{PREDICT}/batch", {"rows": [row, {**row, "age": "@"}], "references": ["@", "b"]}),
        ("/v1/models/credit/explain", {"row": {**row, "age": "@"}}),
        ("/v1/models/other/jobs", {"rows": [{"x": "@", "y": "a"}, {"y": "b"}], "target": "y"}),
        ("/v1/datasets", [{"x": "@", "y": "a"}]),
        ("/v1/keys", {"name": "@", "scopes": ["read"]}),
        ("/v1/erasures", {"reference": "@"}),
    ]

    def send(path, body):
        return served.post(path, content=json.dumps(body).replace('"@"', value), headers=JSON)

    with ThreadPoolExecutor(4) as pool:
        pairs = [(pool.submit(send, *r), pool.submit(send, PREDICT, {"row": row})) for r in bad]
    for (path, _), (poisoned, good) in zip(bad, pairs, strict=True):
        assert poisoned.result().status_code < 500, (path, value[:20], poisoned.result().text)
        json.loads(poisoned.result().text, parse_constant=pytest.fail)
        body_of(served.get(f"/v1/decisions/{body_of(good.result())['id']}"))


def test_bad_values_harm_no_other_request_and_leave_the_log_whole_and_readable(served):
    for value in BAD_VALUES.values():
        assert_harms_no_other_request(served, value)
    for path in ("decisions?limit=1000", "decisions/export", "audit/events", "audit/export"):
        assert served.get(f"/v1/{path}").status_code == 200
    job = body_of(served.post("/v1/audit/verify"), 202)
    for other in body_of(served.get("/v1/jobs", params={"model": "other"}))["items"]:
        served.post(f"/v1/jobs/{other['id']}/cancel")
    served.run_jobs()
    assert body_of(served.get(f"/v1/jobs/{job['id']}"))["result"]["ok"]


@pytest.mark.parametrize("address", ["/v1/datasets/a%00b", "/v1/decisions?reference=a%00b"])
def test_nul_in_an_address_is_refused(served, address):
    refusal(served.get(address), 422, "nul_character")


def test_an_escaped_backslash_is_not_a_nul(served):
    body_of(served.post("/v1/keys", json={"name": "a\\u0000", "scopes": ["read"]}), 201)


def test_a_formula_stays_text_in_the_csv_export(served):
    body_of(served.post(PREDICT, json={"row": ROWS[0], "reference": "=1+1"}))
    export = served.get("/v1/decisions/export", params={"format": "csv", "reference": "=1+1"})
    cells = [cell for row in csv.reader(io.StringIO(export.text)) for cell in row]
    assert "'=1+1" in cells
    assert not any(cell.startswith("=") for cell in cells)


def test_a_negative_number_is_no_formula(served):
    body_of(served.post(PREDICT, json={"row": ROWS[0], "reference": "-1"}))
    export = served.get("/v1/decisions/export", params={"format": "csv", "reference": "-1"})
    assert [row["reference"] for row in csv.DictReader(io.StringIO(export.text))] == ["-1"]


def test_a_page_of_large_items_ends_early_and_loses_none(sqlite_api):
    notes = [f"{n}".ljust(100_000, "n") for n in range(100)]
    dataset = sqlite_api.upload(pl.DataFrame({"note": notes, "n": range(100)}))
    pages, cursor = [], "0"
    while cursor:
        page = body_of(sqlite_api.get(f"/v1/datasets/{dataset}/rows", params={"cursor": cursor}))
        pages.append([row["note"] for row in page["items"]])
        cursor = page["next"]
    assert [len(page) for page in pages] == [41, 41, 18]
    assert [note for page in pages for note in page] == notes


def files_that_expand():
    yield gzip.compress(b"a,b\n") + gzip.compress(b"1,x\n" * (4 * MIB)) * 600  # 10 GB

    file = io.BytesIO()
    pl.LazyFrame().select(x=pl.repeat(True, 51_000_000)).sink_parquet(file)
    yield file.getvalue()
    yield parquet(pl.select(x=pl.repeat("x" * 50_000, 10_000, dtype=pl.Categorical)))

    file = io.BytesIO(workbook(one=[["a", "b"], [1, 2]]))
    with (
        zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        book.open("xl/padding.xml", "w") as part,
    ):
        for _ in range(130):
            part.write(b" " * MIB)
    yield file.getvalue()
    yield workbook(one=[["a", "b"], *[[]] * 1_000_000, [None] * 16_000 + [1]])  # two far corners


@pytest.mark.skipif(sys.platform != "linux", reason="capping another process needs prlimit")
def test_under_a_memory_cap_what_is_too_large_is_refused_while_predict_answers(sqlite):
    with sqlite.database(limits=Limits(upload_bytes=64 * MIB)) as settings:
        with closing(Database(settings)) as db:
            publish_model(db)
        with Server(settings, "--no-worker") as server, ThreadPoolExecutor(1) as pool:
            api, pid = server.api, server.process.pid
            body_of(api.post(PREDICT, json={"row": ROWS[0]}))
            resource.prlimit(pid, resource.RLIMIT_DATA, (memory(pid, "VmData") + GIB,) * 2)
            before = memory(pid, "VmHWM")
            oversized = (b"1,x\n" * MIB for _ in range(32))
            for content in (oversized, *files_that_expand()):
                upload = pool.submit(api.post, "/v1/datasets", content=content)
                eventually(
                    lambda u=upload: body_of(api.post(PREDICT, json={"row": ROWS[0]})) and u.done()
                )
                refusal(upload.result(), 413, "too_large")
            assert memory(pid, "VmHWM") - before < 48 * MIB


def memory(pid, figure):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{figure}:")[1].split()[0]) << 10
