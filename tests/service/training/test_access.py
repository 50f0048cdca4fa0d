"""A key learns nothing through a job of the columns that it may not read."""

import polars as pl
import pytest

from tests.support.api import body_of, refusal
from tests.support.tables import fitted
from whytree.core.model import artifact

ROWS = 300
STAFF = pl.DataFrame(
    {
        "ssn": [f"ssn-{n}" for n in range(ROWS)],
        "badge": [f"badge-{n}" for n in range(ROWS)],
        "salary": [30_000.5 + 7 * n for n in range(ROWS)],
        "team": ["red", "blue"] * (ROWS // 2),
        "years": [n % 10 for n in range(ROWS)],
        "left": ["yes" if n % 10 < 3 else "no" for n in range(ROWS)],
    }
)
RECIPE = {"target": "left", "ignore": ["ssn", "salary"], "monitor": ["team"]}


class Staff:
    """A model, and a key for it that may not read its dataset. `badge` is left out as an id."""

    def __init__(self, api, name):
        self.api, self.path, self.dataset = api, f"/v1/models/{name}", api.upload(STAFF)
        api.train(name, dataset_id=self.dataset, **RECIPE)
        self.key = api.key("train", "read", name=name, models=[name])

    def post(self, route, **request):
        return self.api.post(f"{self.path}/{route}", json=request, headers=self.key)

    def features(self, submitted):
        version = self.api.finish(submitted)["version"]
        return [
            f["name"] for f in body_of(self.api.get(f"{self.path}/versions/{version}"))["features"]
        ]


@pytest.fixture(scope="module")
def staff(shared_api):
    return Staff(shared_api, "staff")


@pytest.mark.parametrize("route", ["jobs", "retrain"])
@pytest.mark.parametrize(
    ("changes", "column"),
    [
        (
            {"target": "salary", "ignore": ["left"], "params": {"categorical_features": ["ssn"]}},
            "ssn",
        ),
        ({"target": "SALARY", "ignore": ["ssn", "left"]}, "salary"),
        ({"ignore": ["ssn"]}, "salary"),
        ({"weight": "salary", "ignore": ["ssn"]}, "salary"),
        ({"monitor": ["team", "ssn"]}, "ssn"),
        ({"monitor": []}, "team"),
    ],
)
def test_a_column_takes_no_new_role(staff, route, changes, column):
    answer = staff.post(route, dataset_id=staff.dataset, **RECIPE | changes)
    assert refusal(answer, 403, "column_not_allowed")["feature"] == column


def test_the_recipes_own_columns_can_be_used_again_and_an_id_stays_out(staff):
    assert staff.features(staff.post("retrain", params={"max_depth": 1})) == ["years"]
    repeats = STAFF.head(1).to_dicts() * ROWS  # after which no column is nearly all different
    assert staff.features(staff.post("retrain", rows=repeats)) == ["years"]


def test_nor_can_a_column_be_reached_through_validation_or_a_comparison(staff):
    own = STAFF.select("salary", "years", "left").reverse()
    answer = staff.post(
        "jobs", rows=own.to_dicts(), target="left", validation_dataset_id=staff.dataset
    )
    assert refusal(answer, 403, "column_not_allowed")["feature"] == "salary"

    probe = artifact.dumps(fitted(own.rename({"left": "outcome"})))
    published = staff.api.post(f"{staff.path}/versions", content=probe, headers=staff.key)
    answer = staff.post(
        "compare", candidate=body_of(published, 201)["version"], dataset_id=staff.dataset
    )
    assert refusal(answer, 403, "column_not_allowed")["feature"] == "salary"
    assert staff.api.finish(staff.post("compare", candidate=1, dataset_id=staff.dataset))["result"]


def test_nor_through_a_live_version_that_is_judged_on_the_dataset(shared_api, name):
    staff = Staff(shared_api, name)
    staff.key = shared_api.key("train", "read", "promote", name=name, models=[name])
    own = [{"ssn": n // 10, "left": "yes" if n < 20 else "no"} for n in range(40)]
    staff.features(
        staff.post("jobs", rows=own, target="left", promote="always", accept_new_inputs=True)
    )
    answer = staff.post("jobs", dataset_id=staff.dataset, promote="if_better", **RECIPE)
    assert refusal(answer, 403, "column_not_allowed")["feature"] == "ssn"
