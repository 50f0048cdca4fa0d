"""The soak's callers. They keep every receipt, and retry on the other server when one dies."""

import random
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import httpx

from tests.support.api import Api
from tests.support.tables import loans

MODEL = "loans"
PATH = f"/v1/models/{MODEL}"
POLICY = {
    "adverse_class": "bad",
    "bands": [{"up_to": 0.5, "decision": "approve"}, {"decision": "decline"}],
    "valid": {"debt": {"min": 0, "max": 1}},
    "rules": [
        {
            "name": "low income",
            "when": [{"feature": "income", "operator": "<", "operand": 12}],
            "decision": "review",
        }
    ],
}
RECIPE = {"target": "outcome", "policy": POLICY, "derive": {"burden": "debt / income"}}
ROWS = loans(200, seed=1).drop("outcome").to_dicts()


class Unexpected(Exception):
    """An answer that no healthy server gives."""


class Traffic:
    def __init__(self, steady: Api, doomed: Callable[[], Api]) -> None:
        self._steady, self._doomed = steady, doomed
        self._lock = threading.Lock()
        self._unexpected: Counter[str] = Counter()
        self.receipts: list[dict[str, Any]] = []
        self.decisions = 0
        self.sent_to_review: set[int] = set()
        self.done: Counter[str] = Counter()

    def activities(self) -> list[tuple[Callable[[], None], tuple[float, float]]]:
        """Each with the range of its pauses, in seconds: light enough to share two cores."""
        return [(partial(self._attempt, act), (0, 2 * pause)) for act, pause in self._pauses()]

    def faults(self) -> Iterator[str]:
        yield from (f"{count} times: {text}" for text, count in self._unexpected.items())
        for act, _ in self._pauses():
            if not self.done[act.__name__]:
                yield f"No {act.__name__} ever succeeded."

    def _pauses(self) -> list[tuple[Callable[[], None], float]]:
        return [
            *[(self.predict, 0.03)] * 3,
            (self.batch, 0.5),
            (self.infer, 0.3),
            (self.upload_and_train, 3),
            (self.promote, 1),
            (self.roll_out, 1),
            (self.review, 0.2),
            (self.search, 0.5),
            (self.erase, 2),
        ]

    def predict(self, reference: str | None = None) -> None:
        body = {"row": random.choice(ROWS), "reference": reference or uuid.uuid4().hex}
        self._keep_answers([self._call("POST", f"{PATH}/predict", json=body)])

    def batch(self) -> None:
        rows = [{**ROWS[0], "debt": "unreadable"}, *random.sample(ROWS, random.randint(1, 200))]
        refused, *rest = self._call("POST", f"{PATH}/predict/batch", json={"rows": rows})["results"]
        self._keep_answers(rest)
        self.receipts.append(refused["error"]["audit"])

    def infer(self) -> None:
        rows = random.sample(ROWS, 5)
        inputs = [
            {"name": name, "shape": [5], "datatype": "BYTES", "data": [row[name] for row in rows]}
            for name in rows[0]
        ]
        body = {"inputs": inputs, "outputs": [{"name": "receipt"}]}
        (receipts,) = self._call("POST", f"/v2/models/{MODEL}/infer", json=body)["outputs"]
        self._keep(
            [dict(zip(("seq", "hash"), r.split(":"), strict=True)) for r in receipts["data"]]
        )

    def upload_and_train(self) -> None:
        table = loans(5000, seed=random.getrandbits(32), cut=random.uniform(0.3, 0.7))
        dataset = self._call("POST", "/v1/datasets", content=table.write_csv())
        params = {"algorithm": random.choice(["cart", "cart", "scorecard"])}
        job = RECIPE | {"dataset_id": dataset["id"], "params": params}
        self._call("POST", f"{PATH}/jobs", json=job)

    def promote(self) -> None:
        versions = self._call("GET", f"{PATH}/versions")["items"]
        self._call(
            "PUT", f"{PATH}/aliases/live", json={"version": random.choice(versions)["version"]}
        )

    def roll_out(self) -> None:
        version = random.choice(self._call("GET", f"{PATH}/versions")["items"])["version"]
        body = {"version": version, "share": random.uniform(0.1, 0.9)}
        self._call("PUT", f"{PATH}/rollout", json=body, allowed=(409,))  # it may be the live one

    def review(self) -> None:
        if case := self._call("POST", "/v1/reviews/next", json={"model": MODEL, "order": "risk"}):
            body = {"decision": "approve", "reason": "Payslips seen", "expected": "review"}
            path = f"/v1/decisions/{case['id']}/override"
            self._call("POST", path, json=body, allowed=(410,))  # it may have been erased

    def search(self) -> None:
        self._call("GET", "/v1/decisions", params={"model": MODEL, "decision": "decline"})
        self._call("GET", "/v1/audit/events")

    def erase(self) -> None:
        query = {"reference": uuid.uuid4().hex}
        self.predict(**query)
        before = self._call("GET", "/v1/decisions", params=query)["items"]
        self._call("POST", "/v1/erasures", json=query, allowed=(404,))  # a retry finds it gone
        if len(before) != 1 or not self._call("GET", f"/v1/decisions/{before[0]['id']}")["erased"]:
            raise Unexpected("a decision was not found once by its reference, and then erased")

    def _attempt(self, act: Callable[[], None]) -> None:
        try:
            act()
        except Unexpected as error:
            tally, key = self._unexpected, str(error)
        else:
            tally, key = self.done, act.__name__
        with self._lock:
            tally[key] += 1

    def _keep_answers(self, answers: list[dict[str, Any]]) -> None:
        self._keep([answer["audit"] for answer in answers])
        with self._lock:
            self.sent_to_review |= {a["audit"]["seq"] for a in answers if a["decision"] == "review"}

    def _keep(self, receipts: list[dict[str, Any]]) -> None:
        with self._lock:
            self.receipts += receipts
            self.decisions += len(receipts)

    def _call(self, method: str, path: str, allowed: tuple[int, ...] = (), **content: Any) -> Any:
        """Ask either server. If that one is dead or dies, ask the other with the same key."""
        request = {"headers": {"Idempotency-Key": uuid.uuid4().hex}, **content}
        response = None
        if random.random() < 0.5:
            with suppress(httpx.TransportError):
                response = self._doomed().request(method, path, **request)
        if response is None:
            response = self._steady.request(method, path, **request)
        if not response.is_success and response.status_code not in allowed:
            raise Unexpected(f"{method} {path}: {response.status_code} {response.text}")
        return response.json() if response.content else None
