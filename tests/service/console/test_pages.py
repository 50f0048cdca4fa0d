"""Pages show what the API answers, and their forms do what the API does."""

import re

import httpx
import pytest

from tests.core.handmade import Split, chain, handmade, number
from tests.service.console.browsing import Page, Visitor
from tests.service.decisions.loans import APPROVED, REVIEWED, Desk, loan_model
from tests.support.api import body_of, serving
from tests.support.credit import CSV, FRAME, ROWS, credit_model
from whytree.core.data.features import Feature
from whytree.service.console import viewing
from whytree.service.console.pages import reviews
from whytree.service.console.rendering import NOTHING, percent


def home_of(desk):
    return f"/console/models/{desk.name}"


def live_version(desk):
    return body_of(desk.api.get(desk.path))["aliases"]["live"]


def upload(visitor, content, status=200, **options):
    address = httpx.URL(visitor.open("/console/datasets").form("datasets")[0])
    response = visitor.post(address.copy_merge_params(options), files={"file": content})
    assert response.status_code == status, response.text
    return Page(response)


def test_a_tried_row_lights_its_path_and_is_not_recorded(api, visitor, desk):
    before = api.audit_head()
    page = visitor.submit(visitor.open(f"{home_of(desk)}/try"), "try", f0="60", f1="rent")
    row = {"debt": 60, "home": "rent"}
    answer = body_of(api.post(f"{desk.path}/explain", json={"row": row}))
    assert page.nodes("lit") == [*(step["node"] for step in answer["path"]), answer["leaf"]["node"]]
    for text in (answer["account"], *(each["text"] for each in answer["counterfactuals"])):
        assert text in page.text
    assert api.audit_head() == before


def test_a_row_is_recorded_on_request_and_once(visitor, desk):
    page = visitor.submit(visitor.open(f"{home_of(desk)}/try"), "try", f0="60", f1="rent")
    for _ in range(2):
        shown = visitor.submit(page, "decisions", reference="case-1")
    (decision,) = desk.search()
    assert (decision["row"], decision["reference"]) == ({"debt": 60, "home": "rent"}, "case-1")
    assert f"{decision['audit']['seq']}:{decision['audit']['hash']}" in shown.text


def test_a_recorded_row_keeps_its_monitored_columns(api, visitor):
    rows = [{"debt": n, "sex": "fm"[n % 2], "age": 20 + n % 3, "bad": n > 9} for n in range(20)]
    job = {"rows": rows, "target": "bad", "monitor": ["sex", "age"], "params": {"pruning": "none"}}
    body_of(api.post("/v1/models/grouped/jobs", json=job), 202)
    api.run_jobs()
    page = visitor.submit(visitor.open("/console/models/grouped/try"), "try", f0="3", m0="f")
    visitor.submit(page, "decisions")
    (decision,) = body_of(api.get("/v1/decisions", params={"model": "grouped"}))["items"]
    assert decision["row"] == {"debt": 3, "sex": "f", "age": None}
    again = visitor.open(f"/console/models/grouped/try?decision={decision['id']}")
    assert again.form("try")[1].items() >= {"f0": "3", "m0": "f", "m1": ""}.items()


def test_a_row_is_not_recorded_once_another_version_is_live(visitor, desk):
    page = visitor.submit(visitor.open(f"{home_of(desk)}/try"), "try")
    desk.publish(loan_model(70.5))
    desk.promote(2)
    assert "not live" in visitor.submit(page, "decisions", 409).text
    assert desk.search() == []


def test_a_bad_value_is_named_with_its_field(visitor, desk):
    page = visitor.submit(visitor.open(f"{home_of(desk)}/try"), "try", 422, f0="1,5", f1="rent")
    assert "'debt' must be a number" in page.text
    assert page.faulty_fields() == ["debt"]


def test_an_override_takes_a_case_off_the_queue(visitor, desk):
    waiting = desk.decide(REVIEWED, reference="waiting-case")
    desk.decide(APPROVED, reference="approved-case")
    queue = f"/console/review?model={desk.name}"
    assert "waiting-case" in visitor.open(queue).text
    assert "approved-case" not in visitor.open(queue).text
    page = visitor.open(f"/console/decisions/{waiting['id']}")
    page = visitor.submit(page, "override", decision="approve", reason="Payslips\r\nseen")
    assert "The decision that stands is: approve" in page.text
    assert desk.get(waiting)["overrides"][0]["reason"] == "Payslips\nseen"
    assert "Nothing is waiting" in visitor.open(queue).text


