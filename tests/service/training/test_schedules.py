"""Schedules that retrain a model."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from tests.support.api import bearer, body_of, refusal
from tests.support.tables import loans
from whytree.service.infra.columns import now
from whytree.service.schemas.cron import next_run
from whytree.service.training.schedules import fire_due
from whytree.service.training.tables import schedules


class Weekly:
    """A model, and a schedule on the datasets that share its name."""

    def __init__(self, api, name):
        self.api, self.name, self.model = api, name, f"/v1/models/{name}"
        self.url = f"{self.model}/schedules/weekly"
        api.train(name, rows=loans(60).to_dicts(), target="outcome")

    def save(self, headers=None, **fields):
        request = {"cron": "0 3 * * 1", "dataset_name": self.name, **fields}
        return self.api.put(self.url, json=request, headers=headers)

    def upload(self, seed):
        return self.api.upload(loans(60, seed), self.name)

    def tick(self):
        """Three workers all find that the schedule has been due for weeks."""
        service = self.api.service
        with service.db.write() as conn:
            overdue = {"next_run_at": now() - timedelta(weeks=3)}
            conn.execute(update(schedules).filter_by(model=self.name).values(overdue))
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(fire_due, [service.db] * 3, [service.queue] * 3))
        return body_of(self.api.get(self.url))

    def run(self):
        job_id = self.tick()["last_job_id"]
        self.api.run_jobs()
        return body_of(self.api.get(f"/v1/jobs/{job_id}"))


@pytest.fixture
def weekly(shared_api, name):
    return Weekly(shared_api, name)


def test_a_due_schedule_trains_once_on_the_newest_dataset(weekly):
    body_of(weekly.save(promote="always"))
    assert weekly.tick()["last_skipped"]["code"] == "dataset_not_found"
    _, newest = weekly.upload(1), weekly.upload(2)
    schedule = weekly.tick()
    assert schedule["last_skipped"] is None
    assert datetime.fromisoformat(schedule["next_run_at"]) > now()
    assert weekly.tick()["last_skipped"]["code"] == "still_running"
    weekly.api.run_jobs()
    assert weekly.tick()["last_skipped"]["code"] == "no_new_dataset"
    live = body_of(weekly.api.get(f"{weekly.model}/versions/live"))
    assert (live["version"], live["dataset_id"], live["author"]) == (2, newest, "schedule:weekly")
    assert len(body_of(weekly.api.get("/v1/jobs", params={"model": weekly.name}))["items"]) == 2


def test_a_schedule_waits_for_its_time(weekly):
    weekly.upload(1)
    saved = body_of(weekly.save())
    fire_due(weekly.api.service.db, weekly.api.service.queue)
    assert body_of(weekly.api.get(f"{weekly.model}/schedules"))["items"] == [saved]
    assert weekly.api.delete(weekly.url).status_code == 204
    refusal(weekly.api.get(weekly.url), 404, "schedule_not_found")


@pytest.mark.parametrize(
    ("method", "route", "body"), [("POST", "rollback", {}), ("PUT", "aliases/live", {"version": 1})]
)
def test_a_rollback_pauses_promotions_until_the_schedule_is_saved(weekly, method, route, body):
    body_of(weekly.save(promote="always"))
    weekly.upload(1)
    assert weekly.run()["result"]["promotion"]["promoted"]
    body_of(weekly.api.request(method, f"{weekly.model}/{route}", json=body))
    assert body_of(weekly.api.get(weekly.url))["promotions_paused"]
    weekly.upload(2)
    job = weekly.run()
    assert (job["version"], job["result"]["promotion"]["code"]) == (3, "promotions_paused")

    assert not body_of(weekly.save(promote="always"))["promotions_paused"]
    weekly.upload(3)
    assert weekly.run()["result"]["promotion"]["promoted"]


def test_a_train_key_cannot_change_a_schedule_that_promotes(weekly):
    key = weekly.api.key("train", name=weekly.name)
    saved = body_of(weekly.save(promote="if_better"))
    refusal(weekly.save(key), 403, "missing_scope")
    refusal(weekly.api.delete(weekly.url, headers=key), 403, "missing_scope")
    assert body_of(weekly.api.get(weekly.url, headers=key)) == saved


def test_a_limited_key_cannot_schedule_training_on_the_datasets_of_others(weekly):
    body_of(weekly.save(weekly.api.key("train", name=weekly.name, models=[weekly.name])))
    weekly.upload(1)
    assert weekly.tick()["last_skipped"]["code"] == "dataset_not_found"


def test_a_time_that_never_comes_is_refused(weekly):
    crons = [
        "weekly",
        "* * * * * *",
        "0 0 31 2 *",
        "61 * * * *",
        "@never",
        "R 3 * * *",
        "0 R(1-5) * * *",
    ]
    zones = ["Mars/Olympus", "../zone", "Europe"]
    for fields in [{"cron": cron} for cron in crons] + [{"timezone": zone} for zone in zones]:
        (fault,) = refusal(weekly.save(**fields), 422, "invalid_request")["errors"]
        assert fault["field"] in fields


@pytest.mark.parametrize("stored", [{"cron": "R 3 * * *"}, {"timezone": "Mars/Olympus"}])
def test_a_stored_schedule_that_cannot_run_says_so_and_stops_no_other(weekly, stored):
    request = {"cron": "@daily", "dataset_name": weekly.name}
    body_of(weekly.api.put(f"{weekly.model}/schedules/broken", json=request))
    body_of(weekly.save())
    with weekly.api.service.db.write() as conn:
        conn.execute(update(schedules).filter_by(model=weekly.name, name="broken").values(stored))
    weekly.upload(1)
    assert weekly.run()["status"] == "succeeded"
    broken = body_of(weekly.api.get(f"{weekly.model}/schedules/broken"))
    assert (broken["last_skipped"]["code"], broken["last_job_id"]) == ("invalid_schedule", None)
    assert datetime.fromisoformat(broken["next_run_at"]) > now()


def test_a_stored_time_that_the_expression_does_not_name_is_only_put_right(weekly):
    saved = body_of(weekly.save(cron=f"0 3 1 {(now().month + 5) % 12 + 1} *"))
    assert weekly.tick() == saved


def test_a_schedule_follows_its_time_zone_into_summer_time():
    winter = next_run("0 3 * * 1", "Europe/Berlin", datetime(2026, 3, 20, tzinfo=UTC))
    summer = next_run("0 3 * * 1", "Europe/Berlin", winter)
    assert winter == datetime(2026, 3, 23, 2, tzinfo=UTC)
    assert summer == datetime(2026, 3, 30, 1, tzinfo=UTC)


def test_a_schedule_stops_when_its_authors_key_is_revoked(weekly):
    key = body_of(weekly.api.post("/v1/keys", json={"name": weekly.name, "scopes": ["train"]}), 201)
    body_of(weekly.save(bearer(key["key"])))
    weekly.upload(1)
    assert weekly.api.delete(f"/v1/keys/{key['id']}").is_success
    assert weekly.tick()["last_skipped"]["code"] == "author_revoked"


def test_a_new_outcome_is_new_data_for_a_recipe_that_includes_them(weekly):
    weekly.api.train(weekly.name, "retrain", include_outcomes=True, promote="always")
    body_of(weekly.save())
    weekly.upload(1)
    assert weekly.run()["result"]["outcome_rows"] == 0
    assert weekly.tick()["last_skipped"]["code"] == "no_new_dataset"
    row = loans(1).row(0, named=True)
    decision = body_of(weekly.api.post(f"{weekly.model}/predict", json={"row": row}))
    outcome = {"value": decision["prediction"]}
    body_of(weekly.api.post(f"/v1/decisions/{decision['id']}/outcome", json=outcome), 201)
    assert weekly.run()["result"]["outcome_rows"] == 1
