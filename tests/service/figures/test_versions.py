"""Figures, cut-offs and the dossier of stored versions."""

import re

import pytest
from sqlalchemy import update

from tests.service.console.browsing import Page, Visitor
from tests.service.monitoring.world import Lender, people
from tests.support.api import body_of, refusal
from tests.support.credit import publish_model
from whytree.service.log import audit_log
from whytree.service.registry.tables import held_out_summaries

TABLE = people(900, seed=0)
MINOR = {"name": "young", "when": [{"feature": "age", "operator": "<", "operand": 21}]}
BANDS = [{"up_to": 0.3, "decision": "approve"}, {"decision": "decline"}]
POLICY = {"adverse_class": "bad", "bands": BANDS}
GROUPS = {
    "age": {"cuts": [62], "reference": "under 62"},
    "home": {"values": {"settled": ["own", "parents"], "renting": ["rent"]}},
}
QUICK = {"cv": 2, "max_depth": 3}


@pytest.fixture(scope="module")
def lender(shared_api):
    fields = {"monitor": ["sex", "age"], "monitor_groups": GROUPS, "params": QUICK}
    return Lender(shared_api, TABLE, policy=POLICY, **fields)


def derived(lender, route, **request):
    return body_of(lender.api.post(f"{lender.path}/versions/1/{route}", json=request), 201)


def test_groups_by_hand_have_the_rows_that_they_name_and_a_feature_stays_one(lender):
    version = lender.get("/versions/1")
    sex, age, home = version["metrics"]["decision_figures"]["groups"]
    old = (TABLE["age"] >= 62).sum()
    assert (TABLE["age"] == 62).any()
    assert {g["group"]: g["rows"] for g in age["groups"]} == {
        "under 62": 900 - old,
        "62 and over": old,
    }
    assert age["reference"] == "under 62"
    assert home["groups"][1]["rows"] == (TABLE["home"] == "rent").sum()
    assert [group["group"] for group in sex["groups"]] == ["female", "male"]
    assert [feature["name"] for feature in version["features"]] == ["debt", "income", "home"]


@pytest.mark.parametrize(
    ("groups", "said"),
    [
        ({"age": {"cuts": [62, 40]}}, "above the one before"),
        ({"age": {"cuts": ["old"]}}, "a number"),
        ({"sex": {"cuts": [1]}}, "Give values"),
        ({"sex": {"values": {"women": ["femal"]}}}, "fewer than 5 rows"),
        ({"sex": {"values": {"a": ["male"], "b": ["male"]}}}, "in two groups"),
        ({"sex": {"reference": "men"}}, "not one of ['female', 'male']"),
        ({"class": {}}, "no feature"),
        ({"aeg": {}}, "no such column"),
    ],
)
def test_groups_that_cannot_be_made_are_refused_at_once(lender, groups, said):
    response = lender.api.post(f"{lender.path}/retrain", json={"monitor_groups": groups})
    assert said in body_of(response, 422)["detail"]


def test_chosen_bands_have_at_once_the_figures_that_training_measures(lender):
    table = lender.get("/versions/1/cutoffs", approval_rate=0.6, review_rate=0.2)
    made = derived(lender, "policy", policy=table["policy"])["metrics"]
    trained = lender.get(f"/versions/{lender.retrain(policy=table['policy'])['version']}")[
        "metrics"
    ]
    assert made["decision_figures"] == table["figures"]
    assert made["decisions"] == pytest.approx(trained["decisions"])
    assert made["decision_figures"]["groups"] == trained["decision_figures"]["groups"]
    wrong = lender.api.get(f"{lender.path}/versions/1/cutoffs", params={"approval_rate": 70})
    assert "approval_rate" in body_of(wrong, 422)["detail"]


def test_a_pruned_tree_has_figures_of_its_own_and_hands_them_on(lender):
    stump = derived(lender, "prune", leaves=1)
    shares = {d["decision"]: d["share"] for d in stump["metrics"]["decision_figures"]["decisions"]}
    assert shares == {"approve": 0, "decline": 1}
    lenient = POLICY | {"bands": [BANDS[0] | {"up_to": 0.9}, BANDS[1]]}
    again = lender.api.post(
        f"{lender.path}/versions/{stump['version']}/policy", json={"policy": lenient}
    )
    assert body_of(again, 201)["metrics"]["decision_figures"]["decisions"][0]["share"] == 1