def test_the_queue_pages_past_settled_cases_and_loses_none(visitor, desk, monkeypatch):
    monkeypatch.setattr(reviews, "CASES_PER_PAGE", 2)
    cases = desk.decide_all([REVIEWED] * 11)
    for case in cases[3:10]:
        desk.override(case)
    found, following = [], [f"/console/review?model={desk.name}"]
    while following:
        links = [each["href"] for each in visitor.open(following[0]).having("href")]
        found += [link.split("/")[-1][:36] for link in links if "/console/decisions/" in link]
        following = [link for link in links if "cursor=" in link]
    assert found == [cases[at]["id"] for at in (0, 1, 2, 10)]


def test_the_search_form_shows_every_filter_in_force(visitor):
    filters = {"since": "2020-01-01T12:00:00Z", "until": "2090-01-01", "leaf": "3"}
    flags = ("fallback", "overridden", "has_outcome")
    address = httpx.URL("/console/decisions", params=filters | dict.fromkeys(flags, "1"))
    page = visitor.open(address)
    shown = {name: value for name, value in page.forms[-1][1].items() if value}
    assert shown == filters | dict.fromkeys(flags, "true")
    assert [each["name"] for each in page.having("type") if each["type"] == "date"] == ["until"]
    assert "referense" in visitor.open("/console/decisions?referense=case-1", 422).text


def test_a_comparison_names_a_base_that_is_not_recent(visitor, desk, monkeypatch):
    monkeypatch.setattr(viewing, "RECENT_VERSIONS", 1)
    desk.publish(loan_model(50.5))
    assert visitor.open(f"{home_of(desk)}/compare?version=2").forms[1][1]["base"] == "1"


def test_an_erased_decision_shows_its_receipt_alone(api, visitor, desk):
    decision = desk.decide(REVIEWED, reference="forget-me")
    body_of(api.post("/v1/erasures", json={"reference": "forget-me"}))
    page = visitor.open(f"/console/decisions/{decision['id']}")
    assert decision["audit"]["hash"] in page.text
    assert "forget-me" not in page.text + visitor.open("/console/decisions").text


def test_a_decision_is_verified_only_by_a_check_that_came_after_it(api, visitor, desk):
    earlier = desk.decide()
    visitor.submit(visitor.open("/console/audit"), "audit")
    api.run_jobs()
    later = desk.decide()
    assert "The chain was intact" in visitor.open("/console/audit").text
    assert "Verified" in visitor.open(f"/console/decisions/{earlier['id']}").text
    assert "Not verified yet" in visitor.open(f"/console/decisions/{later['id']}").text


def test_a_broken_chain_shows_on_the_audit_page_and_on_each_decision(sqlite):
    with sqlite.database() as settings, serving(settings) as api, Visitor(api) as visitor:
        decision = Desk(api).decide()
        api.finish(api.post("/v1/audit/verify", json={"receipts": [{"seq": 1, "hash": "0" * 64}]}))
        visitor.sign_in()
        assert "failed. Record 1 differs from its receipt" in visitor.open("/console/audit").text
        page = visitor.open(f"/console/decisions/{decision['id']}")
        assert "The log failed its last verification" in page.text


def test_monitoring_shows_the_figures_of_the_api(api, visitor):
    frame = FRAME.select("duration", "housing", "class")
    api.train("watched", dataset_id=api.upload(frame), target="class", monitor=["housing"])
    rows = [row | {"duration": 60} for row in frame.head(300).to_dicts()]
    body_of(api.post("/v1/models/watched/predict/batch", json={"rows": rows}))
    report = body_of(api.get("/v1/models/watched/monitoring"))
    text = visitor.open("/console/models/watched/monitoring").text
    (drift,) = report["drift"]
    assert f"duration {drift['psi']:.3f} {drift['threshold']:.3f} Shifted" in text
    for group in report["groups"][0]["groups"]:
        mix = " ".join(percent(group["mix"][name]["rate"]) for name in group["mix"])
        assert f"{group['group']} {group['decisions']} {mix} {group['outcomes']} {NOTHING}" in text
    assert "1 input shifted" in visitor.open("/console/models/watched/health").text


