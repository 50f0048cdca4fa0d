"""Fixtures for tests that run real processes."""

from contextlib import closing

import pytest

from tests.support.credit import publish_model
from tests.support.tables import fitted, loans
from whytree.service.infra.database import Database


@pytest.fixture
def publish_loans():
    """Stores versions 1 and 2 of "loans". They decide `APPLICANT` as "bad" and as "good"."""

    def publish(settings):
        with closing(Database(settings)) as db:
            for cut in (0.5, 0.95):
                publish_model(db, fitted(loans(cut=cut, noise=0)), "loans")

    return publish
