"""The drift watch raises each alert once, on the log and in the metrics, and later clears it."""

import polars as pl
import pytest

from tests.support.api import body_of
from tests.support.tables import loans
from whytree.service.monitoring import watch
from whytree.service.monitoring.watch import LATEST_ROWS, Watcher


def rows(count, seed, **changed):
    return loans(count, seed).drop("outcome").with_columns(**changed).to_dicts()


@pytest.fixture
def after(shared_api, name):
    """Sends rows, lets a worker look, and gives the new events of the watch."""
    api, seen = shared_api, []
    api.train(name, rows=loans(2000).to_dicts(), target="outcome")

    def send(sent, **fields):
        body_of(api.post(f"/v1/models/{name}/predict/batch", json={"rows": sent, **fields}))
        for _ in range(2):
            Watcher(api.service.db).poll()
        events = body_of(api.get("/v1/audit/events", params={"model": name, "limit": 1000}))
        found = [each for each in events["items"] if each["kind"].startswith("drift.")]
        new, seen[:] = found[len(seen) :], found
        return [(e["kind"], e["details"]["features"], e["details"]["surges"]) for e in new]

    return send


def test_a_shift_is_told_once_and_then_cleared(shared_api, name, after):
    richer = {"income": pl.col("income") + 60}
    assert after(rows(300, 1)) == []
    assert after(rows(500, 2, **richer), version="1") == []  # trials are not traffic
    assert after(rows(300, 3, **richer)) == [("drift.detected", ["income"], [])]
    assert after(rows(50, 4, **richer)) == []
    metrics = shared_api.get("/metrics").text
    assert f'whytree_drift_alerts{{model="{name}",version="1"}} 1.0' in metrics
    assert f'whytree_drift_psi{{feature="income",model="{name}",version="1"}}' in metrics
    assert body_of(shared_api.get(f"/v1/models/{name}/monitoring"))["watch"]["shifted"] == [
        "income"
    ]
    assert after(rows(LATEST_ROWS, 5)) == [("drift.cleared", [], [])]


def test_too_few_rows_clear_no_alert(after, monkeypatch):
    sent = rows(200, 1, income=pl.col("income") + 60) + rows(50, 2, debt=pl.lit("much"))
    assert after(sent) == [("drift.detected", ["income"], ["refusals"])]
    monkeypatch.setattr(watch, "LATEST_ROWS", 5)  # as after a quiet week
    assert after(rows(5, 3)) == []


def test_surges_of_refusals_and_fallbacks_are_told(after):
    assert after(rows(200, 1) + rows(4, 2, debt=pl.lit("much"))) == []
    assert after(rows(30, 3, debt=pl.lit("much"))) == [("drift.detected", [], ["refusals"])]
    ((kind, _, surges),) = after(rows(30, 4, debt=pl.lit(None)))
    assert (kind, surges) == ("drift.detected", ["refusals", "fallbacks"])
