"""In Chromium and on both databases: the console records only what was meant, and says so."""

import re

import pytest
from playwright.sync_api import expect

from tests.core.handmade import Split, category, handmade, number
from tests.service.audit.edits import edited
from tests.service.console.chromium import enter_key, follow, https_in_front_of, press
from tests.service.decisions.loans import REVIEWED, Desk
from tests.support.api import body_of
from tests.support.databases import ADMIN_KEY
from whytree.service.log.tables import records

TWO_DECISIONS = {
    "adverse_class": "bad",
    "bands": [{"up_to": 0.2, "decision": "approve"}, {"decision": "review"}],
}


@pytest.fixture(scope="module")
def api(shared_api):
    return shared_api


@pytest.fixture
def desk(api):
    """Its tree asks about `debt` alone."""
    features = [number("debt"), number("age"), category("home", "own", "rent")]
    tree = Split("debt", 40.5, [(6, 54), (30, 10)])
    return Desk(api, handmade(features, tree, policy=TWO_DECISIONS))


@pytest.fixture
def visit(open_tab):
    def signed_in_at(address, key=ADMIN_KEY, **options):
        page = open_tab(**options)
        page.goto(address)
        enter_key(page, key)
        return page

    return signed_in_at


def override(page, decision, reason):
    page.get_by_label("New decision").select_option(decision)
    page.get_by_label("Reason").fill(reason)
    press(page, "Record the override")


def test_a_row_is_recorded_as_the_form_shows_it_and_once(visit, desk):
    page = visit(f"/console/models/{desk.name}/try?example=true")
    debt = page.get_by_label("debt")
    debt.fill("lots")
    press(page, "Explain this row")
    expect(debt).to_have_accessible_description(re.compile("'debt' must be a number"))
    expect(debt).to_be_focused()
    debt.fill("10")
    press(page, "Explain this row")
    expect(page.get_by_text("What it would get")).to_be_visible()
    debt.fill("60")
    expect(page.get_by_text("What it would get")).to_be_hidden()
    page.get_by_label("Reference").fill("case-1")
    for _ in range(2):
        press(page, "Record as a decision")
        expect(page.get_by_role("heading", name="Decision on case-1")).to_be_visible()
        page.go_back()
        page.reload()
        expect(debt).to_have_value("60")
    assert [each["row"] for each in desk.search()] == [{"debt": 60, "age": None, "home": None}]

    debt.fill("61")
    press(page, "Record as a decision")
    page.wait_for_url("**/console/decisions/*")
    assert [each["row"]["debt"] for each in desk.search()] == [60, 61]


def test_pruning_saves_the_size_chosen_though_it_was_never_drawn(api, visit):
    rows = [{"debt": debt, "bad": 20 <= debt < 40} for debt in range(60)]
    api.train("pruned", rows=rows, target="bad", params={"cv": 2})
    page = visit("/console/models/pruned/pruning")
    page.context.set_offline(True)
    page.get_by_role("slider").press("Home")
    expect(page.get_by_text("The server did not answer")).to_be_visible()
    press(page, "Save this size")
    expect(page.get_by_text("No answer came")).to_be_visible()
    page.context.set_offline(False)
    expect(page.locator(".node.leaf")).to_have_count(3)
    press(page, "Save this size")
    page.wait_for_url("**/compare?version=2")
    assert body_of(api.get("/v1/models/pruned/versions/2"))["leaves"] == 1


def test_the_later_of_two_overrides_is_refused_and_keeps_its_form(api, visit, desk):
    decision = desk.decide(REVIEWED | {"age": 30})
    address = f"/console/decisions/{decision['id']}"
    first, second = (visit(address, api.key("review", name=name)) for name in ("early", "late"))
    choices = first.get_by_label("New decision").get_by_role("option")
    expect(choices).to_have_text(["Choose one", "approve", "review"])
    override(first, "approve", "Payslips seen")
    expect(first.get_by_text("The decision that stands is: approve")).to_be_visible()
    override(second, "review", "Needs a second look")
    expect(second.get_by_role("alert")).to_contain_text("early overrode it to 'approve'")
    expect(second.get_by_label("Reason")).to_have_value("Needs a second look")
    follow(second, "See the page as it is now")
    expect(second.get_by_text("The decision that stands is: approve")).to_be_visible()
    assert [each["actor"] for each in desk.get(decision)["overrides"]] == ["early"]


def test_behind_https_the_cookie_is_secure_and_its_end_keeps_the_form(api, visit, desk, tmp_path):
    decision = desk.decide(REVIEWED | {"age": 30})
    with https_in_front_of(api, tmp_path) as proxy:
        page = visit(f"/console/decisions/{decision['id']}", base_url=proxy)
        (cookie,) = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Lax")
        page.context.clear_cookies()
        override(page, "approve", "Typed at length")
        enter_key(page)
        elsewhere = page.context.request
        elsewhere.post("/console/sign-in", form={"key": ADMIN_KEY})  # as another tab would
        press(page, "Record the override")
        expect(page.get_by_text("Check who is signed in")).to_be_visible()
        assert desk.get(decision)["overrides"] == []
        press(page, "Record the override")
        expect(page.locator(".history")).to_contain_text("Typed at length")


def test_an_edited_record_is_an_alarm_wherever_it_shows(api, visit, desk):
    decision = desk.decide(REVIEWED | {"age": 30})
    seq, address = decision["audit"]["seq"], f"/console/decisions/{decision['id']}"
    page = visit("/console/audit")
    page.get_by_text("Check receipts too").click()

    def verify(finding):
        press(page, "Verify now")
        expect(page.get_by_text("Queued")).to_be_visible()
        api.run_jobs()
        expect(page.get_by_text(finding)).to_be_visible()

    page.get_by_label("Receipts").fill(f"{seq}:{decision['audit']['hash']}")
    verify("It holds the 1 receipt given")
    with edited(api.service.db, records, {"seq": seq}, actor="somebody else"):
        page.goto(address)
        expect(page.get_by_role("heading", name="This record was altered")).to_be_visible()
        page.goto("/console/audit")
        verify("Not intact")
        failed = (
            page.get_by_role("row", name="Not intact").get_by_role("link").get_attribute("href")
        )
        page.get_by_role("link", name=f"See record {seq}").first.click()
        expect(page.get_by_text("This record does not match its hash")).to_be_visible()
    page.goto("/console/audit")
    page.get_by_label("What happened").fill("Restored")
    press(page, "Acknowledge")
    expect(page.get_by_role("heading", name="Alarm")).to_be_hidden()
    verify("The chain was intact")
    page.goto(failed)
    expect(page.get_by_role("link", name=f"See record {seq}")).to_be_visible()
    expect(page.locator(".good")).to_have_count(0)