def test_each_stop_of_the_slider_saves_the_subtree_that_it_shows(api, visitor):
    desk = Desk(api, credit_model(max_leaf_nodes=8))
    entries = body_of(api.get(f"{desk.path}/versions/1/pruning-path"))["entries"]
    for step, entry in enumerate(reversed(entries)):
        page = visitor.open(f"{home_of(desk)}/pruning?step={step}")
        assert len(page.nodes("leaf")) == entry["leaves"]
        visitor.submit(page, "pruning")
        assert "has been made since" in visitor.submit(page, "pruning", 409).text
        assert body_of(api.get(f"{desk.path}/versions/{step + 2}"))["leaves"] == entry["leaves"]
    assert live_version(desk) == 1


def test_a_subtree_is_compared_with_its_parent_by_the_loss_in_tuning(api, visitor):
    api.train("tuned", dataset_id=api.upload(FRAME.head(300)), target="class")
    entries = body_of(api.get("/v1/models/tuned/versions/1/pruning-path"))["entries"]
    (served,) = (entry for entry in entries if entry["selected"])
    page = visitor.submit(visitor.open("/console/models/tuned/pruning?step=0"), "pruning")
    assert served != entries[-1]
    assert f"Loss in tuning {served['cv_loss']:.3g} {entries[-1]['cv_loss']:.3g}" in page.text


def test_a_version_that_only_guesses_says_so_beside_every_way_to_promote_it(api, visitor, desk):
    stump = api.post(f"{desk.path}/versions/1/prune", json={"leaves": 1}).json()["version"]
    for ending in ("report", "compare", "versions"):
        page = visitor.open(f"{home_of(desk)}/{ending}?version={stump}")
        assert "no better than the constant guess" in page.text
    assert "constant guess" not in visitor.open(f"{home_of(desk)}/report").text


def test_promotion_rollback_and_suspension(visitor, desk):
    desk.publish(loan_model(50.5))
    desk.publish(loan_model(70.5))
    stale = visitor.open(f"{home_of(desk)}/compare?version=3")
    page = visitor.submit(visitor.open(f"{home_of(desk)}/compare?version=2"), "promote")
    assert "admin moved 'live' to version 2" in visitor.submit(stale, "promote", 409).text
    assert live_version(desk) == 2
    page = visitor.submit(page, "rollback", reason="Too lenient")
    assert (live_version(desk), "Too lenient" in page.text) == (1, True)
    page = visitor.submit(page, "suspension", reason="Incident")
    assert desk.post().status_code == 409
    visitor.submit(page, "suspension", reason="Over")
    assert desk.post().status_code == 200


def test_the_training_form_submits_what_was_chosen(api, visitor):
    page = upload(visitor, CSV)
    path = page.response.url.path
    chosen = {
        "model": "ordered",
        "algorithm": "cart",
        "target": "20",
        "role8": "monitor",
        "role12": "ignore",
    }
    chosen |= {"approve_up_to": "0.2", "max_leaf_nodes": "4", "compare_ensembles": "on"}
    refused = visitor.submit(page, path, 422, **chosen)
    assert "Adverse class" in refused.text
    waiting = visitor.submit(page, path, **chosen, adverse_class="bad")
    (job,) = body_of(api.get("/v1/jobs", params={"model": "ordered"}))["items"]
    recipe = job["request"]["recipe"]
    assert (recipe["target"], recipe["ignore"]) == ("class", ["age"])
    assert (recipe["monitor"], job["request"]["compare_ensembles"]) == (["personal_status"], True)
    assert recipe["params"] == {"algorithm": "cart", "max_leaf_nodes": 4}
    assert [band["up_to"] for band in recipe["policy"]["bands"]] == [0.2, None]
    assert "Cancelled" in visitor.submit(waiting, "cancel").text


def test_the_form_takes_a_time_and_a_group(api, visitor):
    page = upload(visitor, CSV)
    chosen = {"model": "timed", "target": "20", "time": "1", "group": "3", "role4": "keep"}
    waiting = visitor.submit(page, page.response.url.path, **chosen)
    (job,) = body_of(api.get("/v1/jobs", params={"model": "timed"}))["items"]
    recipe = job["request"]["recipe"]
    assert (recipe["time"], recipe["group"]) == ("duration", "purpose")
    assert recipe["params"]["keep_features"] == ["credit_amount"]
    visitor.submit(waiting, "cancel")


