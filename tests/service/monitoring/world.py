"""A made-up population whose truth is known, and shorthand for running a model on it."""

from itertools import count

import numpy as np
import polars as pl

from tests.service.decisions.loans import POLICY
from tests.support.api import body_of

_numbers = count()


def people(rows, seed, debt_shift=0.0):
    """Debt above 60 is risky, but only up to 100, which takes a shift to reach."""
    random = np.random.default_rng(seed)
    debt = (random.uniform(0, 100, rows) + debt_shift).round(1)
    home = random.choice(["own", "rent", "parents"], rows)
    risk = np.where((debt > 60) & (debt <= 100), 0.8, 0.08) + 0.1 * (home == "rent")
    return pl.DataFrame(
        {
            "debt": debt,
            "income": random.lognormal(10, 0.5, rows).round(),
            "home": home,
            "sex": random.choice(["female", "male"], rows),
            "age": random.integers(18, 80, rows),
            "class": np.where(random.random(rows) < risk, "bad", "good"),
        }
    )


class Lender:
    """A new model, trained by a job."""

    def __init__(self, api, table=None, target="class", **fields):
        self.api, self.target, self.name = api, target, f"lender-{next(_numbers)}"
        self.path = f"/v1/models/{self.name}"
        if table is None:
            table = people(1000, seed=0)
            fields = {"monitor": ["sex", "age"], "policy": POLICY, **fields}
        self.job = api.train(self.name, dataset_id=api.upload(table), target=target, **fields)

    def get(self, path, **params):
        return body_of(self.api.get(self.path + path, params=params))

    def decide(self, table, **fields):
        rows = table if isinstance(table, list) else table.drop(self.target).to_dicts()
        response = self.api.post(f"{self.path}/predict/batch", json={"rows": rows, **fields})
        return body_of(response)["results"]

    def tell(self, decisions, values):
        pairs = zip(decisions, values, strict=True)
        outcomes = [{"decision_id": decision["id"], "value": value} for decision, value in pairs]
        summary = body_of(self.api.post(f"{self.path}/outcomes", json={"outcomes": outcomes}))
        assert summary["errors"] == []

    def live_through(self, table, **fields):
        decisions = self.decide(table, **fields)
        self.tell(decisions, table[self.target].to_list())
        return decisions

    def monitor(self, **params):
        return self.get("/monitoring", **params)

    def retrain(self, **fields):
        return self.api.train(self.name, "retrain", **fields)["result"]

    def challenge(self, **fields):
        job = self.api.finish(self.api.post(f"{self.path}/challenges", json=fields))
        assert job["status"] == "succeeded", job
        return job

    def erase(self, decision):
        body_of(self.api.post("/v1/erasures", json={"decision_id": decision["id"]}))
