"""Group commit: what is shared, what is never stale, and what happens when it fails."""

import asyncio
import gc
import threading
import weakref
from contextlib import asynccontextmanager, closing

import pytest
from sqlalchemy import event, select

from tests.service.decisions.loans import APPROVED, DECLINED, Desk, debt_only, ids, loan_model
from tests.support.api import bearer, body_of, refusal, serving
from tests.support.databases import ADMIN_KEY
from whytree.core.model import artifact
from whytree.service.compliance.verification import verify_database
from whytree.service.decisions import recorder as recording
from whytree.service.decisions.authorisation_cache import Asked
from whytree.service.decisions.recorder import Recorder
from whytree.service.decisions.request import DecisionRequest, PendingRecords
from whytree.service.infra.database import Database
from whytree.service.infra.limits import Limits
from whytree.service.log import audit_log
from whytree.service.log.kinds import EventKind
from whytree.service.log.tables import records
from whytree.service.schemas.problem import Problem
from whytree.service.signing.signer import Signer


def order(desk, count=1, key=ADMIN_KEY):
    header = bearer(key)["Authorization"]
    return DecisionRequest(
        Asked(header, desk.name, "live"), [APPROVED] * count, [None] * count, True, None
    )


@asynccontextmanager
async def replica(desk, **limits):
    """A recorder of its own on the desk's database, which has already seen the desk's model."""
    service = desk.api.service
    settings = service.settings.model_copy(update={"limits": Limits(**limits)})
    with closing(Database(settings)) as db:
        recorder = Recorder(db, service.catalog, settings, service.meter, Signer(db, settings))
        await recorder.start()
        try:
            await recorder.decide(order(desk, 0))
            yield recorder
        finally:
            await recorder.stop()


def test_concurrent_orders_share_a_commit_and_read_no_table(desk):
    async def scenario():
        async with replica(desk) as recorder:
            reads = []
            event.listen(
                recorder._db.reader, "before_cursor_execute", lambda *c: reads.append(c[2])
            )
            await asyncio.gather(*(recorder.decide(order(desk)) for _ in range(40)))
            return [read for read in reads if "SELECT" in read and "audit_head" not in read]

    assert asyncio.run(scenario()) == []
    found = desk.search()
    assert (len(found), len({decision["created_at"] for decision in found})) == (40, 1)


def test_a_large_batch_lets_other_requests_pass(desk):
    async def scenario():
        async with replica(desk) as recorder:
            await asyncio.gather(recorder.decide(order(desk, 900)), recorder.decide(order(desk)))

    asyncio.run(scenario())
    times = [decision["created_at"] for decision in desk.search()]
    assert times[0] < times[1] == times[900]


def test_orders_beyond_the_waiting_limit_get_503_and_later_ones_pass(desk):
    async def scenario():
        async with replica(desk, waiting_decisions=10) as recorder:
            waiting = [recorder.decide(order(desk, 4)) for _ in range(3)]
            outcomes = await asyncio.gather(*waiting, return_exceptions=True)
            await recorder.decide(order(desk, 11))  # alone, a batch of any allowed size fits
            return outcomes[2]

    refused = asyncio.run(scenario())
    assert (refused.status, refused.code) == (503, "overloaded")
    assert len(desk.search()) == 8 + 11


def test_stopping_finishes_what_was_accepted(desk):
    async def scenario():
        async with replica(desk) as recorder:
            accepted = asyncio.create_task(recorder.decide(order(desk, 300)))
            await asyncio.sleep(0)
        assert len(accepted.result().rows) == 300
        with pytest.raises(Problem, match="shutting down"):
            await recorder.decide(order(desk))

    asyncio.run(scenario())
    assert len(desk.search()) == 300


def test_an_order_that_waits_while_the_alias_moves_is_decided_again(desk):
    desk.publish(loan_model(threshold=5.5))

    async def scenario():
        async with replica(desk) as recorder:
            waiting = asyncio.create_task(recorder.decide(order(desk, 120)))
            await asyncio.sleep(0)  # its first rows are now decided by version 1
            desk.promote(2)
            await waiting

    asyncio.run(scenario())
    assert [(d["version"], d["decision"]) for d in desk.search()] == [(2, "review")] * 120


def test_nothing_is_decided_under_the_chains_lock(desk, monkeypatch):
    threads = set()

    def noting_the_thread(function):
        return lambda *given: threads.add(threading.current_thread().name) or function(*given)

    desk.publish(loan_model(threshold=5.5))
    desk.decide()
    desk.promote(2)
    monkeypatch.setattr(PendingRecords, "decide", noting_the_thread(PendingRecords.decide))
    assert desk.decide()["version"] == 2
    assert (len(threads), "recorder" in threads) == (1, False)


def test_only_so_many_versions_stay_in_memory_and_none_loads_under_the_lock(sqlite, monkeypatch):
    loads, decide, threads, deciders = artifact.loads, PendingRecords.decide, set(), []

    def noting_the_thread(file, **options):
        threads.add(threading.current_thread().name)
        return loads(file, **options)

    def decide_and_lose_the_version(pending, count):
        decide(pending, count)
        deciders.append(weakref.ref(pending.authorised.served.model))
        with audit_log.change(service.db) as conn:
            audit_log.append_event(conn, EventKind.KEY_REVOKED, "tests", {})
            service.catalog.open(conn, last.name, 1)

    with sqlite.database(cached_versions=1) as settings, serving(settings) as api:
        service, (*desks, last) = api.service, [Desk(api) for _ in range(7)]
        monkeypatch.setattr(artifact, "loads", noting_the_thread)
        monkeypatch.setattr(PendingRecords, "decide", decide_and_lose_the_version)
        for desk in desks:
            desk.decide()
        last.decide()
        gc.collect()
        assert [decider() is not None for decider in deciders] == [False] * 6 + [True]
        assert (bool(threads), "recorder" in threads) == (True, False)


