"""Real worker processes beside an API that has none."""

import os
import re
import signal
import sys
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import pytest
from sqlalchemy import select, update

from tests.support.api import body_of, eventually, serving
from tests.support.processes import Process
from tests.support.tables import loans, long_job
from whytree.service.infra.columns import now
from whytree.service.jobs.tables import jobs, workers
from whytree.service.training.tables import schedules

on_sqlite = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


class Cluster:
    def __init__(self, settings, stack):
        self._settings, self._stack = settings, stack
        self.api = stack.enter_context(serving(settings))
        self.db = self.api.service.db

    def add_workers(self, count=1, lease=600):
        """Each process by its worker id, once all are ready."""
        started = [
            self._stack.enter_context(
                Process(self._settings, "worker", worker_timeout_seconds=lease)
            )
            for _ in range(count)
        ]
        return {
            re.search(r"Worker (\S+) is ready", worker.wait_for("is ready").output)[1]: worker
            for worker in started
        }

    def submit(self, model, request):
        return body_of(self.api.post(f"/v1/models/{model}/jobs", json=request), 202)["id"]

    def ended(self, job_id):
        return body_of(self.api.get(f"/v1/jobs/{job_id}", params={"wait": 110}))

    def fitting(self, job_id, attempt=1):
        """The id of the worker that is in the middle of this job."""

        def look():
            with self.db.read() as conn:
                query = select(jobs.c.worker).filter_by(id=job_id, attempts=attempt)
                return conn.scalar(query.where(jobs.c.stage.in_(["growing", "assessing"])))

        return eventually(look)

    def end_lease(self, worker_id):
        with self.db.write() as conn:
            conn.execute(update(workers).filter_by(id=worker_id).values(expires_at=now()))


@pytest.fixture
def cluster(settings):
    with ExitStack() as stack:
        yield Cluster(settings, stack)


def test_two_workers_share_jobs_and_schedules_and_survive_one_death(cluster):
    api, running = cluster.api, cluster.add_workers(2, lease=4)
    small = {"dataset_id": api.upload(loans(), "weekly"), "target": "outcome"}

    submitted = [cluster.submit("loans", small) for _ in range(8)]
    assert sorted(cluster.ended(job_id)["version"] for job_id in submitted) == list(range(1, 9))

    schedule = {"cron": "@yearly", "dataset_name": "weekly"}
    url = "/v1/models/loans/schedules/yearly"
    body_of(api.put(url, json=schedule))
    with cluster.db.write() as conn:
        conn.execute(update(schedules).values(next_run_at=now() - timedelta(days=366)))
    assert cluster.ended(eventually(lambda: api.get(url).json()["last_job_id"]))["version"] == 9

    request = {"dataset_id": api.upload(loans(12_000)), "target": "outcome", "params": {"cv": 25}}
    job_id = cluster.submit("survivor", request)
    running[cluster.fitting(job_id)].kill()
    job = cluster.ended(job_id)
    assert (job["status"], job["version"], job["attempts"]) == ("succeeded", 1, 2)
    models = body_of(api.get("/v1/models"))["items"]
    assert {model["name"]: model["latest_version"] for model in models} == {
        "loans": 9,
        "survivor": 1,
    }
    assert cluster.ended(api.post("/v1/audit/verify").json()["id"])["result"]["ok"]


@on_sqlite
def test_a_job_that_keeps_killing_workers_fails_and_a_cancel_or_stop_does_no_harm(cluster):
    api, endless = cluster.api, long_job(cluster.api)
    poison = cluster.submit("poison", endless)
    for attempt in (1, 2, 3):
        ((worker_id, worker),) = cluster.add_workers().items()
        cluster.fitting(poison, attempt)
        worker.kill()
        cluster.end_lease(worker_id)
    (worker,) = cluster.add_workers().values()
    error = cluster.ended(poison)["error"]
    assert (error["code"], "memory" in error["detail"]) == ("worker_died", True)
    healthy = cluster.submit("loans", {"rows": loans().to_dicts(), "target": "outcome"})
    assert cluster.ended(healthy)["version"] == 1

    first, second = (cluster.submit("slow", endless) for _ in range(2))
    cluster.fitting(first)
    assert cluster.ended(api.post("/v1/audit/verify").json()["id"])["status"] == "succeeded"
    body_of(api.post(f"/v1/jobs/{first}/cancel"))
    cluster.fitting(second)  # it trains one at a time, so the first has stopped

    assert worker.stop() == 0
    job = body_of(api.get(f"/v1/jobs/{second}"))
    assert (job["status"], job["attempts"]) == ("queued", 0)
    assert [model["name"] for model in body_of(api.get("/v1/models"))["items"]] == ["loans"]


@on_sqlite
@pytest.mark.skipif(sys.platform != "linux", reason="It names a thread through /proc.")
def test_a_worker_stops_whichever_of_its_threads_gets_the_signal(cluster):
    (worker,) = cluster.add_workers().values()
    pid = worker.process.pid
    other = next(
        int(thread.name)
        for thread in Path(f"/proc/{pid}/task").iterdir()
        if int(thread.name) != pid and re.search(r"SigBlk:\s0+\n", (thread / "status").read_text())
    )
    os.kill(other, signal.SIGTERM)  # for the whole process, but that thread is asked first
    assert worker.process.wait(60) == 0
