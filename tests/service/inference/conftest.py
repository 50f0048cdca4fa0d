import pytest

from tests.support.api import serving


@pytest.fixture(scope="module")
def api(sqlite):
    """One server for these tests. The protocol adds nothing that a database could change."""
    with sqlite.database() as settings, serving(settings) as client:
        yield client
