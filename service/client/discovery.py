"""Finds the server and the key when the caller names none."""

import os
from pathlib import Path

from whytree.core.errors import ParameterError
from whytree.service.errors import Problem

DEFAULT_URL = "http://127.0.0.1:8000"


def locate(url: str | None, key: str | None) -> tuple[str, str]:
    """The admin key goes only to the server that runs on the data folder."""
    folder = Path(os.environ.get("WHYTREE_DATA_DIR") or ".whytree")
    url, key = url or os.environ.get("WHYTREE_URL"), key or os.environ.get("WHYTREE_KEY")
    local = None if url and key else _contents(address_path(folder))
    url = (url or local or DEFAULT_URL).strip().rstrip("/")
    if not url.lower().startswith(("http://", "https://")):
        message = f"The server's URL must start with http:// or https://, as in {DEFAULT_URL}."
        raise ParameterError(message, "invalid_parameter", "url")
    if not key and url == local:
        key = os.environ.get("WHYTREE_ADMIN_KEY") or _contents(folder / "admin.key")
    if not key or not (key := key.strip()):
        detail = f"There is no key for {url}. Set WHYTREE_KEY, or start `whytree serve` here."
        raise Problem(401, "missing_key", detail)
    if not (key.isascii() and key.isprintable()):  # httpx's own error would quote it
        message = "The key holds a character that no key has. Copy it again."
        raise ParameterError(message, "invalid_parameter", "key")
    return url, key


def address_path(data_dir: Path) -> Path:
    return data_dir / "server.url"


def _contents(path: Path) -> str | None:
    return path.read_text().strip() if path.exists() else None
