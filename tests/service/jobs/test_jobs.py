"""A job from submission to its end: progress, cancelling, retries and who may see it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import update

from tests.support.api import body_of, refusal, serving
from tests.support.tables import loans
from whytree.core.errors import DataError
from whytree.service.infra.limits import Limits
from whytree.service.jobs import leases, run
from whytree.service.jobs.tables import jobs
from whytree.service.training import fitting
from whytree.service.worker import runner

REQUEST = {"rows": loans(60).to_dicts(), "target": "outcome"}


@pytest.fixture(scope="module")
def server(backend):
    with backend.database(limits=Limits(queued_jobs=3)) as settings, serving(settings) as client:
        yield client


@pytest.fixture
def api(server):
    yield server
    for job in body_of(server.get("/v1/jobs", params={"status": "queued"}))["items"]:
        body_of(server.post(f"/v1/jobs/{job['id']}/cancel"))


def submit(api, name, headers=None, **fields):
    return api.post(f"/v1/models/{name}/jobs", json=REQUEST | fields, headers=headers)


def look(api, submitted, **params):
    return body_of(api.get(f"/v1/jobs/{submitted.json()['id']}", params=params))


def count_datasets(api):
    return len(body_of(api.get("/v1/datasets", params={"limit": 1000}))["items"])


def before_stage(monkeypatch, function, act):
    """Call `act` when the training job is about to call `function`, the first time only."""
    real = getattr(fitting, function)

    def interrupted(*arguments, **options):
        monkeypatch.setattr(fitting, function, real)
        act()
        return real(*arguments, **options)

    monkeypatch.setattr(fitting, function, interrupted)


def test_a_job_shows_its_stage_and_progress(api, name, monkeypatch):
    submitted, seen = submit(api, name), []
    assert look(api, submitted, wait=0.1)["status"] == "queued"
    for function in ("learn", "assess"):
        before_stage(monkeypatch, function, lambda: seen.append(look(api, submitted)))
    seen.append(api.finish(submitted))
    assert [(job["status"], job["stage"]) for job in seen] == [
        ("running", "growing"),
        ("running", "assessing"),
        ("succeeded", None),
    ]
    assert 0 < seen[0]["progress"] < seen[1]["progress"] < seen[2]["progress"] == 1
    refusal(api.post(f"/v1/jobs/{seen[0]['id']}/cancel"), 409, "job_finished")


@pytest.mark.parametrize("moment", ["queued", "learn", "promotion_verdict"])
def test_a_cancelled_job_makes_no_version_however_far_it_got(api, name, monkeypatch, moment):
    submitted = submit(api, name)
    job_id = submitted.json()["id"]

    def cancel():
        assert body_of(api.post(f"/v1/jobs/{job_id}/cancel"))["status"] == "cancelled"

    monkeypatch.setattr(run, "REPORT_EVERY_SECONDS", 0)
    if moment == "queued":
        cancel()
    else:
        before_stage(monkeypatch, moment, cancel)
    runner.run_job(api.service.db, Limits(), job_id, "worker")
    cancel()  # a repeat is harmless
    refusal(api.get(f"/v1/models/{name}"), 404, "model_not_found")


def test_a_job_that_two_workers_run_makes_one_version(api, name, monkeypatch):
    submitted = submit(api, name)

    def taken_over():
        leases.retire(api.service.db, "tests")
        runner.run_job(api.service.db, Limits(), submitted.json()["id"], "second")

    before_stage(monkeypatch, "promotion_verdict", taken_over)
    job = api.finish(submitted)
    assert (job["version"], job["attempts"]) == (1, 2)
    assert body_of(api.get(f"/v1/models/{name}"))["latest_version"] == 1


def test_a_worker_that_lost_a_job_cannot_fail_it(api, name, monkeypatch):
    submitted = submit(api, name)

    def given_up_for_dead():
        leases.retire(api.service.db, "starved")
        raise MemoryError

    before_stage(monkeypatch, "learn", given_up_for_dead)
    runner.run_job(api.service.db, Limits(), submitted.json()["id"], "starved")
    assert look(api, submitted)["status"] == "queued"
    assert api.finish(submitted)["version"] == 1


def test_a_bug_fails_the_job_and_keeps_rows_out_of_the_log(api, name, monkeypatch, caplog):
    before_stage(monkeypatch, "learn", lambda: int(REQUEST["rows"][0]["region"] * 2))
    job = api.finish(submit(api, name))
    assert (job["status"], job["error"]["code"]) == ("failed", "internal_error")
    assert "ValueError" in caplog.text
    assert REQUEST["rows"][0]["region"] * 2 not in caplog.text + str(job)


def test_a_damaged_job_fails_and_does_not_block_the_queue(api, name):
    damaged, sound = submit(api, name), submit(api, name)
    ours = jobs.c.id == damaged.json()["id"]
    with api.service.db.write() as conn:
        conn.execute(update(jobs).where(ours).values(request=["not an object"]))
    assert api.finish(sound)["status"] == "succeeded"
    with api.service.db.write() as conn:
        conn.execute(update(jobs).where(ours).values(request={}))
    assert look(api, damaged)["error"]["code"] == "internal_error"


def test_a_failure_stops_quoting_a_dataset_that_is_deleted(api, name, monkeypatch):
    def quote_a_cell():
        raise DataError("Got 'Jane Doe'.", "bad_cell")

    submitted = []
    for _ in range(2):
        before_stage(monkeypatch, "learn", quote_a_cell)
        submitted.append(submit(api, name))
        deleted = api.finish(submitted[-1])["request"]["dataset_id"]
    assert api.delete(f"/v1/datasets/{deleted}").status_code == 204
    errors = [look(api, job)["error"] for job in submitted]
    assert [(error["code"], "Jane Doe" in error["detail"]) for error in errors] == [
        ("bad_cell", True),
        ("bad_cell", False),
    ]


def test_retries_with_one_key_get_one_job_and_one_dataset(api, name):
    key, before = {"Idempotency-Key": "week-1"}, count_datasets(api)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: submit(api, name, key), range(4)))
    (job_id,) = {body_of(answer, 202)["id"] for answer in answers}
    assert count_datasets(api) == before + 1
    api.run_jobs()
    assert body_of(submit(api, name, key), 202)["version"] == 1
    refusal(submit(api, name, key, ignore=["region"]), 422, "idempotency_key_reused")
    assert body_of(submit(api, f"{name}-other", key), 202)["id"] != job_id
    assert body_of(submit(api, name, key | api.key("train", name=name)), 202)["id"] != job_id


def test_a_full_queue_refuses_jobs_until_there_is_room(api, name):
    waiting = [body_of(submit(api, name), 202) for _ in range(3)]
    before = count_datasets(api)
    refused = submit(api, name)
    assert refusal(refused, 429, "too_many_jobs")["limit"] == "queued_jobs"
    assert "retry-after" in refused.headers
    assert count_datasets(api) == before
    body_of(api.post(f"/v1/jobs/{waiting[0]['id']}/cancel"))
    body_of(submit(api, name), 202)


def test_a_key_sees_only_the_jobs_of_its_models_and_scopes(api, name):
    ours, theirs = (body_of(submit(api, model), 202)["id"] for model in (name, f"{name}-other"))
    verify = body_of(api.post("/v1/audit/verify"), 202)["id"]

    def seen_by(key):
        page = body_of(api.get("/v1/jobs", params={"status": "queued"}, headers=key))
        listed = [job["id"] for job in page["items"]]
        known = (verify, theirs, ours)
        assert listed == [id for id in known if api.get(f"/v1/jobs/{id}", headers=key).is_success]
        return listed

    limited, reader = api.key("train", "audit", name=name, models=[name]), api.key("read")
    assert seen_by(limited) == [ours]
    assert seen_by(reader) == [theirs, ours]
    assert seen_by(api.key("audit")) == [verify]
    refusal(api.post(f"/v1/jobs/{theirs}/cancel", headers=limited), 403, "model_not_allowed")
    refusal(api.post(f"/v1/jobs/{ours}/cancel", headers=reader), 403, "missing_scope")
    refusal(api.get("/v1/jobs/nothing"), 404, "job_not_found")


def test_jobs_page_from_the_newest(api, name):
    submitted = [body_of(submit(api, name), 202)["id"] for _ in range(3)]
    first = body_of(api.get("/v1/jobs", params={"model": name, "limit": 2}))
    rest = body_of(api.get("/v1/jobs", params={"model": name, "cursor": first["next"]}))
    assert [job["id"] for job in first["items"] + rest["items"]] == submitted[::-1]
