"""An answer is the same on the wire whether it goes in one write or by uvicorn's own way."""

import json
import socket
from http.client import parse_headers

from tests.service.decisions.loans import APPROVED, DECLINED, REFUSED
from tests.support.databases import ADMIN_KEY


def request(desk, row, *headers):
    body = json.dumps({"row": row})
    lines = [f"POST /v1/models/{desk.name}/predict HTTP/1.1", "Host: test", *headers]
    lines += [f"Authorization: Bearer {ADMIN_KEY}", f"Content-Length: {len(body)}"]
    return "\r\n".join([*lines, "", body]).encode()


def connect(desk):
    return socket.create_connection((desk.api.base_url.host, desk.api.base_url.port), timeout=60)


def response(stream):
    status, headers = stream.readline(), parse_headers(stream)
    return status, headers, json.loads(stream.read(int(headers["content-length"])))


def test_pipelined_requests_are_answered_in_order(desk):
    rows = [APPROVED, REFUSED, DECLINED, APPROVED, DECLINED]
    with connect(desk) as connection, connection.makefile("rb") as stream:
        connection.sendall(b"".join(request(desk, row) for row in rows))
        bodies = [response(stream)[2] for _ in rows]

    decisions = [body.get("decision") for body in bodies]
    assert decisions == ["approve", None, "decline", "approve", "decline"]
    seqs = [body["audit"]["seq"] for body in bodies]
    assert seqs == list(range(seqs[0], seqs[0] + len(rows)))


def test_a_connection_stays_open_until_the_caller_asks_to_close_it(desk):
    with connect(desk) as connection, connection.makefile("rb") as stream:
        connection.sendall(request(desk, APPROVED))
        status, headers, body = response(stream)
        connection.sendall(request(desk, APPROVED, "Connection: close"))
        last_status, last_headers, last_body = response(stream)
        assert stream.read() == b""

    assert status == last_status == b"HTTP/1.1 200 OK\r\n"
    assert [*headers, "connection"] == list(last_headers)
    assert body["path"] == last_body["path"]
