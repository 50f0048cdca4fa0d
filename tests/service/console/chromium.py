"""A real Chromium, and a proxy that puts HTTPS in front of a test's server."""

import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress

from playwright.sync_api import expect

from tests.support.databases import ADMIN_KEY

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")
NO_BROWSER = "The console's browser test was skipped. Put chromium on PATH to run it."
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=60_000)


def press(page, name):
    page.get_by_role("button", name=name).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def enter_key(page, key=ADMIN_KEY):
    """`key` may be the headers that `Api.key` gives."""
    secret = key if isinstance(key, str) else key["Authorization"].removeprefix("Bearer ")
    page.get_by_label("Key", exact=True).fill(secret)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Sign in")).to_be_hidden()
    page.wait_for_load_state()  # the next page shows before its scripts have run


@contextmanager
def https_in_front_of(api, folder):
    """The proxy's address. It only ends TLS, so it tells the server nothing of the scheme."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
    command = ["openssl", "req", "-x509", *key, "-subj", "/CN=127.0.0.1", "-out", "proxy.pem"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    context.load_cert_chain(folder / "proxy.pem", folder / "key.pem")

    class Forwarder(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError),
                context.wrap_socket(self.request, server_side=True) as browser,
                socket.create_connection((api.base_url.host, api.base_url.port)) as server,
            ):
                other = {browser: server, server: browser}
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forwarder) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{proxy.server_address[1]}"
        finally:
            proxy.shutdown()
