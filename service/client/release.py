"""Rollouts and approvals. Each act on a model takes `reason` and `last_change`."""

from typing import Any

from whytree.service.client.connection import Connection, Ref, given, route
from whytree.service.schemas.registry import RegisteredModel
from whytree.service.schemas.release import Approval, Rollout


class ReleaseCalls(Connection):
    def roll_out(self, model: str, version: Ref, share: float, **options: Any) -> Rollout:
        """Give a version a share of live traffic, such as 0.1. It takes `accept_new_inputs` too."""
        request = given(version=version, share=share, **options)
        return self._call(Rollout, "PUT", route("models", model, "rollout"), request)

    def end_rollout(self, model: str, **options: Any) -> None:
        self.request("DELETE", route("models", model, "rollout"), params=options)

    def require_approval(
        self, model: str, required: bool = True, **options: Any
    ) -> RegisteredModel:
        """Lifting the requirement needs the scope `admin`."""
        request = given(required=required, **options)
        return self._call(RegisteredModel, "PUT", route("models", model, "approval"), request)

    def approve(self, model: str, version: int, reason: str) -> Approval:
        """Approve a version that someone else made. It is not promoted."""
        path = route("models", model, "versions", version, "approvals")
        return self._call(Approval, "POST", path, {"reason": reason}, repeatable=True)

    def approvals(self, model: str, version: Ref) -> list[Approval]:
        return list(self._pages(Approval, route("models", model, "versions", version, "approvals")))
