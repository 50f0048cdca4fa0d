"""Making, listing and revoking keys. Each change is on the log."""

import secrets
from datetime import UTC, datetime

from sqlalchemy import Connection, insert, select, update

from whytree.service.auth.keyring import digest
from whytree.service.auth.tables import api_keys
from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.infra.ids import new_id
from whytree.service.log import audit_log
from whytree.service.log.audit_log import Locked
from whytree.service.log.fingerprints import fingerprint
from whytree.service.log.kinds import EventKind
from whytree.service.schemas.common import Page, page_of
from whytree.service.schemas.keys import IssuedKey, Key, NewKey
from whytree.service.schemas.problem import Problem

SYSTEM = "system"  # the actor for what the service does by itself
SCHEDULE = "schedule:"  # how the actor of a schedule's jobs begins
LATEST_EXPIRY = datetime(9999, 1, 1, tzinfo=UTC)


def new_secret() -> str:
    return f"wt_{secrets.token_urlsafe(32)}"


def create(db: Database, wanted: NewKey, actor: str) -> IssuedKey:
    _check(wanted)
    secret = new_secret()
    with audit_log.change(db) as conn:
        key = register(conn, secret, wanted, actor)
    return IssuedKey(**dict(key), key=secret)


def _check(wanted: NewKey) -> None:
    name = wanted.name.strip().casefold()
    if name in ("", SYSTEM) or name.startswith(SCHEDULE) or not wanted.name.isprintable():
        detail = f"A key cannot be named {wanted.name!r}. Name it after who will hold it."
        raise Problem(422, "reserved_name", detail, feature="name")
    if "admin" in wanted.scopes and wanted.models is not None:
        detail = "An admin key can make other keys, so it cannot be limited to some `models`."
        raise Problem(422, "admin_with_models", detail, feature="models")
    if wanted.expires_at is not None and not now() < wanted.expires_at < LATEST_EXPIRY:
        detail = f"`expires_at` is {wanted.expires_at.isoformat()}. Give a time in the future."
        raise Problem(422, "bad_expiry", detail, feature="expires_at")


def register(conn: Locked, secret: str, wanted: NewKey, actor: str) -> Key:
    """Store a key's hash."""
    key = Key(**dict(wanted), id=new_id(), created_at=now(), created_by=actor, revoked_at=None)
    row = dict(key, digest=digest(secret), salt=secrets.token_hex(16))
    conn.execute(insert(api_keys).values(row))
    details = {"key_id": key.id, **wanted.model_dump(mode="json"), **fingerprint(api_keys, row)}
    audit_log.append_event(conn, EventKind.KEY_CREATED, actor, details)
    return key


def revoke(db: Database, key_id: str, actor: str) -> Key:
    with audit_log.change(db) as conn:
        return withdraw(conn, describe(conn, key_id), actor)


def withdraw(conn: Locked, key: Key, actor: str) -> Key:
    """Revoke a key on every replica."""
    if key.revoked_at is None:
        moment = now()
        conn.execute(update(api_keys).where(api_keys.c.id == key.id).values(revoked_at=moment))
        details = {"key_id": key.id, "name": key.name, "revoked_at": moment}
        audit_log.append_event(conn, EventKind.KEY_REVOKED, actor, details)
    return describe(conn, key.id)


def describe(conn: Connection, key_id: str) -> Key:
    found = conn.execute(select(api_keys).where(api_keys.c.id == key_id)).first()
    if found is None:
        raise Problem(404, "key_not_found", f"There is no key with the id {key_id!r}.")
    return Key(**found._asdict())


def page(conn: Connection, cursor: str | None, limit: int) -> Page[Key]:
    """Keys, oldest first."""
    query = select(api_keys).order_by(api_keys.c.id).limit(limit + 1)
    if cursor is not None:
        query = query.where(api_keys.c.id > cursor)
    found = [Key(**row._asdict()) for row in conn.execute(query)]
    return page_of(found, limit, lambda key: key.id)
