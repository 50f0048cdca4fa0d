"""What a version shows, and the versions that pruning or a new policy makes of it."""

from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import pytest

from tests.support import credit
from tests.support.api import body_of, refusal
from whytree.core.export import FORMATS
from whytree.service.schemas.trees import ExportQuery, NodeDocument, TreeDocument

URL = "/v1/models/credit"
STRICT = {"adverse_class": "bad", "bands": [{"up_to": 0.15, "decision": "yes"}, {"decision": "no"}]}


@pytest.fixture(scope="module")
def api(shared_api):
    dataset_id = shared_api.upload(credit.CSV)
    shared_api.train("credit", dataset_id=dataset_id, target="class", policy=credit.POLICY)
    return shared_api


@pytest.fixture(scope="module")
def first(api):
    return body_of(api.get(f"{URL}/versions/1"))


def decisions(api, version):
    request = {"rows": credit.ROWS, "version": version}
    return body_of(api.post(f"{URL}/predict/batch", json=request))["results"]


def test_a_version_has_its_lineage_and_an_honest_report(api, first):
    dataset = body_of(api.get(f"/v1/datasets/{first['dataset_id']}"))
    assert first["dataset_hash"] == dataset["hash"]
    assert (first["author"], first["origin"], first["parent"]) == ("admin", "training", None)
    assert body_of(api.get(f"/v1/jobs/{first['job_id']}"))["result"]["hash"] == first["hash"]
    assert [feature["name"] for feature in first["features"]] == list(credit.ROWS[0])
    assert first["classes"] == ["bad", "good"]
    assert first["metrics"]["method"] == "cross_validation"
    assert 0.65 < first["metrics"]["auc"] < 0.8  # on its own training rows it would be higher
    assert first["metrics"]["baseline"]["accuracy"] == pytest.approx(0.7)


def test_the_service_answers_as_the_library_does(api):
    model = credit.credit_model()
    for row, answer in zip(credit.ROWS, decisions(api, 1), strict=True):
        assert model.decide(row).to_dict().items() <= answer.items()


def test_the_tree_and_its_nodes_are_as_described(api, first):
    tree = body_of(api.get(f"{URL}/versions/live/tree"))
    assert TreeDocument(**tree).model_dump(exclude_unset=True) == tree
    assert sum(not node["children"] for node in tree["nodes"]) == first["leaves"]
    root = body_of(api.get(f"{URL}/versions/live/nodes/0"))
    assert NodeDocument(**root).model_dump(exclude_unset=True) == root
    assert [c["feature"] for c in root["candidates"] if c["chosen"]] == ["checking_status"]
    refusal(api.get(f"{URL}/versions/live/nodes/{len(tree['nodes'])}"), 404, "node_not_found")


def test_every_export_is_served_inert_with_its_media_type(api):
    assert set(get_args(ExportQuery.model_fields["format"].annotation)) == set(FORMATS)
    refusal(api.get(f"{URL}/versions/1/export?format=html"), 422, "not_exportable")
    for format, media_type in (pair for pair in FORMATS.items() if pair[0] != "html"):
        answer = api.get(f"{URL}/versions/1/export", params={"format": format})
        assert answer.headers["content-type"].startswith(media_type)
        assert "sandbox" in answer.headers["content-security-policy"]
        assert "checking_status" in answer.text
    sql = api.get(f"{URL}/versions/1/export", params={"format": "sql", "output": "decision"})
    assert "'decline'" in sql.text
    refusal(api.get(f"{URL}/versions/1/export?format=pdf"), 422, "invalid_request")


def test_every_entry_of_the_pruning_path_can_be_previewed(api, first):
    entries = body_of(api.get(f"{URL}/versions/1/pruning-path"))["entries"]
    assert [entry["leaves"] for entry in entries if entry["selected"]] == [first["leaves"]]
    assert (entries[0]["alpha"], entries[-1]["leaves"]) == (0, 1)
    for entry in entries[::4]:
        for by in ("alpha", "leaves"):
            preview = body_of(api.get(f"{URL}/versions/1/tree", params={by: entry[by]}))
            assert preview["leaves"] == entry["leaves"]
    refusal(api.get(f"{URL}/versions/1/tree?alpha=0&leaves=3"), 422, "invalid_parameter")


def test_pruning_makes_a_version_whose_figures_are_labelled(api, first):
    made = body_of(api.post(f"{URL}/versions/1/prune", json={"leaves": 4}), 201)
    url = f"{URL}/versions/{made['version']}"
    assert (made["origin"], made["parent"], made["aliases"]) == ("pruning", 1, [])
    assert api.get(f"{url}/tree").json() == api.get(f"{URL}/versions/1/tree?leaves=4").json()
    (entry,) = (e for e in api.get(f"{url}/pruning-path").json()["entries"] if e["selected"])
    assert (made["metrics"]["method"], made["metrics"]["cv_loss"]) == ("tuning", entry["cv_loss"])
    assert body_of(api.get(f"{URL}/versions/live")) == first

    regrown = body_of(api.post(f"{url}/prune", json={"leaves": first["leaves"]}), 201)
    assert regrown["hash"] == first["hash"]


