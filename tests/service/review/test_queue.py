"""The review queue, and searches by the decision that stands."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from alembic import command
from sqlalchemy import select, text, update

from tests.service.console.browsing import Visitor
from tests.service.decisions.loans import (
    APPROVED,
    DECLINED,
    FALLBACK,
    REFUSED,
    REVIEWED,
    Desk,
    ids,
    retry,
)
from tests.support.api import body_of, refusal, serving
from tests.support.databases import alembic_config
from whytree.service.compliance import retention
from whytree.service.compliance.confirmation import Confirmation
from whytree.service.compliance.verification import verify_database
from whytree.service.decisions.queue import opens_case
from whytree.service.infra.columns import now
from whytree.service.log import chain
from whytree.service.log.tables import records, review_counts, review_queue
from whytree.service.migrate import migration_transaction


def waiting(desk, headers=None, **params):
    params = {"model": desk.name, **params}
    return body_of(desk.api.get("/v1/reviews", params=params, headers=headers))


def all_pages(desk, path, **params):
    items, params = [], {"model": desk.name, "limit": 4, **params}
    while True:
        page = body_of(desk.api.get(path, params=params))
        items += page["items"]
        if page["next"] is None:
            return items
        params["cursor"] = page["next"]


def take(desk, headers, **body):
    return desk.api.post("/v1/reviews/next", json={"model": desk.name, **body}, headers=headers)


def churn(desks, rng):
    """Decisions, trials, overrides and erasures. Returns each decision, and the queue in order."""
    rows = [rng.choice([APPROVED, REVIEWED, DECLINED, FALLBACK]) for _ in range(20)]
    cases = desks[0].decide_all([REFUSED, *rows])[1:]
    trials = desks[-1].decide_all([REVIEWED, DECLINED], version=1)
    standing = {case["id"]: case["decision"] for case in cases + trials}
    queue = [case["id"] for case in cases if case["decision"] == "review"]
    for step in range(30):
        desk, case = rng.choice(desks), rng.choice(cases + trials)
        if standing[case["id"]] is None:
            continue
        to = None if step % 10 == 9 else rng.choice(["approve", "decline", "review", "review"])
        if to is None:
            body_of(desk.api.post("/v1/erasures", json={"decision_id": case["id"]}))
        else:
            body_of(desk.override(case, f"Step {step}", to=to), 201)
        if to != "review" and case["id"] in queue:
            queue.remove(case["id"])
        elif to == "review" and case["id"] not in queue and case in cases:
            queue.append(case["id"])
        standing[case["id"]] = to
    return standing, queue


def test_the_queue_and_searches_follow_the_decision_that_stands(here, there):
    standing, queue = churn([here, there], random.Random(1))

    by_age = all_pages(there, "/v1/reviews")
    assert (ids(by_age), waiting(here)["count"]) == (queue, len(queue))
    assert [case["risk"] for case in by_age] == [case["probabilities"]["bad"] for case in by_age]
    by_risk = sorted(by_age, key=lambda case: -case["risk"])
    assert all_pages(here, "/v1/reviews", order="risk") == by_risk != by_age
    everything = here.search()
    assert {each["id"]: each["standing"] for each in everything} == standing
    for wanted in ("approve", "review", "decline"):
        matches = [each for each in everything if each["standing"] == wanted]
        assert all_pages(there, "/v1/decisions", standing=wanted) == matches[::-1]
        for name, value, keep in [
            ("decision", "review", lambda each: each["decision"] == "review"),
            ("overridden", True, lambda each: each["overrides"]),
            ("overridden", False, lambda each: not each["overrides"]),
        ]:
            assert here.search(standing=wanted, **{name: value}) == list(filter(keep, matches))


def test_a_case_sent_back_or_sent_on_appeal_is_in_the_queue(here, there):
    kept, settled, declined = here.decide_all([REVIEWED, REVIEWED, DECLINED], references=[1, 2, 3])
    steps = [(declined, "review"), (settled, "approve"), (settled, "review"), (kept, "review")]
    appeal, _, reopened, _ = (body_of(there.override(case, to=to), 201) for case, to in steps)

    found = waiting(here)["items"]
    assert ids(found) == ids([kept, declined, settled])
    assert found[1]["waiting_since"] == appeal["created_at"]
    assert ids(here.search(standing="review", reference="3")) == ids([declined])
    with here.api.service.db.read() as conn:
        log = conn.execute(select(records).filter_by(model=here.name).order_by("seq")).all()
        opened = [record.seq for record in log if opens_case(conn, record)]
    assert opened == [each["audit"]["seq"] for each in (kept, settled, appeal, reopened)]


def test_only_decisions_that_reach_the_log_reach_the_queue(here, there):
    first = here.decide(REVIEWED, retry("once"))
    assert there.decide(REVIEWED, retry("once")) == first
    columns = {"debt": ["60", "abc"], "home": ["own", "own"]}
    inputs = [{"name": n, "shape": [2], "datatype": "BYTES", "data": d} for n, d in columns.items()]
    refused = here.api.post(f"/v2/models/{here.name}/infer", json={"inputs": inputs})
    assert "Row 1" in refused.json()["error"]
    assert ids(waiting(here)["items"]) == ids([first])


def test_a_claim_keeps_others_off_until_it_is_released_or_expires(here, there, keys):
    first, second = here.decide_all([REVIEWED] * 2)
    path, ann, bob = f"/v1/reviews/{first['id']}", keys["ann"], keys["bob"]
    assert body_of(take(here, ann))["id"] == body_of(take(there, ann))["id"] == first["id"]
    for refused in (
        there.api.post(f"{path}/claim", headers=bob),
        there.api.post(f"{path}/release", headers=bob),
        there.override(first, headers=bob),
    ):
        assert refusal(refused, 409, "case_claimed")["claim"]["actor"] == "ann"
    assert body_of(take(there, bob))["id"] == second["id"]
    assert take(here, None).status_code == 204

    with here.api.service.db.write() as conn:
        held = update(review_queue).filter_by(model=here.name, claimed_by="ann")
        conn.execute(held.values(claimed_until=now() - timedelta(seconds=1)))
    assert [c["claim"] and c["claim"]["actor"] for c in waiting(there)["items"]] == [None, "bob"]
    assert body_of(take(there, bob))["id"] == first["id"]
    assert body_of(take(there, bob, after=first["id"]))["id"] == second["id"]
    body_of(here.api.post(f"{path}/claim", headers=ann))
    assert there.api.post(f"{path}/release").status_code == 204  # by an admin
    body_of(there.override(first, headers=bob), 201)
    refusal(here.api.post(f"{path}/claim", headers=ann), 409, "not_waiting")


def test_reviewers_who_ask_at_once_get_different_cases(here, there):
    cases = here.decide_all([REVIEWED] * 6)
    reviewers = [here.api.key("review", name=f"reviewer-{at}") for at in range(6)]
    with ThreadPoolExecutor(6) as pool:
        taken = [body_of(each) for each in pool.map(take, [here, there] * 3, reviewers)]
    assert sorted(ids(taken)) == ids(cases)


def test_the_review_scope_works_the_queue_and_opens_nothing_else(here, there):
    case, other = here.decide_all([REVIEWED, APPROVED], references=["A-1", "A-2"])
    foreign = Desk(here.api).decide(REVIEWED)
    key = here.api.key("review", models=[here.name])
    listed = body_of(there.api.get("/v1/reviews", headers=key))
    assert (ids(listed["items"]), listed["count"]) == (ids([case]), 1)
    with Visitor(there.api) as visitor:
        visitor.sign_in(key)
        page = visitor.submit(visitor.open("/"), "next")
        assert ("Claimed by you" in page.text, page.nodes()) == (True, [])
        page = visitor.submit(page, "override", decision="approve", reason="Payslips")
        assert "Nothing is waiting" in visitor.submit(page, "next").text
        visitor.open(f"/console/decisions/{other['id']}", 403)
    for suffix in ("", "/explain"):
        paths = (f"/v1/decisions/{each['id']}{suffix}" for each in (case, other, foreign))
        assert [here.api.get(path, headers=key).status_code for path in paths] == [200, 403, 403]
    refusal(
        here.api.post(f"/v1/reviews/{foreign['id']}/claim", headers=key), 403, "model_not_allowed"
    )


def test_the_review_scope_cannot_open_a_case_by_overriding_it(here, there, keys):
    case = here.decide(DECLINED)
    body_of(here.override(case, "Told of an illness"), 201)
    path, ann = f"/v1/decisions/{case['id']}", keys["ann"]
    stale = {"decision": "decline", "reason": "Why not", "last_change": 0}
    refused = there.api.post(f"{path}/override", json=stale, headers=ann)
    assert "illness" not in refused.text
    assert "approve" not in refused.text
    refusal(refused, 409, "stale_view")
    refusal(there.override(case, headers=ann, to="review"), 403, "missing_scope")
    body_of(there.override(case, headers=ann, to="decline"), 201)
    refusal(there.api.get(path, headers=ann), 403, "missing_scope")

    body_of(here.override(case, to="review"), 201)
    for decision in ("approve", "review"):
        body_of(there.override(case, headers=ann, to=decision), 201)


def test_erasure_and_retention_empty_the_queue_and_its_metrics(here, there, monkeypatch):
    def gauges():
        lines = there.api.get("/metrics").text.splitlines()
        ours = [line for line in lines if "review_queue" in line and f'"{here.name}"' in line]
        return [float(line.split()[-1]) for line in ours]

    _, _, appealed = here.decide_all([REVIEWED, REVIEWED, DECLINED], references=["x1", "x2", "x3"])
    body_of(here.override(appealed, to="review"), 201)
    length, age = gauges()
    assert (length, 0 < age < 600) == (3, True)
    body_of(there.api.post("/v1/erasures", json={"reference": "x1", "model": here.name}))
    assert [case["reference"] for case in waiting(here)["items"]] == ["x2", "x3"]

    body_of(here.api.put(f"{here.path}/retention", json={"days": 1}))
    monkeypatch.setattr(retention, "now", lambda: now() + timedelta(days=2))
    retention.sweep(here.api.service.db, here.api.service.signer, Confirmation())
    assert gauges() == [0, 0]
    with here.api.service.db.read() as conn:
        assert conn.execute(select(review_queue).filter_by(model=here.name)).all() == []


def test_the_migration_finds_the_waiting_cases_and_the_untidy_references(settings, db, monkeypatch):
    def stored():
        with db.read() as conn:
            return [sorted(conn.execute(select(table))) for table in (review_queue, review_counts)]

    untidy = ["A-1 ", "\u00a0A-1", 'Zoe\u0308 "Z" ']
    with serving(settings) as api:
        desk = Desk(api)
        _, queue = churn([desk], random.Random(2))
        with monkeypatch.context() as patch:
            patch.setattr(chain, "tidy_reference", str)
            old = desk.decide_all([APPROVED] * 3, references=untidy)
        before = stored()
        with migration_transaction(settings) as conn:  # as the earlier release left it
            for each in ("TABLE review_queue", "TABLE review_counts"):
                conn.execute(text(f"DROP {each}"))
            for index in ("state", "override"):
                conn.execute(text(f"DROP INDEX ix_audit_log_{index}"))
            conn.execute(update(records).filter_by(kind="override").values(decision=None))
            config = alembic_config(conn)
            command.stamp(config, "0008")
            command.upgrade(config, "0009")
            command.stamp(config, "head")

        assert stored() == before
        assert ids(waiting(desk)["items"]) == queue
        assert ids(desk.search(reference="A-1") + desk.search(reference='Zo\u00eb "Z"')) == ids(old)
        assert verify_database(db).ok
