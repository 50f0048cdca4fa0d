"""The database fails under load: callers get 503s, nothing answered is lost, and it all mends."""

import resource
from contextlib import closing

import pytest

from tests.support.api import body_of, eventually, refusal
from tests.support.databases import ADMIN_KEY
from tests.support.load import Load, assert_on_record
from tests.support.postgres import OwnPostgres
from tests.support.processes import Server
from tests.support.tables import loans
from whytree.service.compliance.verification import verify_database
from whytree.service.infra.database import Database
from whytree.service.infra.settings import Settings


def assert_mended(settings, server, load):
    assert set(load.statuses) == {200, 503}
    assert_on_record(server.api, load.answers)
    with closing(Database(settings)) as db:
        assert verify_database(db).ok


@pytest.mark.usefixtures("postgres")
def test_postgresql_crashes_and_comes_back(tmp_path, publish_loans):
    with OwnPostgres() as database:
        settings = Settings(data_dir=tmp_path, database_url=database.url, admin_key=ADMIN_KEY)
        with Server(settings).wait_for("is ready") as server:
            publish_loans(settings)
            with Load(server) as load:
                load.wait_for_more()
                database.crash()
                load.wait_for_more(20, status=503)
                refusal(server.api.get("/readyz"), 503, "database_unavailable")
                refusal(server.api.get("/v1/models"), 503, "database_unavailable")
                body_of(server.api.get("/healthz"))
                database.start()
                load.wait_for_more()
            eventually(server.is_ready)
            server.api.train("after", rows=loans().to_dicts(), target="outcome")
            assert_mended(settings, server, load)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_the_disk_fills_and_is_cleared(sqlite, publish_loans):
    """A cap on the size of the server's files fails its writes as a full disk does."""
    with sqlite.database() as settings, Server(settings, "--no-worker") as server:
        publish_loans(settings)
        before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        room = (settings.data_dir / "whytree.db-wal").stat().st_size + 2_000_000
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (room, before[1]))
        with Load(server) as load:
            load.wait_for_more(20, status=503)
            assert load.answers
            upload = server.api.post("/v1/datasets", content=loans(50_000).write_csv())
            refusal(upload, 503, "database_unavailable")
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)
            load.wait_for_more()
        assert body_of(server.api.get("/v1/datasets"))["items"] == []
        assert_mended(settings, server, load)
