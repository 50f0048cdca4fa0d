"""Where a local server listens, and how it tells the commands."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from whytree.service.auth.bootstrap import key_path
from whytree.service.client.discovery import address_path
from whytree.service.settings import Settings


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
    note = address_path(settings.data_dir)
    if os.access(settings.data_dir, os.W_OK):
        note.write_text(url)
    try:
        yield
    finally:
        if note.exists() and note.read_text() == url:
            note.unlink(missing_ok=True)
