"""Fixtures for every test that needs a database, and the rule that CI skips nothing."""

import os

import pytest

pytest.register_assert_rewrite("tests.core", "tests.service", "tests.support")

from tests.support import databases  # noqa: E402
from whytree.service.infra.database import Database  # noqa: E402

NO_POSTGRES = "The PostgreSQL tests were skipped. Set WHYTREE_TEST_POSTGRES_URL to run them."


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
