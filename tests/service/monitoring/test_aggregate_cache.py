"""The aggregate cache spares reading, and never changes an answer."""

import random
import tracemalloc
from contextlib import contextmanager

import pytest
from sqlalchemy import delete, event, insert, select

from tests.service.decisions.loans import APPROVED, DECLINED, Desk
from tests.service.monitoring.filling import fill_log
from tests.service.monitoring.world import Lender, people
from tests.support.api import body_of, serving
from whytree.service.compliance.verification import verify_database
from whytree.service.log import audit_log
from whytree.service.monitoring import aggregate_cache, counter
from whytree.service.monitoring.aggregation import Aggregator
from whytree.service.monitoring.tables import tallies


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(aggregate_cache, "BLOCK", 32)
    monkeypatch.setattr(aggregate_cache, "PAGE", 20)
    monkeypatch.setattr(aggregate_cache, "WORTH_SAVING", 1)


def rounded(document):
    if isinstance(document, dict):
        return {name: rounded(item) for name, item in document.items()}
    if isinstance(document, list):
        return [rounded(item) for item in document]
    return round(document, 9) if isinstance(document, float) else document


@contextmanager
def emptied_cache(db):
    with db.write() as conn:
        stored = [row._asdict() for row in conn.execute(delete(tallies).returning(tallies))]
    yield
    with db.write() as conn:
        conn.execute(delete(tallies))
        conn.execute(insert(tallies), stored)


def stored_blocks(db, name):
    with db.read() as conn:
        return set(conn.scalars(select(tallies.c.block).filter_by(model=name)))


@pytest.mark.usefixtures("small_blocks")
def test_after_any_history_the_report_is_that_of_counting_afresh(shared_api):
    lender, other = Lender(shared_api, params={"max_depth": 2, "pruning": "none"}), Desk(shared_api)
    chance, decisions = random.Random(0), lender.live_through(people(50, seed=1))

    def tell():
        some = chance.sample(decisions, 6)
        lender.tell(some, chance.choices(["good", "bad"], k=6))

    def erase():
        lender.erase(gone := decisions.pop(chance.randrange(len(decisions))))
        assert gone["audit"]["seq"] // 32 not in stored_blocks(shared_api.service.db, lender.name)

    acts = [
        lambda: decisions.extend(lender.decide(people(25, seed=len(decisions)))),
        lambda: body_of(other.override(chance.choice(decisions)), 201),
        lambda: body_of(other.override(other.decide()), 201),
        *(tell, tell, erase),
    ]
    for _ in range(3):
        for act in chance.sample(acts, len(acts)):
            act()
            report = lender.monitor()
        with emptied_cache(shared_api.service.db):
            assert rounded(report) == rounded(lender.monitor())
    assert len(stored_blocks(shared_api.service.db, lender.name)) > 4


@pytest.mark.usefixtures("small_blocks")
def test_a_worker_keeps_the_counts_current_so_that_a_report_reads_no_record(api, monkeypatch):
    desk, other, db, read = Desk(api), Desk(api), api.service.db, []
    add = Aggregator.add_follow_ups
    monkeypatch.setattr(counter, "REST", 0)
    monkeypatch.setattr(
        Aggregator, "add_follow_ups", lambda *a, **k: (read.extend(a[-1]), add(*a, **k))
    )
    worker, first = counter.BlockCounter(db), desk.decide()
    erasure = {"decision_id": first["id"]}
    acts = [
        lambda: [fill_log(db, 70, each.name, [APPROVED, DECLINED]) for each in (desk, other, desk)],
        lambda: body_of(desk.override(first), 201),
        lambda: api.post("/v1/erasures", json=erasure).raise_for_status(),
        desk.decide,
    ]
    for act in acts:
        act()
        worker.poll()
        assert read
        read.clear()
        counter.BlockCounter(db).poll()  # another worker finds nothing left to do
        report = body_of(api.get(f"{desk.path}/monitoring"))
        assert read == []
        with emptied_cache(db):
            assert rounded(report) == rounded(body_of(api.get(f"{desk.path}/monitoring")))
        read.clear()
    assert (report["decisions"], report["erased"]) == (142, 1)
    assert verify_database(db).ok


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("route", ["erasures", "outcome"])
def test_what_happens_while_a_block_is_counted_is_not_lost(shared_api, monkeypatch, route):
    desk = Desk(shared_api)
    decision, change = desk.decide(), audit_log.change

    def overtaken(db):
        """The report has counted the block, and is about to save its tally."""
        monkeypatch.setattr(audit_log, "change", change)
        if route == "erasures":
            body_of(shared_api.post("/v1/erasures", json={"decision_id": decision["id"]}))
        else:
            path = f"/v1/decisions/{decision['id']}/outcome"
            body_of(shared_api.post(path, json={"value": "bad"}), 201)
        return change(db)

    monkeypatch.setattr(audit_log, "change", overtaken)
    body_of(shared_api.get(f"{desk.path}/monitoring"))
    report = body_of(shared_api.get(f"{desk.path}/monitoring"))
    assert (report["erased"], report["outcomes"]["count"]) == (
        route == "erasures",
        route == "outcome",
    )


