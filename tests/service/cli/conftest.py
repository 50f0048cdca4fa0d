from functools import partial

import pytest

from tests.service.cli.running import run_whytree


@pytest.fixture
def whytree(working_api, tmp_path, monkeypatch):
    """Runs a command against the file's server, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return partial(run_whytree, working_api)
