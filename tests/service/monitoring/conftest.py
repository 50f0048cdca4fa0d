import pytest

from whytree.service.monitoring import report


@pytest.fixture(autouse=True)
def _reports_in_this_process(monkeypatch):
    """Starting the background process costs a second. test_aggregate_cache.py covers it."""
    monkeypatch.setattr(report, "MOST_LIGHT_RECORDS", 10**6)
