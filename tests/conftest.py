"""Database fixtures, how the suite is shared among processes, and that CI skips nothing."""

import gc
import os

import pytest

pytest.register_assert_rewrite("tests.core", "tests.service", "tests.support")

from tests.support import databases  # noqa: E402
from whytree.service.infra.database import Database  # noqa: E402

NO_POSTGRES = "The PostgreSQL tests were skipped. Set WHYTREE_TEST_POSTGRES_URL to run them."
# Files go to processes in this order, so that none is left with a long one at the end.
LONGEST_FIRST = (
    "tests/docs/",
    "tests/service/test_api_contract.py",
    "tests/service/audit/test_signing.py",
    "tests/service/console/test_browser",
    "tests/e2e/",
    "tests/service/",
    "",
)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since a test often waits for a disk, a server or a timeout."""
    return (os.cpu_count() or 1) + 1


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: list(map(item.nodeid.startswith, LONGEST_FIRST)).index(True))


def pytest_collection_finish():
    """Every full collection would otherwise go through all the tests and all that they import."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _refusing_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refusing_skips((yield))


def pytest_terminal_summary(terminalreporter):
    if any(NO_POSTGRES in str(r.longrepr) for r in terminalreporter.stats.get("skipped", ())):
        terminalreporter.write_line(NO_POSTGRES, yellow=True)


def _refusing_skips(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _no_settings_from_outside():
    """The developer's own WHYTREE_DATABASE_URL or key must never reach a test."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("WHYTREE_") and not name.startswith(databases.FOR_TESTS):
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def sqlite(tmp_path_factory):
    return databases.Sqlite(tmp_path_factory)


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    if not (url := os.environ.get("WHYTREE_TEST_POSTGRES_URL")):
        pytest.skip(NO_POSTGRES)
    server = databases.Postgres(tmp_path_factory, url)
    yield server
    server.close()


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def backend(request):
    """Runs a test once on each database. `with backend.database() as settings` makes a new one."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def settings(backend):
    """Settings for a new, migrated database that has the admin key."""
    with backend.database() as made:
        yield made


@pytest.fixture
def db(settings):
    database = Database(settings)
    yield database
    database.close()
