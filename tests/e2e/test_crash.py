"""What was answered survives `kill -9`."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx

from tests.service.decisions.loans import loan_model
from tests.support.api import body_of, eventually, serving
from tests.support.credit import publish_model
from tests.support.processes import Server
from whytree.service.compliance.verification import verify_database
from whytree.service.schemas.audit import Receipt

PREDICT = "/v1/models/loans/predict"


def test_every_answered_decision_is_on_record_after_a_kill_under_load(settings, db):
    publish_model(db, loan_model(), "loans")
    db.close()  # so that the killed process leaves its write-ahead log to be recovered
    answered = []

    def keep_asking(api, batch_size):
        with suppress(httpx.TransportError):
            for number in count():
                row = {"debt": number % 100, "home": "rent"}
                if batch_size:
                    response = api.post(f"{PREDICT}/batch", json={"rows": [row] * batch_size})
                    answered.extend((row, each) for each in body_of(response)["results"])
                else:
                    answered.append((row, body_of(api.post(PREDICT, json={"row": row}))))

    with ThreadPoolExecutor(8) as pool, Server(settings, "--no-worker") as server:
        callers = [pool.submit(keep_asking, server.api, size) for size in [0] * 7 + [5]]
        eventually(lambda: len(answered) >= 300)
        server.kill()
        for caller in callers:
            caller.result()
    assert "Audit log head: " in server.output

    with serving(settings) as api:
        lines = api.get("/v1/decisions/export").iter_lines()
        on_record = {found["id"]: found for found in map(json.loads, lines)}
        for row, decision in answered:
            assert on_record[decision["id"]].items() >= {**decision, "row": row}.items()
        row, before = answered[-1]
        after = body_of(api.post(PREDICT, json={"row": row}))
    assert after | {"id": before["id"], "audit": before["audit"]} == before
    assert verify_database(db, [Receipt(**decision["audit"]) for _, decision in answered]).ok
