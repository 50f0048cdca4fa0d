import pytest

from tests.service.console.browsing import Visitor
from tests.service.decisions.loans import Desk


@pytest.fixture(scope="module")
def api(sqlite_api):
    """One server for a file. Pages read through logic that is tested on both databases."""
    return sqlite_api


@pytest.fixture
def visitor(api):
    """Signed in with the admin key."""
    with Visitor(api) as client:
        client.sign_in()
        yield client


@pytest.fixture
def desk(api):
    return Desk(api)
