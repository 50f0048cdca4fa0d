"""Searching, outcomes, challenges, holds and erasure, and what a refusal says."""

import pytest

from tests.service.audit.edits import edited
from tests.service.console.browsing import Page
from tests.service.decisions.loans import DECLINED, REVIEWED, loan_model
from whytree.service.console.plain_words import plain
from whytree.service.log.tables import records

HTML = {"Accept": "text/html"}


def test_search_takes_an_id_and_another_letter_case(visitor, desk):
    decision = desk.decide(REVIEWED, reference="APP-7")
    found = visitor.open(f"/console/decisions?reference=+{decision['id'].upper()}")
    assert found.response.url.path == f"/console/decisions/{decision['id']}"
    model = desk.name.upper()
    for query in (
        f"decisions?reference=app-7&standing=Review&model={model}",
        f"review?model={model}",
    ):
        assert decision["id"] in visitor.open(f"/console/{query}").response.text


@pytest.mark.parametrize("column", ["content", "details", "at", "version"])
def test_an_unreadable_record_keeps_its_place_in_both_lists(api, visitor, desk, column):
    decision, _ = desk.decide(REVIEWED), desk.decide(REVIEWED, reference="whole")
    seq, damage = decision["audit"]["seq"], b"{\xff" if column == "content" else "{"
    with edited(api.service.db, records, {"seq": seq}, **{column: damage}):
        for name in ("decisions", "review"):
            page = visitor.open(f"/console/{name}?model={desk.name}")
            assert "whole" in page.text
            assert "Altered" in page.text
        links = (each["href"] for each in page.having("href"))
        opened = visitor.open(next(link for link in links if "/decisions/" in link), 409)
        assert "This record was altered" in opened.text
        assert f"Record {seq} did not match" in visitor.open("/console/audit").text
        assert "does not match its hash" in visitor.open(f"/console/audit/records/{seq}").text
    visitor.submit(visitor.open("/console/audit"), "acknowledgements", reason="Put right")


def test_outcomes_are_reported_singly_or_from_a_file(visitor, desk):
    one, other = desk.decide(), desk.decide(reference="case-2")
    page = visitor.open(f"/console/decisions/{one['id']}")
    assert visitor.submit(page, "outcome", 422, value="bda").faulty_fields() == ["value"]
    assert "Outcome reported: bad" in visitor.submit(page, "outcome", value="bad").text
    address, _ = visitor.open(f"/console/models/{desk.name}/outcomes").form("outcomes")
    table = b"reference,outcome\ncase-2,good\ncase-3,bad\n"
    text = Page(visitor.post(address, files={"file": table})).text
    assert "Recorded 1 Already on record 0 Refused 1" in text
    assert "case-3" in text
    assert desk.get(other)["outcome"]["value"] == "good"


def test_a_challenge_lists_the_decisions_that_would_change(api, visitor, desk):
    desk.decide(DECLINED, reference="would-change")
    desk.decide(DECLINED | {"debt": 90}, reference="would-stay")
    desk.publish(loan_model(70.5))
    home = f"/console/models/{desk.name}/challenges"
    job = visitor.submit(visitor.open(home), "challenges").response.url.path.rpartition("/")[2]
    api.run_jobs()
    assert "1 of 2 decisions would change" in visitor.open(home).text
    text = visitor.open(f"{home}/{job}").text
    assert "would-change decline approve" in text
    assert "would-stay" not in text


def test_a_hold_blocks_an_erasure_until_it_is_released(visitor, desk):
    decision = desk.decide(reference="person-1")
    holds = visitor.open(f"/console/holds?decision={decision['id']}")
    holds = visitor.submit(holds, "holds", reason="Appeal")
    erasure, subject = visitor.open("/console/erasure"), {"covers": "reference", "name": "person-1"}
    blocked = visitor.submit(erasure, "erasure", 409, is_sure="on", **subject)
    assert "Release the hold first. See the holds" in blocked.text
    assert "No hold is in force" in visitor.submit(holds, "release").text
    assert visitor.submit(erasure, "erasure", 422, **subject).faulty_fields() == ["is_sure"]
    assert not desk.get(decision)["erased"]
    done = visitor.submit(erasure, "erasure", is_sure="on", **subject).text
    assert "Erased 2 records" in done  # the decision and its hold
    assert "/v1/" not in done
    assert desk.get(decision)["erased"]
    assert "Nothing was erased" in visitor.submit(erasure, "erasure", is_sure="on", **subject).text


def test_a_wrong_address_gets_a_page_in_a_browser_and_a_problem_elsewhere(visitor):
    for address, status in (
        ("/console/nowhere", 404),
        ("/models", 404),
        ("/console/sign-out", 405),
    ):
        response = visitor.get(address, headers=HTML)
        assert response.status_code == status
        assert "Sign out" in Page(response).text
        assert "There is no page at this address" in Page(response).text
        assert visitor.get(address).json()["status"] == status
    assert visitor.get("/v1/nowhere", headers=HTML).json()["status"] == 404


@pytest.mark.parametrize(("scope", "shown"), [("review", "Review queue"), ("predict", "a program")])
def test_a_narrow_key_lands_on_a_page(api, visitor, scope, shown):
    visitor.sign_in(api.key(scope))
    assert shown in visitor.open("/").text


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("promote was 'never'.", "It decides nothing until it is promoted."),
        ("Give `types=zip:category`.", "Give “Column types” as zip:category."),
        ("max_depth is too low for 'max_depth'.", "“Most depth” is too low for 'max_depth'."),
        ("Its author gives it: POST /v1/models/m/versions/2/approvals.", "Its author gives it."),
    ],
)
def test_a_message_names_the_consoles_controls_and_leaves_quoted_names(said, shown):
    assert plain(said) == shown
