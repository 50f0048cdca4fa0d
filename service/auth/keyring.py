"""From an Authorization header to the caller that it names."""

import hashlib
from typing import Any

from sqlalchemy import Connection, Row, or_, select

from whytree.service.auth.caller import Caller
from whytree.service.auth.tables import api_keys
from whytree.service.infra.columns import now
from whytree.service.schemas.problem import Problem


def digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def bearer_key(header: str | None) -> str:
    scheme, _, key = (header or "").partition(" ")
    if scheme.lower() != "bearer" or not key.strip():
        raise Problem(401, "missing_key", "Send a key in the header 'Authorization: Bearer KEY'.")
    return key.strip()


def authenticate(conn: Connection, header: str | None) -> Caller:
    """The caller as the database has it now."""
    query = select(api_keys).where(api_keys.c.digest == digest(bearer_key(header)))
    key = conn.execute(query).first()
    if key is None:
        raise Problem(401, "unknown_key", "This key is not known here. Check it, or ask for one.")
    if key.revoked_at is not None:
        raise Problem(401, "revoked_key", "This key has been revoked. Ask for a new one.")
    if key.expires_at is not None and key.expires_at <= now():
        detail = f"This key expired at {key.expires_at.isoformat()}. Ask for a new one."
        raise Problem(401, "expired_key", detail)
    return _caller(key)


def holders(conn: Connection, name: str) -> list[Caller]:
    """The keys of this name that are valid now. There are several while one is being rotated."""
    is_current = or_(api_keys.c.expires_at.is_(None), api_keys.c.expires_at > now())
    query = select(api_keys).filter_by(name=name, revoked_at=None).where(is_current)
    return list(map(_caller, conn.execute(query)))


def _caller(key: Row[Any]) -> Caller:
    models = None if key.models is None else frozenset(key.models)
    return Caller(key.name, frozenset(key.scopes), models, key.expires_at)
