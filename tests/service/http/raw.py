"""HTTP by hand, for what no client library would send."""

import json
import socket
from contextlib import contextmanager
from http.client import parse_headers

from tests.support.databases import ADMIN_KEY

KEY = f"Authorization: Bearer {ADMIN_KEY}"


def head(path, *headers, method="POST"):
    lines = [f"{method} {path} HTTP/1.1", "Host: test", "Content-Type: application/json", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def post(path, document, *headers):
    body = json.dumps(document).encode()
    return head(path, KEY, f"Content-Length: {len(body)}", *headers) + body


def in_chunks(body, size):
    parts = [body[at : at + size] for at in range(0, len(body), size)]
    return b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in [*parts, b""])


class Wire:
    def __init__(self, connection, stream):
        self.connection, self.stream, self.send = connection, stream, connection.sendall

    def response(self):
        status, headers = self.stream.readline(), parse_headers(self.stream)
        body = self.stream.read(int(headers["content-length"]))
        return int(status.split()[1]), headers, json.loads(body)

    def ask(self, request):
        self.send(request)
        status, _, body = self.response()
        return status, body

    def is_closed(self):
        return self.stream.read() == b""


@contextmanager
def connected(api):
    address = api.base_url.host, api.base_url.port
    with socket.create_connection(address, 60) as connection, connection.makefile("rb") as stream:
        yield Wire(connection, stream)
