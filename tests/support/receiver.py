"""A webhook receiver on loopback, which checks signatures with the `standardwebhooks` package."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from tests.support.api import body_of


class Receiver(ThreadingHTTPServer):
    """`answer` is called for each request, and gives the status. `accepted` is by message id."""

    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://localhost:{self.server_port}/hook?token=hush"
        self.answer = lambda: 204
        self.requests, self.accepted = [], {}

    def subscribe(self, api, *events):
        made = body_of(api.post("/v1/webhooks", json={"url": self.url, "events": events}), 201)
        self.id, self.secret, self.path = made["id"], made["secret"], f"/v1/webhooks/{made['id']}"

    def messages(self):
        """In the order of the log."""
        return [message for _, message in sorted(self.accepted.copy().items())]

    def handle_error(self, request, client_address):
        """A worker that is killed leaves its requests half sent."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        receiver.requests.append((self.path, self.headers["host"], body))
        message = Webhook(receiver.secret).verify(body, dict(self.headers))
        if (status := receiver.answer()) < 300:
            receiver.accepted[self.headers["webhook-id"]] = message
        self.send_response(status)
        self.send_header("location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass
