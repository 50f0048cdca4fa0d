"""Finds the server and the key when the caller names none."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from whytree.core.errors import invalid_parameter
from whytree.service.client.errors import NoAnswerError
from whytree.service.schemas.problem import Problem

DEFAULT_URL = "http://127.0.0.1:8000"
ADDRESS_FILE = "server.url"


def locate(url: str | None, key: str | None) -> tuple[str, str]:
    """The admin key goes only to the server that runs on the data folder."""
    folder = Path(os.environ.get("WHYTREE_DATA_DIR") or ".whytree")
    url, key = url or os.environ.get("WHYTREE_URL"), key or os.environ.get("WHYTREE_KEY")
    local = None if url and key else running_on(folder)
    if not (url or key or local):
        raise no_server_on(folder)
    url = (url or local or DEFAULT_URL).strip().rstrip("/")
    if not url.lower().startswith(("http://", "https://")):
        message = f"The server's URL must start with http:// or https://, as in {DEFAULT_URL}."
        raise invalid_parameter(message, "url")
    if not key and url == local:
        key = admin_key(folder)
    if not key or not (key := key.strip()):
        detail = f"There is no key for {url}. Set WHYTREE_KEY."
        raise Problem(401, "missing_key", detail)
    if not (key.isascii() and key.isprintable()):  # httpx's own error would quote it
        message = "The key holds a character that no key has. Copy it again."
        raise invalid_parameter(message, "key")
    return url, key


@contextmanager
def announced(data_dir: Path, url: str) -> Iterator[None]:
    """Write the server's URL to a file in its data folder, and lock that file while it runs."""
    import fcntl

    if not os.access(data_dir, os.W_OK):  # then it keeps no key there either
        yield
        return
    with NamedTemporaryFile("w", dir=data_dir, delete=False) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(url, file=file, flush=True)
        os.replace(file.name, data_dir / ADDRESS_FILE)
        yield


def running_on(data_dir: Path) -> str | None:
    """The local server's URL. An unlocked file is stale: another program may have that port."""
    if not (path := data_dir / ADDRESS_FILE).exists():
        return None

    import fcntl  # Windows has none, and can still call a server elsewhere

    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read().strip()
    return None


def no_server_on(data_dir: Path) -> NoAnswerError:
    remedy = "Start `whytree serve`, or set WHYTREE_URL and WHYTREE_KEY."
    return NoAnswerError(f"No server is running on {data_dir.resolve()}. {remedy}")


def admin_key(data_dir: Path) -> str | None:
    path = data_dir / "admin.key"
    return os.environ.get("WHYTREE_ADMIN_KEY") or (path.read_text() if path.exists() else None)
