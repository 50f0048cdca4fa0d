"""Editing a node with the console's forms."""

import pytest

from tests.support.api import body_of
from tests.support.credit import FRAME, POLICY

TABLE = FRAME.select("duration", "checking_status", "savings_status", "class")
SAVINGS = ["no known savings", "<100", "100<=X<500", "500<=X<1000", ">=1000"]


@pytest.fixture(scope="module")
def home(api):
    params = {"pruning": "none", "max_depth": 2, "ordered": {"savings_status": SAVINGS}}
    api.train("edited", dataset_id=api.upload(TABLE), target="class", params=params, policy=POLICY)
    return "/console/models/edited"


def send(visitor, page, form, status=200, **changes):
    given, fields = next(each for each in page.forms if each[0].get("id") == form)
    fields = {name: value for name, value in fields.items() if name != "feature" or form == "own"}
    response = visitor.post(given["action"], data=fields | changes)
    assert response.status_code == status, response.text
    return response


@pytest.mark.parametrize(
    ("query", "form", "fields", "sentence"),
    [
        ("node=1", "own", {"threshold": "30"}, "now asks whether duration <= 30."),
        (
            "node=0",
            "own",
            {"category": ["0", "1", "2"]},
            "checking_status is 0<=X<200, <0 or >=200",
        ),
        (
            "node=3&feature=2",
            "own",
            {"threshold": "1"},
            "savings_status is no known savings or <100",
        ),
        ("node=0", "candidate", {"feature": "0"}, "now asks whether duration <= 34.5"),
        ("node=1", "collapse", {}, "is now a leaf"),
        ("node=4", "grow", {"levels": "2"}, "was a leaf, and now asks"),
    ],
)
def test_each_form_makes_its_edit(api, visitor, home, query, form, fields, sentence):
    page = visitor.open(f"{home}/edit?version=1&{query}")
    job_page = send(visitor, page, form, reason="Agreed in March", **fields)
    api.run_jobs()
    version = body_of(api.get(job_page.url.path.replace("/console", "/v1")))["version"]
    for tab in ("", "/report", "/compare"):
        text = visitor.open(f"{home}{tab}?version={version}").text
        assert sentence in text
        assert "Agreed in March" in text
        assert "optimistic" in text or not tab
    assert "Agreed in March" in api.get(f"/v1/models/edited/versions/{version}/dossier").text
    node = query.partition("&")[0]
    assert "Set by hand" in visitor.open(f"{home}?version={version}&{node}").text


def test_a_refusal_says_what_is_wrong(visitor, home):
    page = visitor.open(f"{home}/edit?version=1&node=1")
    text = send(visitor, page, "own", 422, threshold="900", reason="Agreed in March").text
    assert "Choose a threshold between 4 and 72" in text
    page = visitor.open(f"{home}/edit?version=1&node=0")
    assert "Tick at least one" in send(visitor, page, "own", 422).text
