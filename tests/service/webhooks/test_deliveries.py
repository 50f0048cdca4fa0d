"""Webhooks, delivered to a listener of the test's own."""

import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from tests.service.audit.edits import cut
from tests.service.decisions.loans import APPROVED, DECLINED, REVIEWED, Desk
from tests.support.api import body_of, eventually, refusal
from tests.support.databases import ADMIN_KEY
from tests.support.processes import Process
from tests.support.receiver import Receiver
from tests.support.tables import loans
from whytree import Client
from whytree.service.infra.columns import now
from whytree.service.signing.checkpoint import Checkpoint
from whytree.service.webhooks import dispatcher, feed, sender
from whytree.service.webhooks.tables import deliveries, webhooks


@pytest.fixture
def receiver(shared_api):
    with Receiver() as receiver:
        yield receiver
    for each in body_of(shared_api.get("/v1/webhooks"))["items"]:
        shared_api.delete(f"/v1/webhooks/{each['id']}")


def deliver(api, receiver):
    dispatcher.catch_up(api.service.db, receiver.id)
    return receiver.messages()


def let_time_pass(api):
    with api.service.db.write() as conn:
        waiting = update(deliveries).where(deliveries.c.next_attempt_at.is_not(None))
        conn.execute(waiting.values(next_attempt_at=now().replace(year=2020)))


def failures(api, receiver):
    return body_of(api.get(f"{receiver.path}/deliveries", params={"status": "failed"}))["items"]


def suspend(desk):
    body_of(desk.api.post(f"{desk.path}/suspend", json={"reason": "a private matter"}))


def test_the_events_asked_for_arrive_signed_with_ids_and_nothing_personal(desk, receiver, name):
    api = desk.api
    desk.decide(REVIEWED)  # before there is a webhook
    receiver.subscribe(api, "job.*", "review.opened", "override", "model.suspended", "alias.moved")
    job = api.train(name, rows=loans(40).to_dicts(), target="outcome")
    waiting, _, declined = desk.decide_all([REVIEWED, APPROVED, DECLINED], references=[*"ẞẞẞ"])
    desk.decide(REVIEWED, version="1")  # a trial is no case
    body_of(desk.override(declined, "a private appeal", to="review"), 201)
    suspend(desk)

    told = [
        (each["type"], each["data"].get("decision_id") or each["data"].get("job_id"))
        for each in deliver(api, receiver)
    ]
    assert told == [
        ("job.submitted", job["id"]),
        ("alias.moved", None),
        ("job.succeeded", job["id"]),
        ("review.opened", waiting["id"]),
        ("override", declined["id"]),
        ("review.opened", declined["id"]),
        ("model.suspended", None),
    ]
    assert receiver.messages()[3]["data"] == {
        **waiting["audit"],
        **{"decision_id": waiting["id"], "model": desk.name, "version": 1},
    }
    bodies = b"".join(body for *_, body in receiver.requests).decode()
    assert [word for word in ("private", "ẞ", "debt", "rent") if word in bodies] == []
    assert receiver.requests[0][:2] == ("/hook?token=hush", f"localhost:{receiver.server_port}")

    deliver(api, receiver)
    assert len(receiver.requests) == body_of(api.get(receiver.path))["delivered"] == 7
    log = api.get("/v1/audit/export").text
    assert receiver.id in log
    assert "hush" not in log
    assert receiver.secret not in log + api.get("/v1/webhooks").text


@pytest.mark.parametrize(("status", "said"), [(500, "answered 500"), (307, "not followed")])
def test_a_failure_is_listed_and_retried_until_it_is_given_up(desk, receiver, status, said):
    api, receiver.answer = desk.api, lambda: status
    receiver.subscribe(api, "*")
    suspend(desk)
    deliver(api, receiver)
    (failed,) = failures(api, receiver)
    assert (failed["type"], failed["attempts"]) == ("model.suspended", 1)
    assert said in failed["error"]
    with api.service.db.write() as conn:
        conn.execute(update(deliveries).values(attempts=dispatcher.MOST_ATTEMPTS - 2))
    for _ in range(3):
        let_time_pass(api)
        deliver(api, receiver)
    assert [path for path, *_ in receiver.requests] == ["/hook?token=hush"] * 3
    assert failures(api, receiver)[0]["next_attempt_at"] is None

    receiver.answer = lambda: 200
    with Client(api.url, ADMIN_KEY) as client:
        assert client.retry_deliveries(receiver.id).failed == 1
        deliver(api, receiver)
        assert list(client.deliveries(receiver.id)) == []
    assert list(receiver.accepted) == [failed["id"]]