def test_the_form_takes_constraints_and_the_report_shows_their_cost(api, visitor):
    page = upload(visitor, FRAME.select("duration", "age", "class").head(150).write_csv().encode())
    chosen = {"model": "held", "target": "2", "raises": " duration\r\n", "lowers": "age"}
    refused = visitor.submit(page, page.response.url.path, 422, **chosen)
    assert "needs “Of class”" in refused.text
    visitor.submit(page, page.response.url.path, **chosen, adverse_class="bad")
    api.run_jobs()
    text = visitor.open("/console/models/held/report").text
    assert "A higher duration never lowers the probability that class is bad." in text
    assert "A higher age never raises" in text
    assert "With them Without them" in text


def test_a_new_version_keeps_the_policy_and_the_monitored_columns(api, visitor):
    dataset = api.upload(FRAME.select("duration", "age", "housing", "class").head(100))
    kept = {"ignore": ["age"], "monitor": ["housing"], "policy": {"adverse_class": "bad"}}
    api.train("kept", dataset_id=dataset, target="class", **kept)
    unfit = api.upload(FRAME.select("duration", "housing").head(100))
    page = visitor.open(f"/console/datasets/{unfit}?model=kept")
    assert "'class'" in visitor.submit(page, "retrain", 422).text
    page = visitor.open(f"/console/datasets/{dataset}?model=kept")
    for _ in range(2):
        visitor.submit(page, "retrain")
    api.run_jobs()
    first, second = body_of(api.get("/v1/models/kept/versions"))["items"]
    for name in kept:
        assert second["recipe"][name] == first["recipe"][name]


def test_a_file_that_reads_two_ways_is_settled_by_an_option(visitor):
    content = b"day,paid\n01/02/2026,yes\n03/04/2026,no\n"
    assert "Date order" in upload(visitor, content, 422).text
    assert "2026-02-01" in upload(visitor, content, date_order="dmy", encoding="").text


def test_an_ensemble_shows_contributions_and_the_price_of_readability(api, visitor):
    params = {"algorithm": "boosting", "n_estimators": 5}
    request = {
        "dataset_id": api.upload(FRAME.head(150)),
        "target": "class",
        "compare_ensembles": True,
    }
    api.train("many", **request, params=params)
    overview = visitor.open("/console/models/many")
    assert "Pruning" not in overview.text
    assert "The price of readability" in overview.text
    visitor.open("/console/models/many/pruning", 422)
    decision = body_of(api.post("/v1/models/many/predict", json={"row": ROWS[0]}))
    page = visitor.open(f"/console/decisions/{decision['id']}")
    assert not page.nodes()
    assert f"In all {decision['contributions']['score']:.3g}" in page.text


def odd_models():
    opened, paid = (
        Feature("opened", "date", low=0.0, high=9000.0),
        Feature("paid", "boolean", (False, True)),
    )
    by_date = Split(
        "opened", "1990-01-01", [(3, 1), Split("paid", [[False], [True]], [(2, 2), (0, 5)])]
    )
    plane = [number("x", 5, 5), number("y", -1e300, 1e300)]
    return {
        "a root alone": handmade(plane, (3, 4)),
        "a constant regression": handmade(plane, (10, 2.5), classes=None),
        "dates and booleans": handmade([opened, paid], by_date, classes=(False, True)),
        "blends": chain(20, blends=True),
    }


@pytest.mark.parametrize("shape", odd_models())
def test_every_page_of_an_odd_model_opens(api, visitor, shape):
    desk = Desk(api, odd_models()[shape])
    page = visitor.submit(visitor.open(f"{home_of(desk)}/try"), "try", f0="")
    assert 0 in page.nodes("lit")
    assert "Receipt" in visitor.submit(page, "decisions").text
    tabs = ("rules", "regions", "report", "pruning", "versions", "compare", "monitoring")
    for ending in ("?node=0", *(f"/{tab}" for tab in tabs)):
        assert not re.search(
            r"\b(nan|inf|None)\b", visitor.open(home_of(desk) + ending).response.text
        )


@pytest.mark.parametrize(
    "ending",
    [
        "?node=99",
        "?root=99",
        "?version=9",
        "/try?node=99",
        "/export?format=exe",
        "/compare?base=9",
        "/monitoring?since=soon",
    ],
)
def test_a_bad_address_gets_a_page_that_says_why(visitor, desk, ending):
    response = visitor.get(home_of(desk) + ending)
    assert response.status_code in (404, 422)
    assert [each["role"] for each in Page(response).having("role")] == ["alert"]
