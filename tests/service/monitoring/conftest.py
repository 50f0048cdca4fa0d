import pytest

from tests.support.api import serving
from whytree.service.monitoring import monitor


@pytest.fixture(scope="module")
def lite(sqlite):
    """A server on SQLite alone, for tests in which the database cannot matter."""
    with sqlite.database() as settings, serving(settings) as client:
        yield client


@pytest.fixture(autouse=True)
def _reports_without_a_child(monkeypatch):
    """Starting one costs a second. test_scale.py is about the child."""
    monkeypatch.setattr(monitor, "MOST_RECORDS_READ_HERE", 10**6)
