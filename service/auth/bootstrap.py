"""The first key, from which all others are made."""

import logging
import os
from pathlib import Path

from sqlalchemy import select

from whytree.service.auth import keys
from whytree.service.auth.keyring import digest
from whytree.service.auth.tables import api_keys
from whytree.service.infra.database import Database
from whytree.service.infra.settings import Settings
from whytree.service.log import audit_log
from whytree.service.log.audit_log import Locked
from whytree.service.schemas.keys import Key, NewKey

logger = logging.getLogger(__name__)

ADMIN = NewKey(name="admin", scopes=["admin"])


def key_path(data_dir: Path) -> Path:
    return data_dir / "admin.key"


def ensure_admin_key(db: Database, settings: Settings) -> str | None:
    """See that there is a way in. Returns the admin key only if it has just been made.

    Replicas may start together: the log's lock lets one of them act.
    """
    with audit_log.change(db) as conn:
        if settings.admin_key is not None:
            _adopt(conn, settings.admin_key.get_secret_value().strip())
            return None
        if conn.execute(select(api_keys.c.id).limit(1)).first() is not None:
            return None
        path = key_path(settings.data_dir)
        saved = path.read_text().strip() if path.exists() else ""
        secret = saved or _save(path, keys.new_secret())
        keys.register(conn, secret, ADMIN, keys.SYSTEM)
        return None if saved else secret


def _adopt(conn: Locked, secret: str) -> None:
    """A new configured key replaces the earlier first key. A revoked one stays revoked."""
    known = conn.execute(select(api_keys).where(api_keys.c.digest == digest(secret))).first()
    if known is None:
        for earlier in conn.execute(select(api_keys).filter_by(created_by=keys.SYSTEM)).all():
            keys.withdraw(conn, Key(**earlier._asdict()), keys.SYSTEM)
        keys.register(conn, secret, ADMIN, keys.SYSTEM)
    elif known.revoked_at is not None:
        logger.warning("WHYTREE_ADMIN_KEY has been revoked. Set a new value to replace it.")


def _save(path: Path, secret: str) -> str:
    """Write the key for its owner alone, durably, before the database starts to expect it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        print(secret, file=file, flush=True)
        os.fsync(file.fileno())
    return secret
