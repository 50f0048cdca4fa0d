"""A job's `time` and `group`, ids, validation rows that trained, and a version's warnings."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from tests.support.api import body_of, refusal
from tests.support.tables import APPLICANT, loans
from whytree.core.report.champion_challenger import PairedTest


def book(rows, first_day, first_customer=0, **rule):
    """Loans of a day each, three to a customer."""
    days = [date(2020, 1, 1) + timedelta(days=first_day + n) for n in range(rows)]
    customers = [f"c{first_customer + n // 3}" for n in range(rows)]
    frame = loans(rows, seed=abs(first_day), **rule)
    return frame.with_columns(opened=pl.Series(days), customer_id=pl.Series(customers))


OLD = book(600, 0)


def trained(api, name, frame, route="jobs", **fields):
    """The job's result, and its version."""
    result = api.train(name, route, dataset_id=api.upload(frame), target="outcome", **fields)
    version = body_of(api.get(f"/v1/models/{name}/versions/{result['version']}"))
    return result["result"], version


def test_time_and_group_are_no_features_and_retraining_keeps_them(shared_api, name):
    trained(shared_api, name, OLD, time="OPENED", group="customer_id", monitor=["customer_id"])
    _, version = trained(shared_api, name, OLD.rename(str.upper), "retrain")
    assert [feature["name"] for feature in version["features"]] == ["debt", "income", "region"]
    for part in ("recipe", "metrics"):
        assert (version[part]["time"], version[part]["group"]) == ("opened", "customer_id")
    assert (version["metrics"]["rows"], version["warnings"]) == (300, [])
    assert trained(shared_api, name, OLD, "retrain", time=None)[1]["metrics"]["rows"] == 600


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"time": "opend"}, "unknown_column"),
        ({"time": "region"}, "wrong_type"),
        ({"group": "outcome"}, "invalid_parameter"),
        ({"params": {"keep_features": ["custmer_id"]}}, "unknown_column"),
    ],
)
def test_an_unfit_column_is_refused_at_submission(shared_api, name, fields, code):
    request = {"dataset_id": shared_api.upload(OLD), "target": "outcome", **fields}
    refusal(shared_api.post(f"/v1/models/{name}/jobs", json=request), 422, code)


def test_with_a_time_if_better_learns_from_new_rows_and_measures_on_later_ones(shared_api, name):
    trained(shared_api, name, book(2000, 0, cut=0.7, noise=0), time="opened")
    earlier = pl.concat([book(200, -200, 5000, cut=0.2), book(2000, 0, cut=0.7, noise=0)])
    result, _ = trained(shared_api, name, earlier, "retrain", promote="if_better")
    assert result["promotion"]["code"] == "cannot_judge"
    later = pl.concat([book(2000, 0, cut=0.7, noise=0), book(150, 2000, 5000, cut=0.2, noise=0)])
    result, _ = trained(shared_api, name, later, "retrain", promote="if_better")
    assert result["promotion"]["code"] == "better"
    assert 110 <= result["promotion"]["judgement"]["rows"] <= 121


def test_with_a_group_if_better_measures_on_other_groups(shared_api, name):
    trained(shared_api, name, OLD, group="customer_id", ignore=["opened"])
    half_known = book(300, 600, first_customer=150, cut=0.2)
    result, _ = trained(shared_api, name, half_known, "retrain", promote="if_better")
    assert (result["promotion"]["code"], result["promotion"]["judgement"]["rows"]) == (
        "better",
        150,
    )


def test_the_rows_of_a_group_are_one_case_of_the_paired_test():
    losses = np.random.default_rng(0).random((2, 40))
    once, repeated = PairedTest(), PairedTest()
    once.add(*losses)
    repeated.add(*losses.repeat(5, axis=1), groups=np.arange(40).repeat(5))
    assert (repeated.rows, repeated.standard_error) == (200, pytest.approx(once.standard_error))


def test_a_validation_table_that_joins_the_training_data_stops_measuring(shared_api, name):
    old, recent = loans(300), loans(400, seed=1, cut=0.2)
    trained(shared_api, name, old, validation_dataset_id=shared_api.upload(recent))
    both = pl.concat([old, recent])
    result, version = trained(shared_api, name, both, "retrain", promote="if_better")
    assert (version["metrics"]["method"], version["metrics"]["rows"]) == ("cross_validation", 700)
    assert "validation_unused" in [notice["code"] for notice in result["notices"]]
    assert result["promotion"]["code"] == "better"


@pytest.mark.parametrize("time", ["opened", "week"])
def test_recorded_rows_follow_the_dataset_in_time(shared_api, name, time):
    frame = OLD.head(60).with_columns(week=pl.int_range(60) // 2)
    unused = [column for column in ("opened", "week") if column != time]
    trained(shared_api, name, frame, time=time, ignore=unused)
    path = f"/v1/models/{name}"
    answer = body_of(shared_api.post(f"{path}/predict", json={"row": APPLICANT}))
    outcome = {"outcomes": [{"decision_id": answer["id"], "value": "bad"}]}
    body_of(shared_api.post(f"{path}/outcomes", json=outcome))
    result, version = trained(shared_api, name, frame, "retrain", include_outcomes=True)
    assert (result["outcome_rows"], version["metrics"]["rows"]) == (1, 31)


def test_the_recorded_rows_of_one_customer_share_a_fold(sqlite_api, name):
    """They say the opposite of the dataset, so only each other's outcomes would get them right."""
    frame = book(300, 0, noise=0).drop("opened")
    trained(sqlite_api, name, frame)
    path, outcomes = f"/v1/models/{name}", []
    for n in range(60):
        row = APPLICANT | {"debt": 0.01, "income": 9000 + n, "customer_id": "returning"}
        answer = body_of(sqlite_api.post(f"{path}/predict", json={"row": row}))
        outcomes.append({"decision_id": answer["id"], "value": "bad"})
    body_of(sqlite_api.post(f"{path}/outcomes", json={"outcomes": outcomes}))
    result, version = trained(sqlite_api, name, frame, "retrain", include_outcomes=True)
    assert result["outcome_rows"] == 60
    assert version["metrics"]["accuracy"] <= 300 / 360


def test_a_limited_key_keeps_to_the_time_and_the_group_of_earlier_versions(shared_api, name):
    trained(shared_api, name, OLD, ignore=["opened"])
    key = shared_api.key("train", "read", name=name, models=[name])

    def retrain(**fields):
        return shared_api.post(f"/v1/models/{name}/retrain", json=fields, headers=key)

    for fields in ({"time": "opened"}, {"time": "income"}, {"group": "opened"}):
        refusal(retrain(**fields), 403, "column_not_allowed")
    number = shared_api.finish(retrain())["version"]
    version = body_of(shared_api.get(f"/v1/models/{name}/versions/{number}"))
    assert version["metrics"]["group"] == "customer_id"


def test_a_version_that_only_guesses_says_so_where_it_is_made_and_promoted(shared_api, name):
    trained(shared_api, name, loans(300))
    result, version = trained(shared_api, name, loans(300, noise=0.5))
    path = f"/v1/models/{name}"
    move = body_of(shared_api.put(f"{path}/aliases/live", json={"version": 2}))
    stump = shared_api.post(f"{path}/versions/1/prune", json={"leaves": 1}).json()
    for told in (result, version, version["metrics"], move, stump):
        assert [warning["code"] for warning in told["warnings"]] == ["no_better_than_guess"]
