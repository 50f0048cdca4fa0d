"""What Prometheus reads is what happened."""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from signal import SIGKILL

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.service.decisions.loans import (
    APPROVED,
    DECLINED,
    FALLBACK,
    REFUSED,
    Desk,
    loan_model,
    retry,
)
from tests.support.api import Api, body_of, eventually, refusal
from tests.support.credit import publish_model
from tests.support.processes import Server
from whytree.service.infra.database import Database
from whytree.service.metrics import meter, sharing


def scrape(api, **options):
    """Each sample's value, by its name and the values of its labels in the order of their names."""
    response = api.get("/metrics", **options).raise_for_status()
    return Counter(
        {
            (sample.name.removeprefix("whytree_"), *dict(sorted(sample.labels.items())).values()): (
                sample.value
            )
            for family in text_string_to_metric_families(response.text)
            for sample in family.samples
        }
    )


def test_requests_commits_decisions_and_jobs_are_counted(api):
    desk = Desk(api)
    for _ in range(2):
        desk.decide(headers=retry("counted once"))
    desk.decide_all([APPROVED, APPROVED, DECLINED, FALLBACK, REFUSED])
    desk.post(REFUSED)
    api.finish(api.post("/v1/audit/verify"))
    api.post("/v1/audit/verify")
    for number in range(3):
        api.get(f"/v1/models/absent-{number}")
        api.get(f"/absent-{number}")

    found = scrape(api)
    expected = {
        ("requests_total", "predict", "200"): 2,
        ("requests_total", "predict", "422"): 1,
        ("requests_total", "predict_batch", "200"): 1,
        ("requests_total", "get_model", "404"): 3,
        ("requests_total", "unrouted", "404"): 3,
        ("request_duration_seconds_bucket", "+Inf", "predict"): 3,
        ("commit_rows_bucket", "4.0"): 2,
        ("commit_rows_bucket", "8.0"): 3,
        ("commit_rows_sum",): 7,
        ("commit_duration_seconds_count",): 3,
        ("decisions_total", "approve", desk.name): 2,
        ("decisions_total", "decline", desk.name): 2,
        ("decisions_total", "review", desk.name): 1,
        ("fallbacks_total", desk.name): 1,
        ("refusals_total", desk.name): 2,
        ("jobs", "verify", "succeeded"): 1,
        ("jobs", "verify", "queued"): 1,
        ("audit_records",): api.audit_head()["seq"],
    }
    assert {key: found[key] for key in expected} == expected
    assert found["job_wait_seconds",] > 0
    assert "absent" not in str(found)
    refusal(api.get("/metrics", headers=api.key("metrics", models=["a"])), 403, "model_not_allowed")


def test_series_past_the_limit_share_one_label(shared_api, monkeypatch):
    monkeypatch.setattr(meter, "MOST_SERIES", 2)
    desks = [Desk(shared_api) for _ in range(5)]
    for desk in desks * 2:
        desk.decide()
    decisions = {key[2]: n for key, n in scrape(shared_api).items() if key[0] == "decisions_total"}
    assert decisions == {desks[0].name: 2, desks[1].name: 2, "(other)": 6}


def connections_to_two_processes(server, stack):
    """A process begins all its request ids alike, and a connection stays with one process."""
    found = {}

    def has_both():
        api = stack.enter_context(Api(server.url))
        found[api.get("/healthz").headers["x-request-id"][:20]] = api
        return len(found) == 2

    eventually(has_both)
    return found.values()


def test_the_processes_of_a_server_are_added_up_even_after_one_dies(sqlite):
    def decided(api):
        with suppress(httpx.TransportError):
            return scrape(api)["decisions_total", "decline", "loans"]

    with ExitStack() as stack:
        settings = stack.enter_context(sqlite.database())
        server = stack.enter_context(Server(settings, "--no-worker", "--workers", 2))
        publish_model(stack.enter_context(closing(Database(settings))), loan_model(), "loans")
        first, second = connections_to_two_processes(server, stack)
        for api in [first] * 3 + [second] * 4:
            body_of(api.post("/v1/models/loans/predict", json={"row": DECLINED}))
        eventually(lambda: decided(first) == 7)  # so the second has reported unasked
        assert decided(second) == 7

        os.kill(int(re.search(r"Started server process \[(\d+)\]", server.output)[1]), SIGKILL)
        assert eventually(lambda: decided(first) or decided(second)) == 7


def test_a_start_removes_the_folders_of_killed_servers_and_no_other(tmp_path, monkeypatch):
    script = f"import os, {sharing.__name__} as s\nwith s.shared_folder(): os.kill(os.getpid(), 9)"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(tmp_path)})
    (abandoned,) = tmp_path.iterdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv(sharing.FOLDER_VARIABLE, "")  # so that it is unset again afterwards

    with sharing.shared_folder():
        running = Path(os.environ[sharing.FOLDER_VARIABLE])
        assert not abandoned.exists()
        with sharing.shared_folder():
            assert running.exists()
    assert list(tmp_path.iterdir()) == []
