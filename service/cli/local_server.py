"""Where a local server listens, and its admin key."""

import os
import socket

from whytree.service.auth.bootstrap import key_path
from whytree.service.infra.settings import Settings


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
