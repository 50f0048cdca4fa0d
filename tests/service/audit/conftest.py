import pytest

from tests.service.decisions.loans import Desk


@pytest.fixture
def desk(shared_api):
    return Desk(shared_api)