def test_a_model_that_is_loading_holds_up_no_caller_of_another(desk, monkeypatch):
    other, loads = Desk(desk.api), artifact.loads
    begun, may_end = threading.Event(), threading.Event()

    def slowly_at_first(file, **options):
        if not begun.is_set():
            begun.set()
            may_end.wait(60)
        return loads(file, **options)

    async def scenario():
        async with replica(Desk(desk.api)) as recorder:
            monkeypatch.setattr(artifact, "loads", slowly_at_first)
            held = asyncio.gather(*(recorder.decide(order(desk)) for _ in range(50)))
            try:
                while not begun.is_set():
                    await asyncio.sleep(0.005)
                await asyncio.wait_for(recorder.decide(order(other)), 20)
            finally:
                may_end.set()
                await held

    asyncio.run(scenario())
    assert (len(other.search()), len(desk.search())) == (1, 50)


def test_replicas_that_append_in_turn_read_no_table(desk):
    async def scenario():
        async with replica(desk) as one, replica(desk) as other:
            reads = []
            event.listen(one._db.reader, "before_cursor_execute", lambda *c: reads.append(c[2]))
            for recorder in [other, one] * 3:
                await recorder.decide(order(desk))
            return list(reads)

    assert asyncio.run(scenario()) == []


def test_a_server_is_not_ready_for_as_long_as_no_record_can_be_stored(desk, monkeypatch):
    monkeypatch.setattr(recording, "FAILING_SECONDS", 0)
    db = desk.api.service.db
    with db.write() as conn:  # a stray row takes the next record's place
        stray = conn.execute(select(records).where(records.c.seq == 1)).one()._asdict()
        before = audit_log.head(conn)
        conn.execute(records.insert(), stray | {"seq": before.seq + 1})
    refusal(desk.post(), 503, "not_recorded")
    refusal(desk.api.get("/readyz"), 503, "not_recording")

    with db.write() as conn:
        conn.execute(records.delete().where(records.c.seq > before.seq))
    body_of(desk.api.get("/readyz"))
    with db.read() as conn:
        assert (audit_log.head(conn), audit_log.hash_at(conn, before.seq + 1)) == (before, None)


def test_an_order_gives_up_on_an_alias_that_never_rests(desk, monkeypatch):
    desk.publish(loan_model(threshold=5.5))
    decide = PendingRecords.decide

    def decide_and_move(pending, count):
        decide(pending, count)
        desk.promote(3 - pending.authorised.served.version)

    async def scenario():
        async with replica(desk) as recorder:
            monkeypatch.setattr(PendingRecords, "decide", decide_and_move)
            await recorder.decide(order(desk))

    monkeypatch.setattr("whytree.service.decisions.recorder.MOST_ATTEMPTS", 3)
    with pytest.raises(Problem, match="kept moving"):
        asyncio.run(scenario())
    assert desk.search() == []


def test_a_row_that_only_the_new_version_accepts_is_not_refused(desk):
    desk.publish(debt_only())
    assert desk.post({"debt": 1}).status_code == 422
    desk.promote(2)
    assert desk.decide({"debt": 1})["version"] == 2
    assert len(desk.events(kind="refusal")) == 1


def test_suspending_and_resuming_hold_at_once(desk):
    desk.decide()
    body_of(desk.api.post(f"{desk.path}/suspend"))
    refusal(desk.post(), 409, "model_suspended")
    refusal(desk.post_batch([]), 409, "model_suspended")
    body_of(desk.api.post(f"{desk.path}/resume"))
    desk.decide()
    assert len(desk.search()) == 2


@pytest.mark.parametrize("row", [DECLINED, {"debt": "abc"}, "not a row"])
def test_a_revoked_key_hears_only_that(desk, row):
    key = body_of(desk.api.post("/v1/keys", json={"name": "gone", "scopes": ["predict"]}), 201)
    first = desk.decide(headers=bearer(key["key"]))
    desk.api.delete(f"/v1/keys/{key['id']}").raise_for_status()

    refusal(desk.post(row, bearer(key["key"])), 401, "revoked_key")
    assert (ids(desk.search()), desk.events(kind="refusal")) == ([first["id"]], [])


def test_a_failed_commit_withholds_the_answer_and_the_next_succeeds(desk, caplog):
    db = desk.api.service.db
    first = desk.decide()
    with db.write() as conn:  # a stray row takes a place that the batch needs
        stray = conn.execute(select(records).where(records.c.seq == 1)).one()._asdict()
        seq = audit_log.head(conn).seq + 70
        conn.execute(records.insert(), stray | {"seq": seq})

    failed = desk.post_batch([{**DECLINED, "note": "private"}] * 100)
    assert "decline" not in str(refusal(failed, 503, "not_recorded"))
    assert "Decisions were not recorded" in caplog.text
    assert "private" not in caplog.text

    with db.write() as conn:
        conn.execute(records.delete().where(records.c.seq == seq))
    second = desk.decide()
    assert ids(desk.search()) == ids([first, second])
    assert verify_database(db).ok


def test_a_connection_lost_while_idle_fails_no_request(postgres):
    with postgres.database() as settings, serving(settings) as api:
        desk = Desk(api)
        first = desk.decide()
        sessions = f"pg_stat_activity WHERE datname = '{settings.url.database}'"
        postgres.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM {sessions}")
        assert desk.decide()["audit"]["seq"] == first["audit"]["seq"] + 1
