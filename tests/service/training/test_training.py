"""Training over the API: what a request may hold, and when it is refused."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from tests.support.api import body_of, refusal, serving
from tests.support.credit import POLICY
from tests.support.tables import APPLICANT, loans
from whytree.service.infra.limits import Limits
from whytree.service.training import submission
from whytree.service.worker.runner import run_job

ROWS = loans(60).to_dicts()


@pytest.fixture(scope="module")
def api(backend):
    limits = Limits(classes=5, categories=8)
    with backend.database(limits=limits) as settings, serving(settings) as client:
        yield client


@pytest.fixture(scope="module")
def dataset_id(api):
    return api.upload(loans())


def test_inline_rows_train_the_same_model_as_their_file(api, name):
    from_rows = api.train(name, rows=ROWS, target="outcome")
    from_file = api.train(name, dataset_id=api.upload(loans(60)), target="outcome")
    assert from_rows["result"]["hash"] == from_file["result"]["hash"]
    assert [job["result"]["promotion"]["code"] for job in (from_rows, from_file)] == [
        "first_version",
        "not_requested",
    ]
    answer = body_of(api.post(f"/v1/models/{name}/predict", json={"row": APPLICANT}))
    assert (answer["version"], answer["prediction"]) == (1, "bad")


@pytest.mark.parametrize("algorithm", ["cart", "id3", "c4.5"])
def test_parameters_reach_the_learner(api, name, dataset_id, algorithm):
    params = {"algorithm": algorithm, "max_depth": 1}
    api.train(name, dataset_id=dataset_id, target="outcome", params=params, ignore=["region"])
    version = body_of(api.get(f"/v1/models/{name}/versions/1"))
    assert version["recipe"]["params"] == params
    assert (version["params"]["algorithm"], version["depth"]) == (algorithm, 1)
    assert [feature["name"] for feature in version["features"]] == ["debt", "income"]


def test_a_weighted_regression_is_measured_on_its_validation_dataset(api, name):
    def table(rows, seed):
        return api.upload(loans(rows, seed).select("debt", "income", loss=pl.col("debt") * 100))

    request = {"target": "loss", "weight": "income", "validation_dataset_id": table(77, 1)}
    api.train(name, dataset_id=table(300, 0), **request)
    version = body_of(api.get(f"/v1/models/{name}/versions/1"))
    assert (version["task"], version["classes"]) == ("regression", None)
    copies = loans(77, 1)["debt"].is_in(loans(300, 0)["debt"].implode()).sum()
    assert (version["metrics"]["method"], version["metrics"]["rows"]) == ("validation", 77 - copies)
    assert version["metrics"]["r2"] > 0.95


def test_what_training_left_out_is_reported(api, name):
    rows = [row | {"id": f"A-{at}"} for at, row in enumerate(ROWS)]
    job = api.train(name, rows=[*rows, rows[0] | {"outcome": None}], target="outcome")
    notices = {(notice["code"], notice["feature"]) for notice in job["result"]["notices"]}
    assert {("id_column", "id"), ("missing_target", "outcome")} <= notices


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"target": "outcom"}, 422, "Did you mean 'outcome'?"),
        ({"target": None}, 422, "target"),
        ({"ignore": ["regoin"]}, 422, "Did you mean 'region'?"),
        ({"ignore": ["debt", "income", "region"]}, 422, "No column is left"),
        ({"weight": "nothing"}, 422, "weight names 'nothing'"),
        ({"params": {"max_dept": 3}}, 422, "Did you mean 'max_depth'?"),
        ({"params": {"max_depth": "deep"}}, 422, "max_depth"),
        ({"params": {"criterion": "squared_error"}}, 422, "for a regression"),
        ({"params": {"class_weight": "balanced"}, "policy": POLICY}, 422, "costs"),
        ({"policy": {"adverse_class": "awful"}}, 422, "'awful' is not a class"),
        ({"target": "income", "policy": {"adverse_class": 10**30}}, 422, "too large"),
        ({"policy": {"fixed_features": ["det"]}}, 422, "'det'"),
        ({"policy": {"bands": [{"up_to": 0.5, "decision": "yes"}]}}, 422, "gap"),
        ({"target": "income", "task": "classification"}, 422, "WHYTREE_LIMITS__CLASSES"),
        ({"rows": [row | {"outcome": "good"} for row in ROWS]}, 422, "only one class"),
        ({"rows": [row | {"outcome": None} for row in ROWS]}, 422, "empty in every row"),
        ({"rows": []}, 422, "rows"),
        ({"rows": None}, 422, "either dataset_id or rows"),
        ({"rows": None, "dataset_id": "nothing"}, 404, "no dataset"),
        ({"validation_dataset_id": "nothing"}, 404, "no dataset"),
        ({"promote": "sometimes"}, 422, "if_better"),
        ({"traget": "outcome"}, 422, "traget: unknown field"),
    ],
)
def test_bad_input_is_refused_at_once_and_stores_nothing(api, name, change, status, words):
    head = api.audit_head()
    answer = api.post(f"/v1/models/{name}/jobs", json={"rows": ROWS, "target": "outcome"} | change)
    assert words in body_of(answer, status)["detail"]
    assert api.audit_head() == head
    refusal(api.get(f"/v1/models/{name}"), 404, "model_not_found")


@pytest.mark.parametrize(
    ("column", "code"),
    [
        (pl.lit("good").alias("outcome"), "single_class"),
        (pl.format("r{}", pl.col("income") % 9).alias("region"), "too_many_categories"),
        ((pl.col("income") % 6).alias("outcome"), "too_many_classes"),
    ],
)
def test_what_only_the_worker_can_see_fails_the_job_and_makes_no_model(
    api, name, monkeypatch, column, code
):
    monkeypatch.setattr(submission, "CELLS_CHECKED_AT_ONCE", 0)
    request = {"dataset_id": api.upload(loans().with_columns(column)), "target": "outcome"}
    job = api.finish(api.post(f"/v1/models/{name}/jobs", json=request))
    assert (job["status"], job["version"], job["error"]["code"]) == ("failed", None, code)
    assert job["error"]["feature"] == column.meta.output_name()
    refusal(api.get(f"/v1/models/{name}"), 404, "model_not_found")


def test_eight_jobs_on_one_model_at_once_make_versions_one_to_eight(api, name, dataset_id):
    def train(worker):
        request = {"dataset_id": dataset_id, "target": "outcome", "params": {"max_depth": 2}}
        job_id = body_of(api.post(f"/v1/models/{name}/jobs", json=request), 202)["id"]
        run_job(api.service.db, api.service.settings.limits, job_id, f"worker-{worker}")
        return body_of(api.get(f"/v1/jobs/{job_id}"))["version"]

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(train, range(8))) == list(range(1, 9))
    assert body_of(api.get(f"/v1/models/{name}"))["aliases"] == {"live": 1}


def test_a_train_key_cannot_replace_the_live_version(api, name, dataset_id):
    url, key = f"/v1/models/{name}", api.key("train", name=name)
    request = {"dataset_id": dataset_id, "target": "outcome"}
    for _ in range(2):
        api.finish(api.post(f"{url}/jobs", json=request, headers=key))
    body_of(api.post(f"{url}/versions/1/prune", json={"leaves": 1}, headers=key), 201)
    body_of(api.post(f"{url}/versions/1/policy", json={"policy": POLICY}, headers=key), 201)
    schedule = {"cron": "@daily", "dataset_name": "loans", "promote": "always"}
    for method, route, body in [
        ("POST", "jobs", request | {"promote": "always"}),
        ("POST", "retrain", {"promote": "if_better"}),
        ("PUT", "aliases/live", {"version": 2}),
        ("PUT", "schedules/daily", schedule),
        ("POST", "rollback", {}),
        ("DELETE", "versions/1", None),
    ]:
        refusal(api.request(method, f"{url}/{route}", json=body, headers=key), 403, "missing_scope")
    assert body_of(api.get(url))["aliases"] == {"live": 1}


@pytest.mark.parametrize(
    ("second", "code"), [({"y": 1, "w": 1}, "single_class"), ({"y": 0, "w": -1}, "invalid_weight")]
)
def test_inline_rows_with_a_bad_number_are_refused_at_once(api, name, second, code):
    rows = [{"x": 1, "y": 1, "w": 1}, {"x": 2, **second}]
    request = {"rows": rows, "target": "y", "weight": "w"}
    refusal(api.post(f"/v1/models/{name}/jobs", json=request), 422, code)
