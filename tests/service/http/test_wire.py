"""HTTP as clients really send it, and as they should not."""

import itertools
import json
import random
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.service.decisions.loans import APPROVED, DECLINED, REFUSED, Desk, debt_only
from tests.service.http.raw import KEY, connected, head, in_chunks, post
from tests.support.api import body_of, serving
from tests.support.databases import ADMIN_KEY
from whytree.service.infra.limits import KIB, MIB, Limits

H2C = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk")
CHUNKED = "Transfer-Encoding: chunked"


@pytest.fixture
def desk(sqlite_api):
    return Desk(sqlite_api)


def predict(desk, row, *headers):
    return post(f"{desk.path}/predict", {"row": row}, *headers)


def test_pipelined_requests_are_answered_in_order(desk):
    rows = [APPROVED, REFUSED, DECLINED, APPROVED, DECLINED] * 30
    with connected(desk.api) as wire:
        wire.send(b"".join(predict(desk, row) for row in rows))
        bodies = [wire.response()[2] for _ in rows]

    decisions = [body.get("decision") for body in bodies]
    assert decisions == ["approve", None, "decline", "approve", "decline"] * 30
    seqs = [body["audit"]["seq"] for body in bodies]
    assert seqs == list(range(seqs[0], seqs[0] + len(rows)))


def test_a_connection_stays_open_until_the_caller_asks_to_close_it(desk):
    with connected(desk.api) as wire:
        wire.send(predict(desk, APPROVED))
        status, headers, body = wire.response()
        wire.send(predict(desk, APPROVED, "Connection: close"))
        last_status, last_headers, last_body = wire.response()
        assert wire.is_closed()

    assert status == last_status == 200
    assert [*headers, "connection"] == list(last_headers)
    assert body["path"] == last_body["path"]


def by_java(api, requests):
    if not shutil.which("javac"):
        pytest.skip("no JDK here")
    pairs = [part for path, body in requests for part in (api.url + path, json.dumps(body))]
    command = ["java", "-XX:TieredStopAtLevel=1", Path(__file__).with_name("Post.java"), ADMIN_KEY]
    return subprocess.check_output([*command, *pairs], text=True).splitlines()


def by_curl(api, requests):
    options = ["-s", "--http2", "--noproxy", "*", "-H", KEY, "-w", "\n%{http_code}", "--json"]
    answers = (
        subprocess.check_output(["curl", *options, json.dumps(body), api.url + path], text=True)
        for path, body in requests
    )
    return [" ".join(reversed(answer.split("\n"))) for answer in answers]


@pytest.mark.parametrize("send", [by_java, by_curl])
def test_a_client_that_offers_http2_has_its_body_read(desk, send):
    desk.publish(debt_only())
    desk.promote(2)
    requests = [
        (f"{desk.path}/predict", {"row": APPROVED}),
        (f"{desk.path}/rollback", {"expected": 1}),
        ("/v1/audit/verify", {"receipts": [{"seq": 1, "hash": "0" * 64}]}),
    ]
    statuses, bodies = zip(*(line.split(" ", 1) for line in send(desk.api, requests)), strict=True)
    assert statuses == ("200", "409", "202")
    desk.api.run_jobs()
    job = body_of(desk.api.get(f"/v1/jobs/{json.loads(bodies[2])['id']}"))
    assert job["result"]["ok"] is False


@pytest.mark.parametrize("seed", range(3))
def test_requests_are_read_alike_however_they_are_framed_and_cut_into_packets(desk, seed):
    chance, stream, wanted = random.Random(seed), b"", []
    for _ in range(40):
        row, decision = chance.choice([(APPROVED, "approve"), (DECLINED, "decline")])
        body = json.dumps({"row": row}).encode() + b" " * chance.choice([0, 20 * KIB])
        headers = [KEY, *chance.choice([(), H2C, ("Connection: upgrade", "Upgrade: websocket")])]
        if chance.random() < 0.5:
            stream += head(f"{desk.path}/predict", *headers, f"Content-Length: {len(body)}") + body
        else:
            stream += head(f"{desk.path}/predict/", *headers, CHUNKED)
            stream += in_chunks(body, chance.choice([7, 5000]))
        wanted.append(decision)
    cuts = [0, *sorted(chance.sample(range(len(stream)), 50)), len(stream)]
    with connected(desk.api) as wire:
        wire.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        for start, end in itertools.pairwise(cuts):
            wire.send(stream[start:end])
            time.sleep(0.001)
        assert [wire.response()[2]["decision"] for _ in wanted] == wanted


@pytest.mark.parametrize(
    "start",
    [
        b"GET /healthz HTTP/1.1\r\nX-Long: ",
        b"GET /healthz?",
        head("/v1/keys", KEY, CHUNKED) + b"1;",
        head("/v1/keys", KEY, CHUNKED) + b"2\r\n{}\r\n0\r\nX-Trailer: ",
    ],
    ids=["header", "address", "chunk extension", "trailer"],
)
def test_an_endless_head_is_refused(sqlite_api, start):
    with connected(sqlite_api) as wire:
        status, problem = wire.ask(start + b"a" * 8 * MIB)
        assert (status, problem["limit"]) == (431, "header_bytes")
        assert wire.is_closed()


