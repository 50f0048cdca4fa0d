"""Retraining by a version's recipe, and testing whether to promote the result."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests.support.api import body_of, refusal
from tests.support.credit import POLICY
from tests.support.databases import on_disk
from tests.support.tables import fitted, loans
from whytree.core.report.champion_challenger import PairedTest
from whytree.service.registry.store import find_version, load_model
from whytree.service.training.promotion_gate import unseen

OLD = loans(300, seed=0, cut=0.5)
SHIFTED = loans(400, seed=1, cut=0.2)


class Retrainer:
    """A model whose live version learned `OLD`."""

    def __init__(self, api, name):
        self.api, self.name, self.url = api, name, f"/v1/models/{name}"
        self.dataset_id = api.upload(OLD)
        recipe = {"params": {"max_depth": 3}, "ignore": ["region"], "policy": POLICY}
        api.train(name, dataset_id=self.dataset_id, target="outcome", promote="always", **recipe)

    def retrain(self, frame=None, **request):
        """The job's account of its promotion."""
        if frame is not None:
            request["dataset_id"] = self.api.upload(frame)
        return self.api.train(self.name, "retrain", **request)["result"]["promotion"]

    def version(self, ref):
        return body_of(self.api.get(f"{self.url}/versions/{ref}"))

    def promote(self, version):
        body_of(self.api.put(f"{self.url}/aliases/live", json={"version": version}))


@pytest.fixture
def model(shared_api, name):
    return Retrainer(shared_api, name)


def test_retraining_reuses_the_recipe_but_never_its_promotion(model):
    assert model.retrain(SHIFTED)["code"] == "not_requested"
    old, new = model.version("live"), model.version(2)
    assert (old["version"], new["parent"]) == (1, 1)
    assert new["recipe"] == old["recipe"] | {"task": "classification"}
    assert new["dataset_hash"] != old["dataset_hash"]
    assert model.api.finish(model.api.post(f"{model.url}/retrain"))["result"]["hash"] == old["hash"]


def test_fields_that_are_sent_change_the_recipe(model):
    model.retrain(params={"criterion": "entropy"}, policy=None)
    recipe = model.version(2)["recipe"]
    assert recipe["params"] == {"max_depth": 3, "criterion": "entropy"}
    assert (recipe["policy"], recipe["ignore"]) == (None, ["region"])
    model.retrain(params={"ccp_alpha": 10**30})
    assert model.version(3)["leaves"] == 1
    misspelt = model.api.post(f"{model.url}/retrain", json={"params": {"depth": 2}})
    refusal(misspelt, 422, "invalid_parameter")
    refusal(model.api.post("/v1/models/nothing/retrain"), 404, "model_not_found")


def test_columns_keep_their_names_when_a_new_file_shouts_them(model):
    assert model.retrain(SHIFTED.rename(str.upper), promote="if_better")["code"] == "better"
    assert [feature["name"] for feature in model.version(2)["features"]] == ["debt", "income"]
    assert model.retrain(SHIFTED, promote="if_better")["code"] == "cannot_judge"  # no new rows


def test_numbers_that_were_declared_columns_are_judged_as_such(shared_api, name):
    def table(seed, bad):
        grades = loans(200, seed).select(grade=pl.col("income") % 4)
        return shared_api.upload(grades.with_columns(outcome=pl.col("grade").is_in(bad)))

    params = {"categorical_features": [0]}
    shared_api.train(name, dataset_id=table(0, [1]), target="outcome", params=params)
    request = {"candidate": 2, "dataset_id": table(1, [1, 3])}
    job = shared_api.train(name, "retrain", dataset_id=request["dataset_id"], promote="if_better")
    assert job["result"]["promotion"]["code"] == "better"
    assert job["request"]["recipe"]["params"] == {"categorical_features": ["grade"]}
    compared = shared_api.post(f"/v1/models/{name}/compare", json=request | {"base": 1})
    (change,) = shared_api.finish(compared)["result"]["transitions"]
    assert change["rows"] == (loans(200, 1)["income"] % 4 == 3).sum()


def test_an_ignored_column_may_go_away_and_is_ignored_when_it_comes_back(model):
    assert model.retrain(SHIFTED.drop("region"), promote="always")["promoted"]
    model.retrain(SHIFTED)
    assert [feature["name"] for feature in model.version(3)["features"]] == ["debt", "income"]


def test_rows_are_added_to_the_live_dataset(model):
    model.retrain(rows=SHIFTED.to_dicts())
    joined = body_of(model.api.get(f"/v1/datasets/{model.api.upload(pl.concat([OLD, SHIFTED]))}"))
    assert model.version(2)["dataset_hash"] == joined["hash"]


