"""The whole journey in a real Chromium."""

from playwright.sync_api import expect

from tests.service.console.chromium import enter_key, follow, press
from tests.support.api import body_of, eventually
from tests.support.credit import CSV


def sign_in(page):
    page.goto("/")
    enter_key(page)
    expect(page.get_by_text("There are no models yet")).to_be_visible()
    assert page.evaluate("document.cookie") == ""


def upload_and_train(page, api):
    follow(page, "Upload a table")
    file = {"name": "loans.csv", "mimeType": "text/csv", "buffer": CSV}
    page.get_by_label("A table of past cases").set_input_files(file)
    page.get_by_text("How to read the file").click()
    page.get_by_label("Name of the dataset").fill("loans")
    press(page, "Upload")
    expect(page.get_by_text("1,000 rows, 21 columns")).to_be_visible()
    assert body_of(api.get("/v1/datasets"))["items"][0]["name"] == "loans"
    page.get_by_label("Model name").fill("credit")
    page.locator("[name=target]").select_option(label="class")
    page.get_by_text("Policy", exact=True).click()
    page.locator("select[name=adverse_class]").select_option("bad")
    page.get_by_label("Approve up to").fill("20%")
    page.get_by_label("Review up to").fill("0.5")
    press(page, "Train")
    expect(page.get_by_text("Waiting for a worker")).to_be_visible()
    api.run_jobs()
    follow(page, "See the model")  # the page finds out by itself


def open_a_node_by_keyboard(page):
    page.locator("#node-0").focus()
    page.keyboard.press("Enter")
    expect(page.locator(".candidates li").first).to_contain_text("checking_status Chosen")
    expect(page.locator("#node-0")).to_be_focused()


def prune_and_promote(page, api):
    entries = body_of(api.get("/v1/models/credit/versions/1/pruning-path"))["entries"]
    leaves = entries[-3]["leaves"]
    follow(page, "Pruning")
    page.wait_for_url("**/pruning*")
    page.get_by_label("Draw every leaf").check()
    served = next(entry["leaves"] for entry in entries if entry["selected"])
    expect(page.locator(".node.leaf")).to_have_count(served)
    page.get_by_role("slider").focus()
    for key in ("Home", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator(".node.leaf")).to_have_count(leaves)
    press(page, "Save this size as a version")
    press(page, "Make version 2 live")
    expect(page.get_by_text("Moved 'live' to version 2")).to_be_visible()
    assert body_of(api.get("/v1/models/credit/versions/live"))["leaves"] == leaves


def decide_and_override(page, api):
    follow(page, "Try a row")
    follow(page, "Fill in an example")
    page.wait_for_url("**example=true")
    page.get_by_label("checking_status").select_option("<0")
    page.get_by_label("duration").fill("12")
    press(page, "Explain this row")
    expect(page.locator(".node.lit.chosen")).to_contain_text("review")
    assert body_of(api.get("/v1/decisions"))["items"] == []
    page.get_by_label("Reference").fill("application-1042")
    press(page, "Record as a decision")
    expect(page.get_by_role("heading", name="Decision on application-1042")).to_be_visible()
    follow(page, "Review queue")
    page.get_by_role("row", name="application-1042").get_by_role("link").click()
    page.get_by_label("New decision").select_option("approve")
    page.get_by_label("Reason").fill("Payslips confirm the income.")
    with page.expect_request("**/override?*"):
        page.get_by_role("button", name="Record the override").dblclick(delay=20)
    expect(page.get_by_text("The decision that stands is: approve")).to_be_visible()
    (decision,) = body_of(api.get("/v1/decisions"))["items"]
    assert (decision["version"], decision["row"]["duration"]) == (2, 12)
    assert [each["decision"] for each in decision["overrides"]] == ["approve"]


def edit_a_node(page, api):
    page.goto("/console/models/credit")
    page.locator("#node-0").click()
    follow(page, "Edit this node")
    page.get_by_role("combobox", name="About").select_option(label="age")
    page.get_by_label("First branch: age up to").fill("25")
    page.locator("#own").get_by_label("Why, for the log").fill("Young borrowers")
    press(page, "Save this question")
    expect(page.get_by_text("Waiting for a worker")).to_be_visible()
    api.run_jobs()
    follow(page, "See what changed")
    expect(page.get_by_text("now asks whether age <= 25")).to_be_visible()
    expect(page.get_by_text("Young borrowers")).to_be_visible()


def fit_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    tabs = ("", "/regions", "/report", "/pruning", "/edit", "/versions", "/monitoring")
    for address in (page.url, *(f"/console/models/credit{tab}" for tab in tabs), "/"):
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
    eventually(lambda: "1 decision in 30 days" in page.inner_text("main"))


def test_from_sign_in_to_an_override(open_tab, api):
    page = open_tab()
    sign_in(page)
    upload_and_train(page, api)
    open_a_node_by_keyboard(page)
    prune_and_promote(page, api)
    decide_and_override(page, api)
    edit_a_node(page, api)
    fit_a_phone(page)
    press(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
