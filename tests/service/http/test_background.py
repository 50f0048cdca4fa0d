"""A heavy request is answered by the background process, as the server itself would answer it."""

import gzip
import json
import os
import signal
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.service.decisions.loans import APPROVED, DECLINED, loan_model, retry
from tests.service.http.raw import KEY, connected, head
from tests.support.api import body_of, eventually
from tests.support.credit import publish_model
from tests.support.processes import Server
from whytree.service.infra.database import Database
from whytree.service.infra.limits import MIB, Limits

PATH = "/v1/models/loans"
JSON = {"Content-Type": "application/json"}
ROWS = [row | {"note": "n" * 4000} for row in [APPROVED, DECLINED] * 150]  # over a MiB


def background_of(server):
    found = []
    for children in Path(f"/proc/{server.process.pid}/task").glob("*/children"):
        with suppress(OSError):  # a thread may end meanwhile
            found += map(int, children.read_text().split())
    return found


def is_running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"


@pytest.fixture(scope="module")
def server(backend):
    with backend.database(limits=Limits(answer_bytes=8 * MIB)) as settings:
        with closing(Database(settings)) as db:
            publish_model(db, loan_model(), "loans")
        with Server(settings, "--no-worker") as started:
            yield started


def decided(api):
    lines = api.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("whytree_decisions_t"))


def test_a_large_batch_is_decided_there_recorded_once_and_counted(server):
    api, batch = server.api, f"{PATH}/predict/batch"
    light = body_of(api.post(batch, json={"rows": ROWS[:2]}))["results"]
    assert background_of(server) == []

    body = json.dumps({"rows": ROWS}).encode()
    first = api.post(batch, content=body, headers=retry("large"))
    again = api.post(batch, content=iter([body[:9], body[9:]]), headers=retry("large"))
    (process,) = background_of(server)
    assert b"MALLOC_TRIM_THRESHOLD_" not in Path(f"/proc/{process}/environ").read_bytes()
    assert body_of(first) == body_of(again)
    assert again.headers["idempotent-replayed"] == "true"
    assert [r["path"] for r in first.json()["results"]] == [r["path"] for r in light] * 150
    assert api.audit_head() == first.json()["results"][-1]["audit"]
    eventually(lambda: decided(api) > 2)
    assert decided(api) == 302


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("predict/batch", {"rows": [], "references": [""] * 10**6}, 422, "references.0"),
        ("predict/batch", {"rows": [{}] * 10**6}, 413, "BATCH_ROWS"),
        ("predict/batch", {"rows": ROWS * 8}, 413, "ANSWER_BYTES"),
        ("predict/batch", {f"{n}": 0 for n in range(300_000)}, 422, "100,000 values"),
        ("predict", {"row": {"debt": "1" * 10**6 + "x", "home": "own"}}, 422, "must be a number"),
        ("jobs", {"rows": [0] * 10**6, "target": "y"}, 422, "rows.0"),
        ("jobs", {"dataset_id": "a", "target": "y", "ignore": [0] * 10**6}, 422, "100,000 values"),
        ("jobs", {"dataset_id": "a", "target": "y" * 3 * 10**6}, 422, "2,000,000 characters"),
    ],
    ids=range(8),
)
def test_a_request_of_very_many_faults_gets_one_short_refusal(server, route, body, status, cause):
    answer = server.api.post(f"{PATH}/{route}", json=body)
    assert cause in body_of(answer, status)["detail"]
    assert len(answer.content) < 1000


def test_a_compressed_request_is_weighed_once_it_is_expanded(server):
    columns = {"debt": [10] * 3, "home": ["own"] * 3}
    inputs = [{"name": n, "shape": [3], "datatype": "BYTES", "data": d} for n, d in columns.items()]
    body = gzip.compress(json.dumps({"inputs": inputs}).encode() + b" " * 2 * MIB)
    headers = {"Content-Encoding": "gzip"}
    answer = body_of(server.api.post("/v2/models/loans/infer", content=body, headers=headers))
    assert answer["outputs"][1]["data"] == ["approve"] * 3


def test_a_small_file_that_proves_heavy_is_sent_on_whole(server):
    body_of(server.api.post(f"{PATH}/predict", json={"row": APPROVED, "reference": "packed"}))
    file = gzip.compress(b"reference,value\npacked,good\n")
    assert body_of(server.api.post(f"{PATH}/outcomes/file", content=file))["recorded"] == 1


def test_a_large_body_that_never_ends_does_nothing(server):
    before = server.api.audit_head()
    with connected(server.api) as wire:
        wire.send(head(f"{PATH}/suspend", KEY, f"Content-Length: {3 * MIB}") + b"{}".ljust(2 * MIB))
    eventually(lambda: 'status="499"' in server.api.get("/metrics").text)
    assert server.api.audit_head() == before


def test_its_death_costs_only_its_requests_and_it_ends_with_the_server(server):
    api, request = server.api, {"rows": ROWS}
    body_of(api.post(f"{PATH}/predict/batch", json=request))
    (first,) = background_of(server)
    os.kill(first, signal.SIGTERM)  # as systemd does, before the server has drained
    body_of(api.post(f"{PATH}/predict/batch", json=request))
    assert background_of(server) == [first]
    os.kill(first, signal.SIGSTOP)
    with connected(api) as wire:
        wire.send(head(f"{PATH}/predict/batch", KEY, f"Content-Length: {2 * MIB}"))
        for _ in range(20):
            body_of(api.post(f"{PATH}/predict", json={"row": APPROVED}))
        os.kill(first, signal.SIGKILL)
        status, _, problem = wire.response()
    assert (status, problem["code"]) == (503, "background_stopped")

    eventually(lambda: not is_running(first))
    body_of(api.post(f"{PATH}/predict/batch", json=request))
    (second,) = background_of(server)
    server.process.kill()
    eventually(lambda: not is_running(second))