def test_a_new_rule_is_said_to_be_left_out_until_retraining_measures_it(lender):
    policy = POLICY | {"rules": [MINOR | {"decision": "decline"}]}
    made = derived(lender, "policy", policy=policy)
    (notice,) = made["metrics"]["decision_figures"]["notices"]
    assert (notice["code"], made["metrics"]["decisions"]) == ("rules_left_out", {})
    dossier = Page(lender.api.get(f"{lender.path}/versions/{made['version']}/dossier"))
    assert notice["message"] in dossier.text
    measured = lender.get(f"/versions/{lender.retrain(policy=policy)['version']}")["metrics"]
    assert measured["decision_figures"]["rules"][0]["rows"] == (TABLE["age"] < 21).sum()


def test_the_dossier_stands_alone_and_tells_of_the_release(lender):
    number = derived(lender, "prune", leaves=2)["version"]
    for version, reason in ((number, "Easier <b>to read"), (1, "Back again")):
        move = {"version": version, "reason": reason}
        body_of(lender.api.put(f"{lender.path}/aliases/live", json=move))
    response = lender.api.get(f"{lender.path}/versions/{number}/dossier")
    page, version = Page(response), lender.get(f"/versions/{number}")
    assert "sandbox" in response.headers["content-security-policy"]
    for fact in (version["hash"], version["dataset_hash"], "900 rows", "62 and over", "Cut-offs"):
        assert fact in page.text
    assert re.search(r"version\.created .*Easier <b>to read .*Back again", page.text)
    assert "claims compliance with no" in page.text
    assert re.search(r"What applicants are told .* debt a high value . may be", page.text)
    assert not {"script", "link", "img", "form", "b"} & {tag for tag, _ in page.elements}
    assert all(link["href"].startswith("#") for link in page.having("href"))
    assert not re.search(r"url\((?!#)|@import", response.text)

    limited = lender.api.key("read", name=f"only-{lender.name}", models=[lender.name])
    seen = lender.api.get(f"{lender.path}/versions/{number}/dossier", headers=limited)
    assert "900 rows and" not in Page(seen).text


def test_the_console_saves_the_bands_that_it_showed(lender):
    with Visitor(lender.api) as visitor:
        visitor.sign_in()
        address = f"/console/models/{lender.name}/cutoffs?version=1"
        assert "The lowest is" in visitor.open(f"{address}&goal=adverse_rate&percent=0.1").text
        page = visitor.open(f"{address}&goal=adverse_rate&percent=20")
        saved = visitor.submit(page, "cutoffs").response.url.params["version"]
        assert f"Version {saved} has been made since" in visitor.submit(page, "cutoffs", 409).text
    chosen = lender.get("/versions/1/cutoffs", adverse_rate=0.2)
    assert f"up to {chosen['chosen']['up_to']}" in page.text
    assert lender.get(f"/versions/{saved}")["policy"] == chosen["policy"]


def test_a_version_without_a_summary_says_so_and_has_a_dossier(shared_api, name):
    publish_model(shared_api.service.db, name=name)
    path = f"/v1/models/{name}/versions/1"
    detail = refusal(shared_api.get(f"{path}/cutoffs"), 409, "no_held_out_scores")["detail"]
    assert detail in Page(shared_api.get(f"{path}/dossier")).text
    made = body_of(shared_api.post(f"{path}/prune", json={"leaves": 3}), 201)
    assert made["metrics"]["decision_figures"] is None


def test_an_altered_summary_gives_no_figures(lender):
    number = derived(lender, "policy", policy=None)["version"]
    with audit_log.change(lender.api.service.db) as conn:
        theirs = update(held_out_summaries).filter_by(model=lender.name, version=number)
        conn.execute(theirs.values(content=b"other"))
    refusal(lender.api.get(f"{lender.path}/versions/{number}/cutoffs"), 409, "model_altered")
