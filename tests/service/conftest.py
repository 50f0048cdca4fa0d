"""Fixtures for tests of the API."""

import itertools

import pytest

from tests.service.decisions.loans import Desk
from tests.support.api import serving, working_server

_numbers = itertools.count(1)


@pytest.fixture
def api(settings):
    """A client with the admin key, for a server of its own on a new database."""
    with serving(settings) as client:
        yield client


@pytest.fixture(scope="module")
def shared_api(backend):
    """The same, but one for a whole test file. Prefer it, with a model name for each test."""
    with backend.database() as settings, serving(settings) as client:
        yield client


@pytest.fixture(scope="module")
def sqlite_api(sqlite):
    """Like `shared_api`, but on SQLite alone, for tests in which the database cannot matter."""
    with sqlite.database() as settings, serving(settings) as client:
        yield client


@pytest.fixture(scope="module")
def working_api(sqlite):
    """Like `sqlite_api`, but its jobs get done unasked, as the client and the commands expect."""
    with working_server(sqlite) as client:
        yield client


@pytest.fixture
def desk(shared_api):
    """A new model, live on the file's server."""
    return Desk(shared_api)


@pytest.fixture
def name():
    """A model name that no other test on a shared server uses."""
    return f"model-{next(_numbers)}"
