"""How a command finds the server and its key."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from whytree.service.auth.bootstrap import key_path
from whytree.service.errors import Problem
from whytree.service.settings import Settings

DEFAULT_URL = "http://127.0.0.1:8000"


def connect(settings: Settings) -> httpx.Client:
    """A client for `WHYTREE_URL`, or else for the server that runs on the data folder.

    The admin key goes to that local server only. A refusal is raised as a `Problem`.
    """
    note = _address_file(settings)
    local = note.read_text() if note.exists() else None
    url = (os.environ.get("WHYTREE_URL") or local or DEFAULT_URL).rstrip("/")
    key = os.environ.get("WHYTREE_KEY") or (admin_key(settings) if url == local else None)
    if not key:
        detail = f"There is no key for {url}. Set WHYTREE_KEY, or start `whytree serve` here."
        raise Problem(401, "missing_key", detail)
    return client_for(url, key, use_proxy=url != local)


def client_for(url: str, key: str, use_proxy: bool = False) -> httpx.Client:
    return httpx.Client(
        base_url=url,
        headers={"Authorization": f"Bearer {key}"},
        timeout=httpx.Timeout(120, connect=10),
        event_hooks={"response": [_raise_refusal]},
        trust_env=use_proxy,
    )


def admin_key(settings: Settings) -> str | None:
    if settings.admin_key is not None:
        return settings.admin_key.get_secret_value().strip()
    saved = key_path(settings.data_dir)
    return saved.read_text().strip() if saved.exists() else None


def local_url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def free_port(host: str, port: int) -> int:
    """`port` if a server could listen on it, or for 0 any on which it could."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise OSError(f"Cannot listen on {host}:{port}: {reason}. See --host and --port.") from None


@contextmanager
def announced(settings: Settings, url: str) -> Iterator[None]:
    """While a server runs, its data folder says where. Without such a folder there is no need."""
    note = _address_file(settings)
    if os.access(settings.data_dir, os.W_OK):
        note.write_text(url)
    try:
        yield
    finally:
        if note.exists() and note.read_text() == url:
            note.unlink(missing_ok=True)


def _address_file(settings: Settings) -> Path:
    return settings.data_dir / "server.url"


def _raise_refusal(response: httpx.Response) -> None:
    if response.is_success:
        return
    response.read()
    if response.headers.get("content-type") != "application/problem+json":
        detail = f"{response.url.netloc.decode()} answered {response.status_code}. Is it whytree?"
        raise Problem(response.status_code, "unexpected_answer", detail)
    problem = response.json()
    raise Problem(response.status_code, problem["code"], problem["detail"])
