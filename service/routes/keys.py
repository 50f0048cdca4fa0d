"""Routes for keys."""

from fastapi import APIRouter

from whytree.service.auth import keys
from whytree.service.http.authorisation import Admin
from whytree.service.http.context import ServiceDep
from whytree.service.schemas.common import PAGE_SIZE, Page, PageSize
from whytree.service.schemas.keys import IssuedKey, Key, NewKey

router = APIRouter(prefix="/v1/keys", tags=["keys"])


@router.post("", status_code=201)
def create_key(wanted: NewKey, caller: Admin, service: ServiceDep) -> IssuedKey:
    """Make a named key. Its secret is in this answer and nowhere else."""
    return keys.create(service.db, wanted, caller.name)


@router.get("")
def list_keys(
    caller: Admin, service: ServiceDep, cursor: str | None = None, limit: PageSize = PAGE_SIZE
) -> Page[Key]:
    """Every key, revoked and expired ones included, oldest first."""
    with service.db.read() as conn:
        return keys.page(conn, cursor, limit)


@router.get("/{key_id}")
def describe_key(key_id: str, caller: Admin, service: ServiceDep) -> Key:
    """One key, without its secret."""
    with service.db.read() as conn:
        return keys.describe(conn, key_id)


@router.delete("/{key_id}")
def revoke_key(key_id: str, caller: Admin, service: ServiceDep) -> Key:
    """Revoke a key, at once and on every replica. It stays in the list."""
    return keys.revoke(service.db, key_id, caller.name)
