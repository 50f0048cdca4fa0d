"""Promotion, rollback and suspension, and the history that they leave."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import polars as pl
import pytest

from tests.support.api import body_of, refusal
from tests.support.credit import publish_model
from tests.support.tables import APPLICANT, fitted, loans


class Registry:
    """One model with three versions, of which the first is live."""

    def __init__(self, api, name):
        self.api, self.name, self.url = api, name, f"/v1/models/{name}"
        for cut in (0.3, 0.5, 0.7):
            self.add(loans(cut=cut))

    def add(self, frame):
        return publish_model(self.api.service.db, fitted(frame), self.name)

    def point(self, version, alias="live", **fields):
        return self.api.put(f"{self.url}/aliases/{alias}", json={"version": version, **fields})

    def roll_back(self, **fields):
        return self.api.post(f"{self.url}/rollback", json=fields)

    def predict(self, row=APPLICANT, **fields):
        return self.api.post(f"{self.url}/predict", json={"row": row, **fields})

    def answering(self):
        return body_of(self.predict())["version"]


@pytest.fixture
def model(shared_api, name):
    return Registry(shared_api, name)


def test_only_the_first_version_goes_live_by_itself(model):
    described = body_of(model.api.get(model.url))
    assert (described["aliases"], described["latest_version"]) == ({"live": 1}, 3)
    assert model.answering() == 1
    assert body_of(model.point(3))["previous"] == 1
    assert model.answering() == 3


def test_a_move_happens_only_from_the_expected_version(model):
    assert refusal(model.point(3, expected=2), 409, "alias_moved")["current"] == 1
    refusal(model.point(3, expected=None), 409, "alias_moved")
    assert model.answering() == 1
    body_of(model.point(3, "challenger", expected=None))
    refusal(model.point(9), 404, "version_not_found")
    refusal(model.point(True), 422, "invalid_request")
    assert body_of(model.point("challenger", expected=1))["version"] == 3


def test_of_two_promotions_that_expect_the_same_version_one_wins(model):
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda version: model.point(version, expected=1), (2, 3)))
    assert sorted(answer.status_code for answer in answers) == [200, 409]
    assert model.answering() == next(a.json()["version"] for a in answers if a.is_success)


def test_the_history_says_what_was_live_at_any_moment(model):
    body_of(model.point(2, reason="weekly"))
    body_of(model.point(2))  # a repeat is no move
    body_of(model.point(3))
    url = f"{model.url}/aliases/live"
    first = body_of(model.api.get(f"{url}/history", params={"limit": 2}))
    rest = body_of(model.api.get(f"{url}/history", params={"cursor": first["next"]}))
    moves = first["items"] + rest["items"]
    assert [(m["version"], m["actor"], m["reason"]) for m in moves] == [
        (3, "admin", None),
        (2, "admin", "weekly"),
        (1, "tests", None),
    ]
    for move in moves:
        moment = datetime.fromisoformat(move["at"]).astimezone(timezone(timedelta(hours=-5)))
        assert body_of(model.api.get(url, params={"at": moment.isoformat()})) == move
        before = model.api.get(url, params={"at": (moment - timedelta(microseconds=1)).isoformat()})
        assert before.json().get("version") == move["previous"]
    refusal(model.api.get(url, params={"at": "2020-01-01T00:00:00"}), 422, "invalid_request")


def test_rollbacks_walk_back_and_never_toggle(model):
    for version in (2, 3):
        body_of(model.point(version))
    refusal(model.roll_back(expected=2), 409, "alias_moved")
    assert body_of(model.roll_back(expected=3))["version"] == 2
    body_of(model.point(3))
    assert [body_of(model.roll_back())["version"] for _ in range(2)] == [2, 1]
    refusal(model.roll_back(), 409, "nothing_to_roll_back")
    assert model.answering() == 1


def test_a_rollback_passes_over_a_deleted_version(model):
    for version in (2, 3):
        body_of(model.point(version))
    assert model.api.delete(f"{model.url}/versions/2").status_code == 204
    assert body_of(model.roll_back())["version"] == 1
    refusal(model.roll_back(), 409, "nothing_to_roll_back")


def test_a_suspended_model_decides_nothing_but_can_be_mended(model):
    assert model.answering() == 1
    assert body_of(model.api.post(f"{model.url}/suspend", json={"reason": "bad feed"}))["suspended"]
    assert refusal(model.predict(), 409, "model_suspended")["reason"] == "bad feed"
    refusal(model.predict(version=2), 409, "model_suspended")
    body_of(model.api.get(f"{model.url}/versions/live/tree"))
    body_of(model.point(2))
    assert not body_of(model.api.post(f"{model.url}/resume"))["suspended"]
    assert model.answering() == 2


def test_any_alias_but_live_can_be_removed(model):
    body_of(model.point(2, "challenger"))
    assert body_of(model.predict(version="challenger"))["version"] == 2
    assert model.api.delete(f"{model.url}/aliases/challenger").status_code == 204
    refusal(model.predict(version="challenger"), 404, "alias_not_found")
    refusal(model.api.get(f"{model.url}/aliases/challenger"), 404, "alias_not_found")
    refusal(model.api.delete(f"{model.url}/aliases/live"), 409, "alias_required")
    refusal(model.point(2, "7up"), 422, "invalid_request")


@pytest.mark.parametrize(
    ("change", "needed"),
    [(pl.col("income").alias("savings"), "savings"), (pl.col("income") > 50, "income")],
)
def test_new_or_retyped_inputs_take_an_explicit_act(model, change, needed):
    version = model.add(loans().with_columns(change))
    assert refusal(model.point(version), 409, "new_inputs")["inputs"] == [needed]
    body_of(model.point(version, "challenger"))
    body_of(model.point(version, accept_new_inputs=True))


def test_an_input_that_callers_already_send_is_not_new(model):
    version = model.add(loans().with_columns(savings="income"))
    body_of(model.predict(APPLICANT | {"savings": 3}))
    body_of(model.point(version))


def test_an_input_that_callers_leave_out_cannot_quietly_become_required(model):
    gaps = loans().with_columns(pl.when(pl.col("income") > 20).then("income"))
    body_of(model.point(model.add(gaps)))
    body_of(model.predict({"debt": 0.1, "region": "east"}))
    assert refusal(model.point(2), 409, "new_inputs")["inputs"] == ["income"]
    refusal(model.roll_back(), 409, "new_inputs")
    body_of(model.roll_back(accept_new_inputs=True))


def test_a_version_in_use_or_on_record_cannot_be_deleted(model):
    body_of(model.predict(version=2))
    refusal(model.api.delete(f"{model.url}/versions/1"), 409, "version_in_use")
    refusal(model.api.delete(f"{model.url}/versions/2"), 409, "version_has_decisions")
    assert model.api.delete(f"{model.url}/versions/3").status_code == 204
    refusal(model.predict(version=3), 404, "version_not_found")
    assert model.add(loans()) == 4


def test_a_limited_key_sees_and_moves_only_its_own_models(model):
    other = Registry(model.api, f"{model.name}-other")
    key = model.api.key("read", "promote", name=model.name, models=[model.name])
    listed = body_of(model.api.get("/v1/models", headers=key))["items"]
    assert [item["name"] for item in listed] == [model.name]
    moved = model.api.put(f"{other.url}/aliases/live", json={"version": 2}, headers=key)
    refusal(moved, 403, "model_not_allowed")


def test_lists_of_models_and_versions_page(model):
    def walk(url, field):
        found, page = [], {"next": None}
        while not found or page["next"]:
            cursor = {"cursor": page["next"]} if found else {}
            page = body_of(model.api.get(url, params={"limit": 2, **cursor}))
            found += [item[field] for item in page["items"]]
        return found

    assert walk(f"{model.url}/versions", "version") == [1, 2, 3]
    everything = body_of(model.api.get("/v1/models"))["items"]
    assert walk("/v1/models", "name") == [item["name"] for item in everything]


def test_every_change_is_on_the_log_with_its_actor(model):
    key = model.api.key("promote", name=f"ops-{model.name}")
    body_of(model.api.put(f"{model.url}/aliases/live", json={"version": 2}, headers=key))
    for act in ("rollback", "suspend", "resume"):
        body_of(model.api.post(f"{model.url}/{act}", headers=key))
    model.api.delete(f"{model.url}/versions/3")
    events = body_of(model.api.get("/v1/audit/events", params={"model": model.name}))["items"]
    acts = [(event["kind"], event["actor"]) for event in sorted(events, key=lambda e: e["seq"])]
    kinds = ("alias.moved", "alias.moved", "model.suspended", "model.resumed")
    assert acts[-5:-1] == [(kind, f"ops-{model.name}") for kind in kinds]
    assert acts[-1] == ("version.deleted", "admin")
    assert model.api.finish(model.api.post("/v1/audit/verify"))["result"]["ok"]
