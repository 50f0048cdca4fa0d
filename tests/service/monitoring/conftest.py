import pytest

from whytree.service.monitoring import monitor


@pytest.fixture(autouse=True)
def _reports_without_a_child(monkeypatch):
    """Starting one costs a second. test_tallies.py is about the child."""
    monkeypatch.setattr(monitor, "MOST_RECORDS_READ_HERE", 10**6)