def test_retraining_keeps_a_size_that_was_chosen_by_hand(model):
    for version, size in [(2, {"alpha": 0.9}), (4, {"leaves": 2})]:
        pruned = body_of(model.api.post(f"{model.url}/versions/live/prune", json=size), 201)
        model.promote(version)
        model.retrain(SHIFTED)
        assert model.version(version + 1)["leaves"] == pruned["leaves"]


def test_a_better_version_is_promoted_with_its_figures(model):
    promotion = model.retrain(rows=SHIFTED.to_dicts(), promote="if_better")
    judgement = promotion["judgement"]
    assert (promotion["code"], model.version("live")["version"]) == ("better", 2)
    assert judgement["gain"] > judgement["standard_error"] > 0
    assert judgement["rows"] == len(SHIFTED)  # none of the old rows

    batch = {"rows": SHIFTED.to_dicts(), "version": 1}
    answers = body_of(model.api.post(f"{model.url}/predict/batch", json=batch))["results"]
    right = [a["probabilities"][t] for a, t in zip(answers, SHIFTED["outcome"], strict=True)]
    assert judgement["live_loss"] == pytest.approx(-np.log(np.maximum(right, 1e-6)).mean())


def test_a_version_that_only_memorises_is_not_promoted(model):
    params = {"pruning": "none", "max_depth": None}
    promotion = model.retrain(loans(400, seed=2), params=params, promote="if_better")
    assert (promotion["code"], model.version("live")["version"]) == ("not_better", 1)
    assert promotion["judgement"]["gain"] < 0


def test_a_validation_dataset_judges_without_the_rows_that_either_version_learned(model):
    fresh = loans(100, seed=3, cut=0.2)
    validation = model.api.upload(pl.concat([OLD[:50], fresh, SHIFTED[:50]]))
    promotion = model.retrain(SHIFTED, validation_dataset_id=validation, promote="if_better")
    assert (promotion["code"], promotion["judgement"]["rows"]) == ("better", 100)


def test_a_regression_is_judged_by_squared_error(shared_api, name):
    def table(seed, slope):
        return shared_api.upload(loans(200, seed).select("debt", loss=pl.col("debt") * slope))

    shared_api.train(name, dataset_id=table(0, 10), target="loss")
    job = shared_api.train(name, "retrain", dataset_id=table(1, 20), promote="if_better")
    judgement = job["result"]["promotion"]["judgement"]
    assert judgement["loss"] == "squared_error"
    assert judgement["live_loss"] == pytest.approx(100 / 3, rel=0.2)  # the mean of (10 x)²
    assert judgement["candidate_loss"] < 1


def test_a_job_says_why_it_could_not_judge(model):
    def reason(frame, **request):
        promotion = model.retrain(frame, promote="if_better", **request)
        assert (promotion["promoted"], promotion["code"]) == (False, "cannot_judge")
        return promotion["message"]

    assert "Only 0 rows are new" in reason(OLD.reverse())
    assert "Only 5 rows are new" in reason(pl.concat([SHIFTED[:5], OLD]))
    assert "same thing" in reason(SHIFTED, target="region", ignore=[], policy=None)
    assert "'income'" in reason(SHIFTED.drop("income"))
    assert model.api.delete(f"/v1/datasets/{model.dataset_id}").is_success
    assert "dataset was deleted" in reason(SHIFTED)


def test_a_job_promotes_only_over_the_version_that_was_live_at_submission(model):
    model.retrain(SHIFTED)
    submitted = model.api.post(f"{model.url}/retrain", json={"promote": "always"})
    model.promote(2)
    job = model.api.finish(submitted)
    assert (job["version"], job["result"]["promotion"]["code"]) == (3, "alias_moved")
    assert model.version("live")["version"] == 2


def test_a_job_promotes_new_inputs_only_when_told_to(model):
    wider = SHIFTED.with_columns(savings="income")
    assert model.retrain(wider, promote="always")["code"] == "new_inputs"
    assert model.retrain(wider, promote="always", accept_new_inputs=True)["promoted"]
    assert model.version("live")["version"] == 3


def test_a_repeated_row_is_new_only_beyond_the_copies_that_were_seen():
    old = pl.DataFrame({"x": [1, 1, 2, None], "outcome": ["a", "a", "b", "b"]})
    new = pl.DataFrame({"outcome": list("baaaab"), "x": [2.0, 1.0, 2.0, 1.0, 1.0, None]})
    assert unseen(new, old, fitted(old)).tolist() == [False, False, True, False, True, False]


