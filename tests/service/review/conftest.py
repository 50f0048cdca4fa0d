"""Two replicas on one database, so that each test spreads its steps over both."""

from copy import copy

import pytest

from tests.service.decisions.loans import Desk, loan_model
from tests.support.api import serving


@pytest.fixture(scope="package", params=["sqlite", "postgres"])
def replicas(request):
    backend = request.getfixturevalue(request.param)
    with (
        backend.database() as settings,
        serving(settings) as first,
        serving(settings.model_copy(update={"cached_versions": 1})) as second,
    ):
        yield first, second


@pytest.fixture
def here(replicas):
    """A model on the first replica. Version 1 is live, and version 2 approves any debt to 70."""
    desk = Desk(replicas[0])
    desk.publish(loan_model(70.5))
    return desk


@pytest.fixture
def there(replicas, here):
    """The same model on the second."""
    desk = copy(here)
    desk.api = replicas[1]
    return desk


@pytest.fixture(scope="package")
def keys(replicas):
    scopes = {"ann": ["review"], "bob": ["review"], "pat": ["promote", "read", "train"]}
    return {name: replicas[0].key(*own, name=name) for name, own in scopes.items()}
