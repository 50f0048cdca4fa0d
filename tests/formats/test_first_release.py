"""What the first release stored must open whole in every later one.

The files beside this test were written by release 0.1.0. Never make them again: if a change breaks
this test, it needs a migration or a new format number.
"""

import gzip
import json
from pathlib import Path

import pytest

from tests.support.api import body_of, serving
from tests.support.databases import ADMIN_KEY, prepare
from whytree import load
from whytree.service.settings import Settings

FOLDER = Path(__file__).parent / "0.1.0"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())


def assert_same(found, stored):
    """Later releases may add fields, and another processor may round an exponential otherwise."""
    if isinstance(stored, dict):
        for name in stored:
            assert_same(found[name], stored[name])
    elif isinstance(stored, list):
        for pair in zip(found, stored, strict=True):
            assert_same(*pair)
    else:
        assert found == (pytest.approx(stored, rel=1e-12) if type(stored) is float else stored)


@pytest.mark.parametrize("kind", ANSWERS["files"])
def test_a_model_file_opens_and_answers_the_same(kind):
    estimator = load(FOLDER / f"{kind}.json")
    assert_same(
        [estimator.decide(row).to_dict() for row in ANSWERS["rows"]], ANSWERS["files"][kind]
    )


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first-release")
    (folder / "whytree.db").write_bytes(gzip.decompress((FOLDER / "whytree.db.gz").read_bytes()))
    settings = Settings(data_dir=folder, admin_key=ADMIN_KEY)
    prepare(settings)
    with serving(settings) as client:
        yield client


def test_the_database_gives_what_it_gave(api):
    for path, stored in ANSWERS["routes"].items():
        assert_same(body_of(api.get(path)), stored)


def test_its_decisions_replay_and_its_chain_verifies_and_goes_on(api):
    for decision in ANSWERS["replayable"]:
        assert body_of(api.post(f"/v1/decisions/{decision}/replay", json={}))["matches"]
    key = {"Authorization": f"Bearer {ANSWERS['key']}"}
    added = body_of(
        api.post("/v1/models/cart/predict", json={"row": ANSWERS["rows"][0]}, headers=key)
    )
    receipts = [ANSWERS["head"], added["audit"]]
    result = api.finish(api.post("/v1/audit/verify", json={"receipts": receipts}))["result"]
    assert result["ok"]
    assert result["checked"] > ANSWERS["head"]["seq"]
