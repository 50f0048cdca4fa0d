from functools import partial

import pytest

from tests.service.client.working import run_whytree, working_server


@pytest.fixture(scope="module")
def server(sqlite):
    with working_server(sqlite) as api:
        yield api


@pytest.fixture
def whytree(server, tmp_path, monkeypatch):
    """Runs a command against the file's server, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return partial(run_whytree, server)
