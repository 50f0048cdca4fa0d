"""Fixtures for tests of the API."""

import itertools

import pytest

from tests.support.api import serving
from tests.support.credit import publish_model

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


@pytest.fixture
def credit(api):
    """`api`, with version 1 of the model "credit" live."""
    publish_model(api.service.db)
    return api


@pytest.fixture
def name():
    """A model name that no other test on a shared server uses."""
    return f"model-{next(_numbers)}"
