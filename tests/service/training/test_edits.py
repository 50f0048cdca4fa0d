"""Edits by the API: what they count, what they keep, and what they refuse."""

import polars as pl
import pytest

from tests.support.api import body_of, refusal
from tests.support.credit import FRAME, POLICY

TABLE = FRAME.select("duration", "credit_amount", "age", "purpose", "housing", "class")
TRAINING = TABLE.head(600).with_columns(weight=1 + pl.int_range(600) % 3)
RECIPE = {
    "target": "class",
    "weight": "weight",
    "ignore": ["housing"],
    "derive": {"monthly": "credit_amount / duration"},
    "policy": POLICY,
    "params": {"pruning": "none", "max_depth": 2},
}
MONTHLY = {"node": 0, "action": "split", "feature": "monthly", "threshold": 150}
SUBSET = {"node": 1, "action": "split", "feature": "purpose", "categories": ["business", "Repairs"]}


@pytest.fixture(scope="module")
def api(sqlite_api):
    return sqlite_api


@pytest.fixture
def dataset(api, name):
    api.train(name, dataset_id=(dataset_id := api.upload(TRAINING)), **RECIPE)
    return dataset_id


def send(api, name, version, *edits, headers=None, **fields):
    path = f"/v1/models/{name}/versions/{version}/edits"
    return api.post(path, json={"edits": edits, **fields}, headers=headers)


def edited(api, name, version, *edits, **fields):
    job = api.finish(send(api, name, version, *edits, **fields))
    assert (job["kind"], job["error"]) == ("edit", None)
    return body_of(api.get(f"/v1/models/{name}/versions/{job['version']}"))


def nodes(api, name, version):
    return body_of(api.get(f"/v1/models/{name}/versions/{version}/tree"))["nodes"]


def assert_counts(node, rows):
    is_bad = rows["class"] == "bad"
    assert node["counts"] == {"bad": is_bad.sum(), "good": (~is_bad).sum()}
    share = (rows["weight"] * is_bad).sum() / rows["weight"].sum()
    assert node["probabilities"]["bad"] == pytest.approx(share)


def test_edits_make_versions_that_are_recounted_labelled_and_on_record(api, name, dataset):
    second = edited(api, name, 1, MONTHLY, reason="Committee of 3 March")
    third = edited(api, name, 2, SUBSET)
    low = TRAINING.filter(pl.col("credit_amount") / pl.col("duration") <= 150)
    tree = nodes(api, name, 3)
    assert_counts(tree[1], low)
    assert_counts(tree[3], low.filter(pl.col("purpose").is_in(["business", "repairs"])))

    assert (third["origin"], third["parent"], third["dataset_id"]) == ("edit", 2, dataset)
    assert third["aliases"] == []
    assert third["policy"] == body_of(api.get(f"/v1/models/{name}/versions/1"))["policy"]
    assert [(e["version"], e["node"], e["reason"]) for e in third["edits"]] == [
        (1, 0, "Committee of 3 March"),
        (2, 1, None),
    ]
    assert "now asks whether monthly <= 150" in third["edits"][0]["text"]
    report = third["metrics"]
    assert report["optimistic"]
    assert "people who saw the data" in report["description"]
    assert report["before_edit"]["auc"] == second["metrics"]["auc"] != report["auc"]
    assert body_of(api.get(f"/v1/models/{name}/versions/3/cutoffs"))["entries"]

    compared = body_of(api.get(f"/v1/models/{name}/compare", params={"base": 2, "candidate": 3}))
    assert compared["edits"] == {"added": third["edits"][1:], "removed": []}
    events = api.get("/v1/audit/events", params={"kind": "version.created", "model": name})
    logged = {e["version"]: e["details"].get("edits") for e in body_of(events)["items"]}
    assert logged == {
        1: None,
        2: [MONTHLY | {"below": "regrow", "reason": "Committee of 3 March"}],
        3: [SUBSET | {"categories": 2, "below": "regrow"}],
    }
    undoing = edited(api, name, 3, MONTHLY | {"below": "collapse"})["edits"][-1]
    assert undoing["text"].endswith("That undid what was set by hand at node 1.")
    assert api.finish(api.post("/v1/audit/verify"))["result"]["ok"]


def test_a_validation_table_gives_figures_that_are_not_optimistic(api, name, dataset):
    held_out = api.upload(TABLE.tail(400))
    report = edited(api, name, 1, MONTHLY, validation_dataset_id=held_out)["metrics"]
    assert (report["method"], report["rows"], report["optimistic"]) == ("validation", 400, False)
    api.delete(f"/v1/datasets/{held_out}")
    problem = refusal(send(api, name, 2, SUBSET), 409, "dataset_deleted")
    assert "validation_dataset_id" in problem["detail"]
    assert edited(api, name, 2, SUBSET, validation_dataset_id=None)["metrics"]["optimistic"]


