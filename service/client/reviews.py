"""Working the review queue. A case leaves it by `override`."""

from collections.abc import Iterator
from typing import Any

from whytree.service.client.connection import Connection, given, route
from whytree.service.client.errors import json_in
from whytree.service.schemas.reviews import ReviewCase, ReviewQueue

NO_CONTENT = 204


class ReviewCalls(Connection):
    def reviews(
        self, model: str | None = None, order: str = "age", **paging: Any
    ) -> Iterator[ReviewCase]:
        """The cases that wait: the longest wait first, or with `order="risk"` the highest risk."""
        return self._pages(ReviewCase, route("reviews"), {"model": model, "order": order, **paging})

    def review_count(self, model: str | None = None) -> int:
        params = {"model": model, "limit": 1}
        return self._call(ReviewQueue, "GET", route("reviews"), params=params).count

    def next_case(self, model: str | None = None, **options: Any) -> ReviewCase | None:
        """Claim the first case that nobody else holds. It takes `order`, `seconds` and `after`."""
        request = given(model=model, **options)
        response = self.request("POST", route("reviews", "next"), request, repeatable=True)
        if response.status_code == NO_CONTENT:
            return None
        return ReviewCase.model_validate_json(json_in(response, self.url))

    def claim(self, decision_id: str, seconds: int | None = None) -> ReviewCase:
        """Keep other reviewers off a case, or renew your claim."""
        path = route("reviews", decision_id, "claim")
        return self._call(ReviewCase, "POST", path, given(seconds=seconds), repeatable=True)

    def release_claim(self, decision_id: str) -> None:
        self.request("POST", route("reviews", decision_id, "release"))