def test_the_paired_gain_is_that_of_a_paired_t_test():
    live, candidate = np.random.default_rng(0).random((2, 50))
    test = PairedTest()
    for batch in (slice(20), slice(20, 50)):
        test.add(live[batch], candidate[batch], np.full(50, 3.0)[batch])
    expected = stats.ttest_rel(live, candidate).statistic
    assert test.gain / test.standard_error == pytest.approx(expected)


def test_the_standard_error_is_that_of_a_weighted_mean():
    live, candidate, weights = np.random.default_rng(0).random((3, 50))
    test, gain = PairedTest(), np.average(live - candidate, weights=weights)
    test.add(live, candidate, weights)
    terms = weights / weights.sum() * (live - candidate - gain)
    expected = gain, np.sqrt(terms @ terms * 50 / 49)
    assert (test.gain, test.standard_error) == pytest.approx(expected)


def test_a_limited_key_cannot_reach_other_datasets_through_training(shared_api, name):
    table = b"x,y\n" + b"1,a\n2,b\n" * 10
    shared_api.train(name, dataset_id=shared_api.upload(table), target="y")
    limited = shared_api.key("train", "read", name=name, models=[name])
    path, rows = f"/v1/models/{name}/retrain", [{"x": 3, "y": "a"}]
    foreign = {"dataset_id": shared_api.upload(table), "rows": rows}
    refusal(shared_api.post(path, json=foreign, headers=limited), 404, "dataset_not_found")
    job = shared_api.finish(shared_api.post(path, json={"rows": rows}, headers=limited))
    merged = shared_api.get(f"/v1/datasets/{job['request']['dataset_id']}/rows", headers=limited)
    refusal(merged, 404, "dataset_not_found")


def test_types_and_classes_stay_as_they_were_whatever_the_next_upload_has(shared_api, name):
    later = b"zip,y\n" + b"20000,a\n30000,b\n" * 10
    shared_api.train(name, dataset_id=shared_api.upload(later + b"01234,a\n"), target="y")
    shared_api.train(name, "retrain", dataset_id=shared_api.upload(later.replace(b",a", b",A")))
    version = body_of(shared_api.get(f"/v1/models/{name}/versions/2"))
    assert (version["features"][0]["type"], version["classes"]) == ("category", ["a", "b"])


def test_another_spelling_or_a_time_of_day_does_not_make_a_row_new():
    days = pl.Series(["2026-01-01", "2026-01-02"] * 10).str.to_date()
    earlier = pl.DataFrame({"home": ["own", "rent"] * 10, "day": days, "outcome": ["a", "b"] * 10})
    later = earlier.with_columns(pl.col("home").str.to_titlecase(), pl.col("day").cast(pl.Datetime))
    assert not unseen(later, earlier, fitted(earlier)).any()


def test_labels_keep_their_spelling_in_a_retraining_and_its_validation(shared_api, name):
    def upload(*rows):
        content = "\n".join(["home,y", *rows * 20]).encode()
        return body_of(shared_api.post("/v1/datasets?labels=exact", content=content), 201)["id"]

    shared_api.train(name, dataset_id=upload("own,good", "Aa,bad"), target="y")
    later = upload("Own,Good", "Aa,Bad", "AA,Good")
    shared_api.train(
        name, "retrain", dataset_id=later, validation_dataset_id=upload("OWN,GOOD", "Aa,BAD")
    )
    with shared_api.service.db.read() as conn:
        version = find_version(conn, name, 2)
        model = load_model(conn, version)
    assert (model.classes, version.metrics["accuracy"]) == (("bad", "good"), 1)
    assert set(model.schema.features[0].categories) == {"own", "Aa", "AA"}


def test_a_deleted_dataset_leaves_no_cell_in_the_error_of_a_job(shared_api, name):
    checked_by = shared_api.upload(b"debt,y\n" + b"Jane Doe,a\nJane Doe,b\n" * 20)
    request = {"rows": [{"debt": n, "y": "ab"[n % 2]} for n in range(40)], "target": "y"}
    request["validation_dataset_id"] = checked_by
    job = shared_api.finish(shared_api.post(f"/v1/models/{name}/jobs", json=request))
    assert "Jane Doe" in job["error"]["detail"]
    assert shared_api.delete(f"/v1/datasets/{checked_by}").status_code == 204
    assert body_of(shared_api.get(f"/v1/jobs/{job['id']}"))["error"]["code"] == job["error"]["code"]
    assert "Jane Doe" not in shared_api.get("/v1/jobs").raise_for_status().text
    if shared_api.service.db.is_sqlite:
        assert b"Jane Doe" not in on_disk(shared_api.service.settings)
