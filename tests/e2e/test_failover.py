"""A PostgreSQL that goes back in time, waits for a standby, or stops answering."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import select

from tests.service.decisions.loans import APPROVED, Desk, loan_model, retry
from tests.support.api import body_of, eventually, refusal, serving
from tests.support.databases import ADMIN_KEY, prepare
from tests.support.postgres import OwnPostgres
from tests.support.processes import Server
from whytree.service.decisions import recorder
from whytree.service.infra.database import Database
from whytree.service.infra.settings import Settings
from whytree.service.monitoring import aggregate_cache
from whytree.service.monitoring.aggregation import Aggregator
from whytree.service.monitoring.tables import tallies

WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture(scope="module")
def database(postgres):
    with OwnPostgres() as own:
        yield own


@pytest.fixture
def settings(database, tmp_path):
    made = Settings(data_dir=tmp_path, database_url=database.url, admin_key=ADMIN_KEY)
    prepare(made)
    return made


@pytest.fixture
def lose_standby(database):
    def lose():
        database.configure("synchronous_standby_names", "absent")
        database.crash()  # so that no session still goes by the old setting
        database.start()

    yield lose
    database.configure("synchronous_standby_names", "")


def test_nothing_cached_outlives_the_log_that_it_was_read_from(database, settings):
    with serving(settings) as api, serving(settings) as other:
        desk = Desk(api)
        desk.publish(loan_model(5.5))
        desk.publish(loan_model(70.5))
        database.back_up()
        desk.promote(2)
        key = api.key("predict")
        assert desk.decide()["version"] == desk.decide(headers=key)["version"] == 2

        database.fail_over()
        body_of(other.put(f"{desk.path}/aliases/live", json={"version": 3}))
        assert desk.decide()["version"] == 3
        refusal(desk.post(headers=key), 401, "unknown_key")


def test_what_was_only_added_is_lost_in_a_failover_too(database, settings, monkeypatch):
    add_page = Aggregator.add_page

    def count_and_fail_over(*given):
        add_page(*given)
        monkeypatch.setattr(api.service.db, "write", write_after_failover)

    def write_after_failover():
        monkeypatch.undo()
        database.fail_over()
        return api.service.db.write()

    with serving(settings) as api:
        desk = Desk(api)
        database.back_up()
        desk.publish(loan_model(5.5))
        key = api.key("predict", name="added")
        desk.decide(headers=key)
        assert desk.decide(APPROVED, version="2")["decision"] == "review"

        monkeypatch.setattr(aggregate_cache, "WORTH_SAVING", 1)
        monkeypatch.setattr(Aggregator, "add_page", count_and_fail_over)
        api.get(f"{desk.path}/monitoring")
        with api.service.db.read() as conn:
            assert conn.execute(select(tallies)).all() == []
        refusal(desk.post(headers=key), 401, "unknown_key")
        refusal(desk.post(version="2"), 404, "version_not_found")


def test_nothing_is_answered_that_the_standby_has_not_confirmed(
    database, settings, lose_standby, monkeypatch
):
    monkeypatch.setattr(recorder, "FAILING_SECONDS", 0)
    impatient = settings.model_copy(update={"database_timeout_seconds": 1})

    def cancelling(request):
        """The server then reports success, and the commit becomes visible."""
        with ThreadPoolExecutor() as threads:
            response = threads.submit(request)
            while not response.done():
                database.execute(f"SELECT pg_cancel_backend(pid) {WAITING}")
            return response.result()

    with serving(impatient) as api:
        desk = Desk(api)
        suspended = Desk(api)
        suspended.decide(headers=retry("once"))
        body_of(api.post(f"{suspended.path}/suspend"))
        lose_standby()

        refusal(cancelling(lambda: desk.post(headers=retry("once"))), 503, "not_recorded")
        (unconfirmed,) = desk.search()
        refusal(cancelling(lambda: desk.post(headers=retry("once"))), 503, "not_recorded")
        assert cancelling(lambda: suspended.post(headers=retry("once"))).status_code == 503
        refusal(api.get("/readyz"), 503, "not_recording")

        database.configure("synchronous_standby_names", "")
        eventually(lambda: api.get("/readyz").is_success)
        assert desk.decide(headers=retry("once"))["id"] == unconfirmed["id"]


def test_a_server_refuses_in_time_and_stops_cleanly(database, settings, lose_standby):
    with serving(settings) as api:
        path = Desk(api).path

    def statuses():
        """More requests than the server has threads, of which none may hang."""
        with ThreadPoolExecutor(60) as threads:
            asked = [
                threads.submit(server.api.request, method, route, json=body, timeout=20)
                for method, route, body in 20
                * [
                    ("POST", f"{path}/predict", {"row": APPROVED}),
                    ("POST", "/v1/keys", {"name": "late", "scopes": ["read"]}),
                    ("GET", "/readyz", None),
                ]
            ]
            return {each.result().status_code for each in asked}

    with Server(settings, "--no-worker", database_timeout_seconds=2) as server:
        body_of(server.api.post(f"{path}/predict", json={"row": APPROVED}))
        lose_standby()
        eventually(lambda: not server.is_ready())  # without any traffic
        assert statuses() == {503}
        with database.frozen():
            assert statuses() == {503}
            assert server.stop() == 0
    assert "Traceback" not in server.output
    with closing(Database(settings)) as db, db.read() as conn:
        assert conn.exec_driver_sql(f"SELECT count(*) {WAITING}").scalar() == 1


def test_a_url_may_list_hosts_or_name_a_sockets_folder(database, settings):
    port = settings.url.port
    folder = database.socket_folder.replace("/", "%2F")
    for address in (f"{folder}:{port}", f"{folder}:1,127.0.0.1:{port}"):
        url = f"postgresql://postgres@{address}/postgres"
        given = Settings(data_dir=settings.data_dir, database_url=url)
        passed_on = Settings(database_url=given.url.render_as_string(hide_password=False))
        assert passed_on.url == given.url
        prepare(given)
        with serving(given) as api:
            Desk(api).decide()
