import pytest


@pytest.fixture(scope="module")
def api(sqlite_api):
    """One server for these tests. The protocol adds nothing that a database could change."""
    return sqlite_api