def test_headers_may_fill_their_limit(sqlite_api):
    def status(count):
        return sqlite_api.get("/healthz", headers={f"x-{n:04}": "a" * 90 for n in range(count)})

    assert [status(count).status_code for count in (650, 660)] == [200, 431]


@pytest.mark.parametrize("route", ["predict", "rollback", "outcomes/file"])
def test_a_padded_length_is_a_bad_request(desk, route):
    with connected(desk.api) as wire:
        request = head(f"{desk.path}/{route}", KEY, f"Content-Length: {'0' * 5000}2") + b"{}"
        status, problem = wire.ask(request)
    assert (status, problem["code"]) == (400, "invalid_http")


def test_a_refusal_is_never_taken_for_the_answer_to_an_earlier_request(desk):
    with connected(desk.api) as wire:
        status, answer = wire.ask(predict(desk, APPROVED) + b"\0 nonsense")
        assert (status, answer["decision"]) == (200, "approve")
        assert wire.is_closed()


def test_a_request_that_stops_coming_is_ended_and_does_nothing(sqlite):
    with (
        sqlite.database(limits=Limits(request_seconds=1)) as settings,
        serving(settings) as api,
        ExitStack() as stack,
    ):
        desk = Desk(api)
        before = api.audit_head()
        paths = [f"{desk.path}/predict", f"{desk.path}/suspend", "/v1/datasets", "/console/audit"]
        starts = [b"GET /hea", *(head(path, KEY, "Content-Length: 9") + b"{}" for path in paths)]
        silent, slow, steady, refused, *stalled = (
            stack.enter_context(connected(api)) for _ in range(4 + len(starts))
        )
        for wire, start in zip(stalled, starts, strict=True):
            wire.send(start)
        assert refused.ask(head("/v1/keys", "Content-Length: 2"))[0] == 401
        refused.send(b"{}")
        slow.send(b"GET /healthz HTTP/1.1\r\nX-Slow: ")
        steady.send(head(f"{desk.path}/explain", KEY, CHUNKED))
        for _ in range(10):
            steady.send(in_chunks(b" " * 64 * KIB, 64 * KIB).removesuffix(b"0\r\n\r\n"))
            slow.send(b"a")
            time.sleep(0.15)

        assert steady.ask(in_chunks(json.dumps({"row": APPROVED}).encode(), 99))[0] == 200
        for wire in (slow, *stalled):
            status, _, problem = wire.response()
            assert (status, problem["limit"]) == (408, "request_seconds")
            assert wire.is_closed()
        assert silent.is_closed()
        assert refused.is_closed()
        assert api.audit_head() == before


def test_a_slash_at_the_end_of_a_path_is_no_redirect(sqlite_api):
    assert body_of(sqlite_api.get("/v2/"))["name"] == "whytree"
    assert "items" in body_of(sqlite_api.get("/v1/models/"))


ODD = [
    b"\0",
    b"\xff",
    b"\r\n",
    b"\n",
    b" ",
    b"%",
    b"%00",
    b"/",
    b":",
    b"0",
    b"-",
    b"[",
    b'"',
    b"\\",
]


def test_no_damaged_request_gets_a_server_error(desk, caplog):
    chance = random.Random(0)
    whole = [
        predict(desk, APPROVED, "Idempotency-Key: a", *H2C),
        post(f"{desk.path}/predict/batch", {"rows": [APPROVED], "references": ["a"]}),
        post(f"{desk.path}/explain", {"row": APPROVED}, "Expect: nothing"),
        head(f"{desk.path}/predict", KEY, CHUNKED) + in_chunks(b'{"row": {}}', 4),
        head("/v1/decisions?limit=1&since=2027-01-01&cursor=5", KEY, method="GET"),
        head("/console/models/a/tree?node=1", "Cookie: whytree_sign_in=a", method="GET"),
        head("localhost:80", method="CONNECT"),
    ]
    statuses = set()
    for _ in range(400):
        request = chance.choice(whole)
        at = chance.randrange(len(request))
        odd = chance.choice([*ODD, request[at : at + 1]]) * chance.choice([1, 2, 5000, 70_000])
        with connected(desk.api) as wire, suppress(ConnectionError):
            # The filler ends a body that is now short. After it, nothing is valid.
            wire.send(request[:at] + odd + request[at + chance.randrange(3) :] + b"\0" * 9)
            wire.connection.settimeout(0.3)
            with suppress(TimeoutError):  # it is a valid start of a longer request
                statuses.add(wire.stream.readline()[9:12])
    assert {b"200", b"400", b"422", b"431"} <= statuses
    assert not [status for status in statuses if status.startswith(b"5")]
    assert not [record for record in caplog.records if record.exc_info]