@pytest.mark.parametrize("body", [{}, {"alpha": 0, "leaves": 2}, {"leaves": 0}, {"alpha": -1}])
def test_pruning_takes_one_size(api, body):
    refusal(api.post(f"{URL}/versions/1/prune", json=body), 422, "invalid_request")


def test_a_new_policy_changes_decisions_and_nothing_else(api, first):
    made = body_of(api.post(f"{URL}/versions/1/policy", json={"policy": STRICT}), 201)
    assert (made["origin"], made["job_id"], made["aliases"]) == ("policy", None, [])
    assert made["hash"] != first["hash"]
    changed = {name for name, figure in made["metrics"].items() if figure != first["metrics"][name]}
    assert changed == {"decisions", "decision_figures"}
    for old, new in zip(decisions(api, 1), decisions(api, made["version"]), strict=True):
        assert (new["path"], new["probabilities"]) == (old["path"], old["probabilities"])
        assert new["decision"] == ("yes" if old["probabilities"]["bad"] <= 0.15 else "no")

    unfit = {"policy": STRICT | {"adverse_class": "awful"}}
    refusal(api.post(f"{URL}/versions/1/policy", json=unfit), 422, "invalid_policy")
    assert body_of(api.get(URL))["latest_version"] == made["version"]


@pytest.mark.parametrize(
    ("route", "body"), [("prune", {"leaves": 7}), ("policy", {"policy": None})]
)
def test_a_repeated_request_gets_the_version_that_it_made(api, route, body):
    def make(**options):
        return body_of(api.post(f"{URL}/versions/1/{route}", json=body, **options), 201)

    with ThreadPoolExecutor(3) as pool:
        made, *repeats = pool.map(lambda _: make(), range(3))
    assert repeats == [made] * 2
    assert make(headers=api.key("train"))["version"] == made["version"] + 1
    api.delete(f"{URL}/versions/{made['version']}").raise_for_status()
    assert make()["version"] == made["version"] + 2


def test_one_subtree_with_two_recipes_is_two_versions(api):
    by_leaves = body_of(api.post(f"{URL}/versions/1/prune", json={"leaves": 2}), 201)
    alpha = {"alpha": by_leaves["metrics"]["alpha"]}
    by_alpha = body_of(api.post(f"{URL}/versions/1/prune", json=alpha), 201)
    assert by_alpha["leaves"] == by_leaves["leaves"]
    assert by_alpha["recipe"] != by_leaves["recipe"]


def test_a_comparison_names_the_rules_and_inputs_that_changed(api, first):
    stump = body_of(api.post(f"{URL}/versions/1/prune", json={"leaves": 2}), 201)
    found = body_of(api.get(f"{URL}/compare", params={"candidate": stump["version"]}))
    assert found["changes"]["leaves"] == {"base": first["leaves"], "candidate": 2}
    assert found["metrics"] == {"base": first["metrics"], "candidate": stump["metrics"]}
    rules = found["rules"]
    assert len(rules["added"]) + rules["unchanged"] == 2
    assert len(rules["removed"]) + rules["unchanged"] == first["leaves"]
    used = {feature["name"] for feature in first["features"] if feature["used"]}
    assert set(found["inputs"]["no_longer_used"]) == used - {"checking_status"}

    same = body_of(api.get(f"{URL}/compare", params={"candidate": 1}))
    assert (same["changes"], same["rules"]["unchanged"]) == ({}, first["leaves"])


def test_a_comparison_job_finds_the_rows_that_change_decision(api, first):
    small = body_of(api.post(f"{URL}/versions/1/prune", json={"leaves": 3}), 201)["version"]
    pairs = enumerate(zip(decisions(api, 1), decisions(api, small), strict=True))
    expected = [
        {"row": row, "base": old["decision"], "candidate": new["decision"]}
        for row, (old, new) in pairs
        if old["decision"] != new["decision"]
    ]

    def compare(**paging):
        request = {"candidate": small, "dataset_id": first["dataset_id"], **paging}
        return api.finish(api.post(f"{URL}/compare", json=request))["result"]

    start = compare(limit=10)
    rest = compare(first_row=start["next_row"], limit=1000)
    assert start["changed_rows"] + rest["changed_rows"] == expected
    assert start["changed"] == sum(item["rows"] for item in start["transitions"]) == len(expected)
    assert rest["next_row"] is None
