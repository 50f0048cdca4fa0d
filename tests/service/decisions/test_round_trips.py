"""On PostgreSQL a commit of decisions is one round trip, so none is made under the log's lock."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext

import pytest
from sqlalchemy import select, text

from tests.service.decisions.loans import APPROVED, Desk, loan_model
from tests.support.api import bearer, eventually, serving
from tests.support.databases import ADMIN_KEY
from tests.support.latency import LatencyProxy
from tests.support.postgres import pgbouncer
from whytree.service.compliance.verification import verify_database
from whytree.service.decisions import writer as writing
from whytree.service.decisions.authorisation_cache import Asked, AuthorisationCache
from whytree.service.decisions.request import DecisionRequest, PendingRecords, Results
from whytree.service.decisions.writer import AlreadyAnswered, Outdated, Writer
from whytree.service.infra.database import Database
from whytree.service.infra.settings import Settings
from whytree.service.log import appender, audit_log, chain
from whytree.service.log.tables import records, review_queue


@pytest.fixture(scope="module")
def api(postgres):
    with postgres.database() as settings, serving(settings) as client:
        yield client
        assert verify_database(client.service.db).ok


@pytest.fixture
def desk(api, monkeypatch):
    """Its model sends `APPROVED` to review."""
    monkeypatch.setattr(appender, "TRUSTED_SECONDS", math.inf)
    made = Desk(api)
    made.publish(loan_model(threshold=5.5))
    made.promote(2)
    return made


class Replica:
    """A writer whose commits, and nothing else, go through a proxy."""

    def __init__(self, desk, db, proxy):
        self._asked = Asked(bearer(ADMIN_KEY)["Authorization"], desk.name, "live")
        service, self._proxy = desk.api.service, proxy
        self._cache = AuthorisationCache(service.db, service.catalog)
        self.writer = Writer(db, self._cache, appender.appender_for(db), service.meter, [].append)

    def decided(self, key=None, rows=1):
        request = DecisionRequest(self._asked, [APPROVED] * rows, [None] * rows, True, key)
        pending = PendingRecords(request, self._cache.load(self._asked))
        pending.decide(math.inf)
        return pending

    def write(self, *group):
        """The round trips that it took, and the type of each result."""
        before, results = self._proxy.round_trips, self.writer.write(group)
        return self._proxy.round_trips - before, [type(each) for each in results]


@contextmanager
def replica(desk, is_pooled=False):
    settings = desk.api.service.settings
    direct = settings.database_url.get_secret_value()
    with pgbouncer(direct) if is_pooled else nullcontext(direct) as url, LatencyProxy(url) as proxy:
        behind = Settings(data_dir=settings.data_dir, database_url=proxy.url)
        with closing(Database(behind)) as db, closing((made := Replica(desk, db, proxy)).writer):
            for _ in range(7):  # to connect, and to prepare the statement
                made.write(made.decided())
            proxy.seconds = 0.05  # so that no answer overtakes the rest of a request
            yield made


def waiting(desk):
    with desk.api.service.db.read() as conn:
        return conn.scalars(select(review_queue.c.seq).filter_by(model=desk.name)).all()


@pytest.mark.parametrize("is_pooled", [False, True])
def test_a_commit_is_one_round_trip_and_a_surprise_costs_one_more(desk, is_pooled):
    with replica(desk, is_pooled) as one:
        assert one.write(one.decided()) == (1, [Results])
        group = one.decided("a", rows=30), one.decided(), one.decided("a")
        assert one.write(*group) == (1, [Results, Results, AlreadyAnswered])
        assert one.write(one.decided("a"), one.decided("b")) == (2, [AlreadyAnswered, Results])

        early = one.decided()
        desk.publish(loan_model(threshold=70.5))
        desk.promote(3)
        assert one.write(early) == (2, [Outdated])
    assert sorted(waiting(desk)) == sorted(found["audit"]["seq"] for found in desk.search())
    assert len(waiting(desk)) == 7 + 1 + 31 + 1


@pytest.mark.parametrize("is_pooled", [False, True])
def test_of_two_replicas_that_wait_with_one_retry_key_only_one_records(desk, is_pooled):
    db = desk.api.service.db
    blocked = text(
        "SELECT count(*) FROM pg_stat_activity "
        "WHERE wait_event_type = 'Lock' AND datname = current_database()"
    )

    def both_wait():
        with db.read() as conn:
            return conn.scalar(blocked) == 2

    with replica(desk, is_pooled) as one, replica(desk) as other, ThreadPoolExecutor() as threads:
        with audit_log.change(db):
            writes = [
                threads.submit(each.write, each.decided("same"), each.decided())
                for each in (other, one)
            ]
            eventually(both_wait)
        found = [write.result()[1] for write in writes]
    assert sorted(found, key=str) == [[Results, Results], [AlreadyAnswered, Results]]
    assert len(desk.search()) == 14 + 3


@pytest.mark.parametrize("limit", ["MOST_STATEMENT_BYTES", "OPTIMISTIC_ATTEMPTS"])
def test_a_large_or_unlucky_group_is_committed_in_steps(desk, monkeypatch, limit):
    with replica(desk) as one:
        monkeypatch.setattr(writing, limit, 0)
        assert one.write(one.decided(rows=3)) == (4, [Results])
        assert one.write(one.decided("a"), one.decided("a")) == (5, [Results, AlreadyAnswered])
    assert sorted(waiting(desk)) == sorted(found["audit"]["seq"] for found in desk.search())


def test_the_server_stores_and_hashes_every_column_as_we_do(postgres):
    odd = "Łódź \\ \"'%s\n\x01 😀"
    header = chain.Header(chain.DECISION, odd, "m", 2**31 - 1, 2**40, odd, '{"a":"\\u0000"}')
    entries = [
        (header, chain.personal_part(bytes(range(256)), ("key", odd, 0, 1))),
        (chain.Header("event", "null"), chain.NOTHING_PERSONAL),
        (chain.Header("event", "system"), chain.personal_part(b"", chain.NOT_SEARCHABLE)),
    ]
    with postgres.database() as settings, closing(Database(settings)) as db:
        with db.write() as conn:  # another replica's clock is ahead
            conn.execute(text("UPDATE audit_head SET at = '2999-01-01T00:00:00.000000Z'"))
            head = audit_log.head(conn)
        with closing(appender.appender_for(db)) as one:
            rows = one.append_if(head.changes, (), entries, {"m": [(2, -1 / 3)]}).rows
        with db.read() as conn:
            stored = select(*records.c[chain.COLUMNS]).where(records.c.seq > head.seq)
            assert conn.execute(stored.order_by("seq")).all() == rows == chain.seal(head, entries)
            assert audit_log.head(conn) == (head.seq + 3, rows[-1][2], head.at, head.changes)
            queue = select(*review_queue.c["seq", "priority"])
            assert conn.execute(queue).all() == [(head.seq + 3, -1 / 3)]
