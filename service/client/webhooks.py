"""Webhooks."""

from collections.abc import Iterator, Sequence

from whytree.service.client.connection import Connection, route
from whytree.service.schemas.webhooks import Delivery, DeliveryStatus, IssuedWebhook, Webhook


class WebhookCalls(Connection):
    def webhooks(self) -> Iterator[Webhook]:
        return self._pages(Webhook, route("webhooks"))

    def create_webhook(self, url: str, events: Sequence[str]) -> IssuedWebhook:
        """`events` are types such as `model.suspended`, families such as `job.*`, or `*`."""
        return self._call(IssuedWebhook, "POST", route("webhooks"), {"url": url, "events": events})

    def delete_webhook(self, webhook_id: str) -> None:
        self.request("DELETE", route("webhooks", webhook_id))

    def deliveries(
        self, webhook_id: str, status: DeliveryStatus | None = None
    ) -> Iterator[Delivery]:
        """Those that the receiver has not accepted yet."""
        path = route("webhooks", webhook_id, "deliveries")
        return self._pages(Delivery, path, {"status": status})

    def retry_deliveries(self, webhook_id: str) -> Webhook:
        return self._call(Webhook, "POST", route("webhooks", webhook_id, "retry"), repeatable=True)