def test_retraining_keeps_edits_unless_it_is_told_not_to(api, name, dataset):
    edits = edited(api, name, 1, MONTHLY)["edits"]
    api.put(f"/v1/models/{name}/aliases/live", json={"version": 2})
    later = TABLE.tail(500).with_columns(weight=1)
    request = {"dataset_id": api.upload(later)}
    api.train(name, "retrain", **request)
    kept = body_of(api.get(f"/v1/models/{name}/versions/3"))
    low = later.filter(pl.col("credit_amount") / pl.col("duration") <= 150)
    assert_counts(nodes(api, name, 3)[1], low)
    assert (kept["edits"], kept["leaves"], kept["metrics"]["optimistic"]) == (edits, 4, True)
    assert "Every fold kept the fixed splits" in kept["metrics"]["description"]

    forest = request | {"params": {"algorithm": "forest"}}
    refusal(api.post(f"/v1/models/{name}/retrain", json=forest), 422, "edits_not_kept")
    api.train(name, "retrain", **request, keep_edits=False)
    free = body_of(api.get(f"/v1/models/{name}/versions/4"))
    assert (free["edits"], free["metrics"]["optimistic"]) == ([], False)
    assert nodes(api, name, 4)[1]["condition"]["text"] != "monthly <= 150"


def test_an_edit_counts_the_outcome_rows_of_its_version_and_no_erased_one(api, name, dataset):
    def learn_from(rows):
        ids = []
        for row in rows.to_dicts():
            outcome = row.pop("class")
            answer = body_of(api.post(f"/v1/models/{name}/predict", json={"row": row}))
            ids.append(answer["id"])
            body_of(api.post(f"/v1/decisions/{ids[-1]}/outcome", json={"value": outcome}), 201)
        return ids

    first, *_ = learn_from(TABLE[600:604])
    api.train(name, "retrain", include_outcomes=True)
    learn_from(TABLE[604:606])
    edited(api, name, 2, MONTHLY)
    assert nodes(api, name, 3)[0]["samples"] == 604
    assert api.post("/v1/erasures", json={"decision_id": first}).is_success
    notices = edited(api, name, 3, SUBSET)["notices"]
    assert nodes(api, name, 4)[0]["samples"] == 603
    assert "rows_erased" in [notice["code"] for notice in notices]


def test_bad_edits_are_refused_before_a_job_unless_only_the_rows_can_tell(api, name, dataset):
    for edit, code in [
        (MONTHLY | {"node": 7}, "unknown_node"),
        (MONTHLY | {"threshold": 1e9}, "empty_branch"),
        (MONTHLY | {"feature": "housing"}, "unknown_feature"),
        (SUBSET | {"categories": ["yacht"]}, "unknown_category"),
        (SUBSET | {"levels": 2}, "invalid_request"),
    ]:
        refusal(send(api, name, 1, edit), 422, code)
    refusal(send(api, name, 1, {"node": 0, "action": "collapse"}, SUBSET), 422, "invalid_edit")
    assert (
        "now 1" in refusal(send(api, name, "live", MONTHLY), 422, "version_not_a_number")["detail"]
    )
    assert len(body_of(api.get("/v1/jobs", params={"model": name}))["items"]) == 1

    leaf = MONTHLY | {"node": 1, "threshold": 2000}  # no loan so small is repaid so fast
    error = api.finish(send(api, name, 1, leaf))["error"]
    assert (error["code"], error["detail"][-25:]) == ("empty_branch", "Choose a lower threshold.")
    boosting = {"algorithm": "boosting", "n_estimators": 2}
    api.train(name, dataset_id=dataset, target="class", params=boosting)
    refusal(send(api, name, 2, MONTHLY), 422, "not_a_single_tree")
    file = api.get(f"/v1/models/{name}/versions/1/file").content
    body_of(api.post(f"/v1/models/{name}/versions", content=file), 201)
    refusal(send(api, name, 3, MONTHLY), 422, "no_dataset")
    waiting = send(api, name, 1, MONTHLY)
    api.delete(f"/v1/datasets/{dataset}")
    assert api.finish(waiting)["error"]["code"] == "dataset_not_found"
    assert "Retrain" in refusal(send(api, name, 1, MONTHLY), 409, "dataset_deleted")["detail"]


def test_a_limited_key_edits_its_model_and_reaches_no_other_data(api, name, dataset):
    key = api.key("train", "read", name=name, models=[name])
    others = api.upload(TABLE.tail(400))
    sent = send(api, name, 1, MONTHLY, headers=key, validation_dataset_id=others)
    refusal(sent, 404, "dataset_not_found")
    blind = api.key("train", name=f"{name}-blind", models=[name])
    refusal(send(api, name, 1, MONTHLY, headers=blind), 403, "missing_scope")
    once = key | {"Idempotency-Key": "march"}
    job = api.finish(send(api, name, 1, MONTHLY, headers=once))
    assert body_of(send(api, name, 1, MONTHLY, headers=once), 202)["id"] == job["id"]
    refusal(send(api, name, job["version"], MONTHLY, headers=once), 422, "idempotency_key_reused")
    refusal(api.get(f"/v1/datasets/{dataset}/rows", headers=key), 404, "dataset_not_found")
