"""A sign-in splits a key in two: a random pad in the database, and the masked key in a cookie.

Neither half reveals the key. Any replica can join them, after which the request is checked
exactly as one that sent the key itself, so a revoked or expired key ends its sign-ins at once.
"""

import hmac
import secrets
from datetime import timedelta

from sqlalchemy import delete, insert, select

from whytree.service.auth.caller import Caller
from whytree.service.auth.keyring import authenticate, digest
from whytree.service.console.tables import sign_ins
from whytree.service.infra.columns import now
from whytree.service.infra.database import Database

LIFETIME = timedelta(hours=12)


def begin(db: Database, key: str) -> str:
    """The cookie of a new sign-in. A key that the API would refuse is refused."""
    caller_of(db, key)
    secret = key.strip().encode()
    pad = secrets.token_bytes(len(secret))
    cookie = f"{secrets.token_hex(16)}.{_masked(secret, pad).hex()}"
    with db.write() as conn:
        conn.execute(delete(sign_ins).where(sign_ins.c.expires_at <= now()))
        row = {"digest": digest(cookie), "pad": pad, "expires_at": now() + LIFETIME}
        conn.execute(insert(sign_ins), row)
    return cookie


def key_of(db: Database, cookie: str) -> str | None:
    """The key that signed in, unless the sign-in is unknown, ended or too old."""
    is_current = (sign_ins.c.digest == digest(cookie)) & (sign_ins.c.expires_at > now())
    with db.read() as conn:
        pad = conn.scalar(select(sign_ins.c.pad).where(is_current))
    return None if pad is None else _masked(bytes.fromhex(cookie.split(".")[1]), pad).decode()


def caller_of(db: Database, key: str) -> Caller:
    with db.read() as conn:
        return authenticate(conn, f"Bearer {key}")


def end(db: Database, cookie: str) -> None:
    with db.write() as conn:
        conn.execute(delete(sign_ins).where(sign_ins.c.digest == digest(cookie)))


def form_token(cookie: str) -> str:
    """The CSRF token. Only a page that was served to this sign-in can know it."""
    return hmac.new(cookie.encode(), b"form", "sha256").hexdigest()


def _masked(content: bytes, pad: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(content, pad, strict=True))
