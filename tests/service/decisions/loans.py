"""A small model made by hand, and shorthand for deciding with it."""

from itertools import count

from tests.core.handmade import Split, category, handmade, number
from tests.support.api import body_of
from tests.support.credit import publish_model

POLICY = {
    "adverse_class": "bad",
    "bands": [
        {"up_to": 0.2, "decision": "approve"},
        {"up_to": 0.5, "decision": "review"},
        {"decision": "decline"},
    ],
    "reason_codes": {"debt": {"code": "R01", "text": "Too much debt"}},
}

APPROVED = {"debt": 10, "home": "own"}
REVIEWED = {"debt": 60, "home": "own"}
DECLINED = {"debt": 60, "home": "rent"}
FALLBACK = {"debt": 60, "home": "boat"}
REFUSED = {"debt": "abc", "home": "own"}

_numbers = count()


def loan_model(threshold=40.5):
    by_home = Split("home", [["own"], ["rent"]], [(4, 6), (24, 6)])
    features = [number("debt"), category("home", "own", "rent")]
    return handmade(features, Split("debt", threshold, [(6, 54), by_home]), policy=POLICY)


def debt_only():
    """It needs no `home`, so it accepts rows that `loan_model` refuses."""
    return handmade([number("debt")], Split("debt", 80.5, [(6, 54), (30, 10)]), policy=POLICY)


class Desk:
    """A new model, live on `api`, and the calls that tests make on it."""

    def __init__(self, api, model=None, name=None):
        self.api = api
        self.name = name or f"loans-{next(_numbers)}"
        self.path = f"/v1/models/{self.name}"
        self.publish(model or loan_model())

    def publish(self, model):
        publish_model(self.api.service.db, model, self.name)

    def promote(self, version, alias="live"):
        body_of(self.api.put(f"{self.path}/aliases/{alias}", json={"version": version}))

    def post(self, row=DECLINED, headers=None, **fields):
        return self.api.post(f"{self.path}/predict", json={"row": row, **fields}, headers=headers)

    def post_batch(self, rows, headers=None, **fields):
        body = {"rows": rows, **fields}
        return self.api.post(f"{self.path}/predict/batch", json=body, headers=headers)

    def decide(self, row=DECLINED, headers=None, **fields):
        return body_of(self.post(row, headers, **fields))

    def decide_all(self, rows, headers=None, **fields):
        return body_of(self.post_batch(rows, headers, **fields))["results"]

    def search(self, **filters):
        params = {"model": self.name, "order": "oldest", "limit": 1000, **filters}
        return body_of(self.api.get("/v1/decisions", params=params))["items"]

    def events(self, **filters):
        params = {"model": self.name, **filters}
        return body_of(self.api.get("/v1/audit/events", params=params))["items"]

    def get(self, decision):
        return body_of(self.api.get(f"/v1/decisions/{decision['id']}"))

    def override(self, decision, reason="Payslips seen", headers=None, to="approve"):
        body = {"decision": to, "reason": reason}
        return self.api.post(f"/v1/decisions/{decision['id']}/override", json=body, headers=headers)


def ids(items):
    return [item["id"] for item in items]


def retry(key):
    return {"Idempotency-Key": key}
