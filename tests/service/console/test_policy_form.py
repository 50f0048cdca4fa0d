"""The form for a policy loses nothing, reads values as a request would, and is never stale."""

import pytest
from playwright.sync_api import expect

from tests.core.handmade import Split, category, handmade, number
from tests.service.console.chromium import enter_key
from tests.service.decisions.loans import Desk, loan_model
from tests.support.api import body_of
from whytree.core.model.policy import Policy
from whytree.service.console.policy_form import Fields, fits_form, policy_fields, policy_from
from whytree.service.schemas.problem import Problem


def when(feature, operator, operand=None):
    return {"feature": feature, "operator": operator, "operand": operand}


WHOLE = {
    "adverse_classes": ["bad"],
    "class_order": ["good", "bad"],
    "costs": {"good": {"lend": 0, "refuse": 1e-7}, "bad": {"lend": 5.25, "refuse": -1}},
    "on_fallback": "refer",
    "reason_codes": {
        "debt": {"high": {"code": "1", "text": " Two\nlines "}, "missing": {"code": "2"}},
        "home": {"code": "3"},
    },
    "directions": {"debt": "high"},
    "fixed_features": ["home"],
    "rules": [
        {
            "name": "young",
            "when": [when("born", ">", "2010-01-01"), when("zip", "in", ["007", 8, "a,\nb"])],
            "decision": "refuse",
            "on_missing": "skip",
        },
        {
            "name": "flagged",
            "when": [when("flag", "in", [True]), when("debt", "present")],
            "if_decision": ["lend"],
            "decision": "refer",
            "code": "4",
            "text": "Flagged",
        },
    ],
    "valid": {"debt": {"min": 0, "max": 98.95833333333333}, "home": {"values": ["own", "rent"]}},
    "inputs": {"zip": "category"},
}


def model_with(policy):
    features = [number("debt"), category("home", "own", "rent")]
    return handmade(features, Split("debt", 40.5, [(6, 54), (30, 10)]), policy=policy)


def changed(model, changes):
    return policy_from(model, Fields(policy_fields(model).texts | changes))


@pytest.mark.parametrize("policy", [WHOLE, None, loan_model().policy.model_dump()])
def test_an_unchanged_form_gives_the_same_policy(policy):
    model = model_with(policy)
    again, before = changed(model, {}), model.effective_policy
    assert (again, repr(again.rules)) == (before, repr(before.rules))  # as True == 1
    assert again.decisions(model.classes) == before.decisions(model.classes)


def test_the_example_leaves_out_only_what_cannot_go_with_it():
    assert Policy.model_fields.keys() - WHOLE == {"adverse_class", "adverse_direction", "bands"}


@pytest.mark.parametrize(
    ("feature", "text", "operand"),
    [("debt", "12.5", 12.5), ("home", "rent", "rent"), ("new", "3", 3), ("new", "true", True)],
)
def test_a_value_is_read_by_the_type_of_its_input(feature, text, operand):
    rule = {"name": "n", "decision": "decline", "on_missing": "skip"}
    rule |= {f"when.x.{name}": value for name, value in when(feature, "in", text).items()}
    policy = changed(loan_model(), {f"rules.y.{name}": value for name, value in rule.items()})
    assert repr(policy.rules[0].when[0].operand) == repr((operand,))


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ("costs.0.cost1", ""),
        ("costs.0.cost1", "20%"),
        ("costs.1.decision", "lend"),
        ("rank1", "2"),
        ("codes.1.way", "high"),
        ("codes.0.code", "x" * 101),
        ("valid.0.max", "40%"),
        ("valid.0.max", "1,5"),
        ("valid.1.feature", "debt"),
        ("rules.0.name", ""),
    ],
)
def test_a_slip_names_its_field(field, text):
    with pytest.raises(Problem) as refusal:
        changed(model_with(WHOLE), {field: text})
    assert refusal.value.members["field"] == field


def test_a_policy_that_the_form_would_change_is_not_saved(api, visitor):
    model = model_with({"valid": {"other": {"values": ["a", " a"]}}})
    assert not fits_form(model)
    page = visitor.open(f"/console/models/{Desk(api, model).name}/policy")
    assert "cannot show exactly" in visitor.submit(page, "policy", 409).text


def test_saving_makes_a_version_unless_the_view_is_stale(api, visitor, desk):
    address, change = (
        f"/console/models/{desk.name}/policy",
        {"bands.0.up_to": "7%", "adverse0": "on"},
    )
    page = visitor.open(address)
    assert "Nothing was changed" in visitor.submit(page, "policy", 422, adverse0="on").text
    visitor.submit(page, "policy", **change)
    first, second = (each["policy"] for each in body_of(api.get(f"{desk.path}/versions"))["items"])
    first["bands"][0]["up_to"] = 0.07
    assert second == first
    assert "Version 2 has been made since" in visitor.submit(page, "policy", 409, **change).text
    page = visitor.open(address)
    desk.promote(2)
    assert "moved 'live' to version 2" in visitor.submit(page, "policy", 409, **change).text
    assert body_of(api.get(desk.path))["latest_version"] == 2


def test_a_rule_is_added_by_keyboard_and_the_rest_survives_the_browser(api, open_tab):
    desk, tab = Desk(api, model_with(WHOLE)), open_tab()
    tab.goto(f"/console/models/{desk.name}/policy")
    enter_key(tab)
    tab.get_by_role("button", name="Add a rule").press("Enter")
    tab.keyboard.type("huge")
    for text in ("refuse", "", "", "debt", "is above", "ninety"):
        tab.keyboard.press("Tab")
        tab.keyboard.type(text)
    tab.get_by_role("button", name="Move this rule up").last.press("Enter")
    tab.keyboard.press("Enter")
    tab.get_by_role("button", name="Remove this fixed feature").press("Enter")
    tab.get_by_role("button", name="Save as a new version").press("Enter")
    expect(tab.locator("[aria-invalid]:focus")).to_have_value("ninety")
    tab.keyboard.press("Control+a")
    tab.keyboard.type("90")
    tab.get_by_role("button", name="Save as a new version").press("Enter")
    expect(tab.get_by_text("Version 2 against version 1")).to_be_visible()
    added = {"name": "huge", "when": [when("debt", ">", 90)], "decision": "refuse"}
    wanted = Policy(**WHOLE | {"rules": [added, *WHOLE["rules"]], "fixed_features": []})
    assert Policy(**body_of(api.get(f"{desk.path}/versions/2"))["policy"]) == wanted