def test_a_backlog_waits_on_the_log_and_workers_share_it(desk, receiver, monkeypatch):
    monkeypatch.setattr(feed, "STRIDE", 10)
    monkeypatch.setattr(feed, "MOST_PENDING", 20)
    api, receiver.answer = desk.api, lambda: 503
    receiver.subscribe(api, "review.opened")
    cases = desk.decide_all([REVIEWED] * 60)
    deliver(api, receiver)
    counts = body_of(api.get(receiver.path))
    assert counts["waiting"] + counts["failed"] == 20

    receiver.answer = lambda: 200
    receiver.requests.clear()
    let_time_pass(api)
    with ThreadPoolExecutor(3) as workers:
        list(workers.map(lambda _: deliver(api, receiver), range(3)))
    arrived = [each["data"]["decision_id"] for each in deliver(api, receiver)]
    assert arrived == [case["id"] for case in cases]
    assert len(receiver.requests) == 60


def test_a_worker_that_is_killed_during_a_delivery_loses_nothing(desk, receiver):
    api, killed = desk.api, threading.Event()
    receiver.answer = lambda: 200 if killed.is_set() else killed.wait(60) and 500
    receiver.subscribe(api, "model.suspended")
    suspend(desk)
    with Process(api.service.settings, "worker"):
        eventually(lambda: receiver.requests)
    killed.set()
    let_time_pass(api)
    assert [each["type"] for each in deliver(api, receiver)] == ["model.suspended"]


def test_a_webhook_that_was_edited_in_the_database_sends_nothing(desk, receiver):
    receiver.subscribe(desk.api, "model.*")
    with desk.api.service.db.write() as conn:
        conn.execute(update(webhooks).values(url=receiver.url + "&other"))
    suspend(desk)
    deliver(desk.api, receiver)
    assert receiver.requests == []
    assert "not as the audit log recorded" in failures(desk.api, receiver)[0]["error"]


def test_the_latest_checkpoint_comes_once_a_minute_if_the_head_has_moved(desk, receiver):
    api, signer = desk.api, desk.api.service.signer

    def notes_after(minutes):
        with api.service.db.write() as conn:
            if last := conn.scalar(select(webhooks.c.announced_at)):
                conn.execute(
                    update(webhooks).values(announced_at=last - timedelta(minutes=minutes))
                )
        feed.announce(api.service.db, receiver.id, signer.vouch())
        return [each["data"]["note"] for each in deliver(api, receiver)]

    receiver.subscribe(api, "audit.*")
    (first,) = notes_after(0)
    assert notes_after(1) == [first]
    assert len(receiver.requests) == 1
    desk.decide()
    _, second = notes_after(0)
    assert (
        Checkpoint.verified(second, signer.trust.trusted_keys()).head._asdict() == api.audit_head()
    )
    desk.decide()
    assert notes_after(0.5) == [first, second]
    assert len(notes_after(0.5)) == 3


@pytest.mark.parametrize("regrown", [0, 30])
def test_a_cut_of_the_log_does_not_silence_its_alarm(api, regrown):
    desk, db = Desk(api), api.service.db
    with Receiver() as receiver:
        receiver.subscribe(api, "verification.failed", "review.opened")
        desk.decide_all([APPROVED] * 19 + [REVIEWED])
        deliver(api, receiver)
        cut(db, 20)
        for row in [REVIEWED] + [APPROVED] * regrown:
            desk.decide(row)
        assert body_of(api.get("/v1/audit/alarm"))["raised"]
        told = sorted(each["type"] for each in deliver(api, receiver))
    assert told == ["review.opened", "review.opened", "verification.failed"]


def test_a_certificate_is_checked_against_the_name_in_the_url(tmp_path, monkeypatch):
    pem, message = tmp_path / "own.pem", {"a": {"type": "test"}}
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=DNS:localhost"]
    key = ["-newkey", "ed25519", "-nodes", "-keyout", pem, "-out", pem]
    subprocess.run(["openssl", "req", "-x509", *key, *subject], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    with Receiver(tls) as receiver:
        secret = receiver.secret = "whsec_c2VjcmV0"
        assert "certificate verify failed" in sender.send(receiver.url, secret, message)["a"]
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        sender.trusted.cache_clear()
        by_address = receiver.url.replace("localhost", "127.0.0.1")
        assert "mismatch" in sender.send(by_address, secret, message)["a"]
        assert sender.send(receiver.url, secret, message) == {"a": None}
    sender.trusted.cache_clear()


def test_a_bad_request_names_its_cause(sqlite_api):
    def post(url, *events):
        return sqlite_api.post("/v1/webhooks", json={"url": url, "events": events})

    misspelt = refusal(post("http://127.0.0.1:9/", "job.succeded"), 422, "unknown_event")
    assert "'job.succeeded'" in misspelt["detail"]
    refusal(post("http://169.254.0.1/", "*"), 422, "url_not_allowed")  # no worker runs here
    refusal(sqlite_api.delete("/v1/webhooks/none"), 404, "webhook_not_found")
    assert body_of(sqlite_api.get("/v1/webhooks"))["items"] == []
