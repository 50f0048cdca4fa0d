"""Routes for webhooks."""

from fastapi import APIRouter

from whytree.service.http.authorisation import Admin
from whytree.service.http.context import ServiceDep
from whytree.service.schemas.common import PAGE_SIZE, Page, PageSize
from whytree.service.schemas.webhooks import (
    Delivery,
    DeliveryStatus,
    IssuedWebhook,
    NewWebhook,
    Webhook,
)
from whytree.service.webhooks import store

router = APIRouter(prefix="/v1/webhooks", tags=["webhooks"])


@router.post("", status_code=201)
def create_webhook(wanted: NewWebhook, caller: Admin, service: ServiceDep) -> IssuedWebhook:
    """Have workers POST these events to a URL, from now on. The secret is in this answer only."""
    return store.create(service.db, wanted, caller.name)


@router.get("")
def list_webhooks(caller: Admin, service: ServiceDep) -> Page[Webhook]:
    """Every webhook, oldest first."""
    with service.db.read() as conn:
        return store.every(conn)


@router.get("/{webhook_id}")
def describe_webhook(webhook_id: str, caller: Admin, service: ServiceDep) -> Webhook:
    """One webhook, without its secret."""
    with service.db.read() as conn:
        return store.describe(conn, webhook_id)


@router.delete("/{webhook_id}", status_code=204)
def delete_webhook(webhook_id: str, caller: Admin, service: ServiceDep) -> None:
    """Delete a webhook, with whatever it has not delivered."""
    store.remove(service.db, webhook_id, caller.name)


@router.get("/{webhook_id}/deliveries")
def list_deliveries(
    webhook_id: str,
    caller: Admin,
    service: ServiceDep,
    status: DeliveryStatus | None = None,
    cursor: str | None = None,
    limit: PageSize = PAGE_SIZE,
) -> Page[Delivery]:
    """The deliveries that its receiver has not accepted yet, in the order of the log."""
    with service.db.read() as conn:
        return store.undelivered(conn, webhook_id, status, cursor, limit)


@router.post("/{webhook_id}/retry")
def retry_deliveries(webhook_id: str, caller: Admin, service: ServiceDep) -> Webhook:
    """Try every failed delivery again now, those that were given up included."""
    return store.retry(service.db, webhook_id)
