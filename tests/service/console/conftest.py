import pytest

from tests.service.console.browsing import Visitor
from tests.service.decisions.loans import Desk
from tests.support.api import serving


@pytest.fixture(scope="module")
def api(sqlite):
    """One server for a file. Pages read through logic that is tested on both databases."""
    with sqlite.database() as settings, serving(settings) as client:
        yield client


@pytest.fixture
def visitor(api):
    """Signed in with the admin key."""
    with Visitor(api) as client:
        client.sign_in()
        yield client


@pytest.fixture
def desk(api):
    return Desk(api)