@pytest.mark.usefixtures("small_blocks")
def test_what_happens_between_two_pages_is_counted_once(shared_api, monkeypatch):
    desk, db = Desk(shared_api), shared_api.service.db
    monkeypatch.setattr(aggregate_cache, "PAGE", 2)
    decisions = [desk.decide() for _ in range(6)]
    acts = [
        lambda: shared_api.post(
            f"/v1/decisions/{decisions[-1]['id']}/outcome", json={"value": "bad"}
        ).raise_for_status(),
        desk.decide,
        lambda: body_of(desk.override(decisions[0]), 201),
    ]
    monkeypatch.setattr(counter.BlockCounter, "_rest", lambda _: acts and acts.pop(0)())
    counter.BlockCounter(db)._count(desk.name, 1)
    report = body_of(shared_api.get(f"{desk.path}/monitoring"))
    assert not acts
    assert (report["decisions"], report["outcomes"]["count"]) == (7, 1)
    assert report["overrides"]["count"] == 1


@pytest.mark.usefixtures("small_blocks")
def test_catching_up_on_a_full_block_is_followed_by_a_rest(sqlite_api):
    desk, rests = Desk(sqlite_api), []
    first, *_ = (desk.decide() for _ in range(32))
    body_of(sqlite_api.get(f"{desk.path}/monitoring"))
    body_of(desk.override(first), 201)
    db = sqlite_api.service.db
    cache = aggregate_cache.AggregateCache(db, desk.name, 1, lambda: rests.append("rested"))
    cache.tally(counter.BlockCounter(db)._aggregator(desk.name, 1), range(1, 32))
    assert rests == ["rested"]


def test_a_long_log_is_read_once_in_the_background_and_then_by_nobody(settings, monkeypatch):
    """Work is counted in decisions read. The second server stands for another replica."""
    monkeypatch.setattr("whytree.service.monitoring.report.MOST_LIGHT_RECORDS", 500)
    read_here = []
    add = Aggregator.add_page
    monkeypatch.setattr(Aggregator, "add_page", lambda *a: (read_here.extend(a[-1]), add(*a)))
    with serving(settings) as api, serving(settings) as replica:
        desk = Desk(api)
        fill_log(api.service.db, 9000, desk.name, [APPROVED, DECLINED], ["good", None])
        report = body_of(api.get(f"{desk.path}/monitoring"))
        assert (report["decisions"], report["outcomes"]["count"], read_here) == (9000, 4500, [])

        monkeypatch.setattr("whytree.service.monitoring.report.MOST_LIGHT_RECORDS", 10**6)
        desk.decide()
        late = {"outcomes": [{"reference": f"case-{seq}", "value": "bad"} for seq in range(11, 40)]}
        late["outcomes"] = [
            row
            for row in late["outcomes"]
            if not desk.search(reference=row["reference"])[0]["outcome"]
        ]
        added = body_of(api.post(f"{desk.path}/outcomes", json=late))["recorded"]
        again = body_of(replica.get(f"{desk.path}/monitoring"))
        assert (again["decisions"], again["outcomes"]["count"]) == (9001, 4500 + added)
        assert len(read_here) == 1


def test_memory_and_a_repeated_call_do_not_grow_with_the_decisions(sqlite):
    with sqlite.database() as settings, serving(settings) as api:
        desk, db, steps = Desk(api), api.service.db, []

        @event.listens_for(db.reader, "checkout")
        def count_steps(connection, *_):
            connection.set_progress_handler(lambda: steps.append(1), 100)

        def costs(more):
            fill_log(db, more, desk.name, [APPROVED, DECLINED])
            with db.write() as conn:
                conn.execute(delete(tallies))
            tracemalloc.start()
            body_of(api.get(f"{desk.path}/monitoring"))
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            steps.clear()
            body_of(api.get(f"{desk.path}/monitoring"))
            assert steps
            return peak, len(steps) + 10

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(aggregate_cache.AggregateCache, "has_more_than", lambda *_: False)
            short, long = costs(1500), costs(4500)
        assert long[0] < 1.3 * short[0]
        assert long[1] < 1.3 * short[1]
        assert api.finish(api.post("/v1/audit/verify"))["result"]["ok"]
