"""One wrong clock stamps every later record, until an operator takes the log's time back."""

import json
import random
import re
from contextlib import contextmanager
from datetime import datetime, timedelta
from unittest import mock

import pytest
from sqlalchemy import select, update

from tests.service.audit.independent_verifier import is_intact
from tests.service.decisions.loans import DECLINED, Desk, ids, loan_model
from tests.support.api import body_of, refusal
from tests.support.processes import Server, run_command
from whytree.service.compliance import clock, retention
from whytree.service.compliance.confirmation import Confirmation
from whytree.service.compliance.verification import verify_database, verify_export
from whytree.service.infra.columns import now
from whytree.service.log import audit_log, chain, search
from whytree.service.log.kinds import EventKind
from whytree.service.log.tables import chain_head, records
from whytree.service.training.tables import schedules

YEAR = timedelta(days=365)


@contextmanager
def clock_ahead(by):
    """For the records that this process appends, and for its corrections."""

    class Shifted(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + by

    with (
        mock.patch.object(chain, "datetime", Shifted),
        mock.patch.object(clock, "now", side_effect=lambda: now() + by),
    ):
        yield


def post_correction(api, **fields):
    seen = body_of(api.get("/v1/audit/clock"))["log_time"]
    return api.post("/v1/audit/clock", json={"log_time": seen, "reason": "NTP", **fields})


def seconds_ahead(api):
    text = api.get("/metrics").text
    return float(re.search(r"^whytree_audit_clock_ahead_seconds (.+)", text, re.MULTILINE)[1])


def test_another_replica_shows_it_keeps_deciding_and_corrects_it(api, settings):
    desk = Desk(api)
    with clock_ahead(YEAR):
        first = desk.decide()
    with Server(settings, "--no-worker") as good:
        ready = body_of(good.api.get("/readyz"))
        assert (ready["status"], ready["notices"][0]["code"]) == ("degraded", "clock_ahead")
        assert seconds_ahead(good.api) == pytest.approx(YEAR.total_seconds(), abs=600)
        body_of(good.api.post(f"{desk.path}/predict", json={"row": DECLINED}))

        shown = run_command(settings, "audit", "clock")
        assert shown.returncode == 1, shown
        remedy = shown.stdout[shown.stdout.rindex("whytree audit clock") :].split()[1:]
        assert run_command(settings, *remedy).returncode == 0
        assert body_of(good.api.get("/readyz")) == {"status": "ok"}
        assert seconds_ahead(good.api) == 0

    assert datetime.fromisoformat(desk.get(desk.decide())["created_at"]) <= now()
    (event,) = body_of(api.get("/v1/audit/events", params={"kind": "clock.corrected"}))["items"]
    wrong = {"previous": desk.get(first)["created_at"], "first_seq": first["audit"]["seq"]}
    assert event["details"] == {**wrong, "reason": "TEXT"}
    lines = api.get("/v1/audit/export").content.splitlines()
    assert (verify_database(api.service.db).ok, verify_export(lines).ok) == (True, True)
    assert is_intact(lines)


def test_a_small_skew_is_no_fault(api):
    with clock_ahead(timedelta(seconds=45)):
        Desk(api).decide()
    assert body_of(api.get("/readyz")) == {"status": "ok"}
    refusal(post_correction(api), 409, "clock_not_ahead")


def test_a_correction_needs_a_right_clock_and_a_fresh_view(desk):
    api = desk.api
    with clock_ahead(YEAR):
        desk.decide()
        seen = body_of(api.get("/v1/audit/clock"))
        assert seen["is_ahead"]
        desk.decide()
    refusal(post_correction(api, log_time=seen["log_time"]), 409, "log_time_changed")
    with clock_ahead(-YEAR):
        refusal(post_correction(api), 409, "clocks_disagree")
    assert not body_of(post_correction(api))["is_ahead"]


def test_a_search_counts_a_record_as_made_by_the_next_correction(api):
    desk, db, draw = Desk(api), api.service.db, random.Random(0)
    for _ in range(6):
        for days in draw.choices([0, 0, 3, 400], k=3) + [draw.choice([2, 30])]:  # noqa: RUF005
            with clock_ahead(timedelta(days)):
                desk.decide()
        body_of(post_correction(api))
    desk.decide()
    with db.read() as conn:
        stamps = [
            datetime.fromisoformat(at) for at in conn.scalars(select(records.c.at).order_by("seq"))
        ]
        made = [min(stamps[index:]) for index in range(len(stamps))]
        for moment in stamps:
            span = search.span_of(conn, search.Criteria({}, since=moment))
            assert list(span) == [seq for seq, at in enumerate(made, 1) if at >= moment]
    assert len(desk.search(until=now().isoformat())) == 25


def test_retention_neither_waits_for_the_wrong_time_nor_comes_early(desk, monkeypatch):
    with clock_ahead(YEAR):
        desk.decide()
    before = now()
    body_of(post_correction(desk.api))
    desk.decide()
    between, young = now(), desk.decide()
    body_of(desk.api.put(f"{desk.path}/retention", json={"days": 30}))
    for moment, erased in (before, 0), (between, 2):
        monkeypatch.setattr(retention, "now", lambda at=moment: at + timedelta(days=30))
        service = desk.api.service
        assert retention.sweep(service.db, service.signer, Confirmation()) == erased
    assert ids(found for found in desk.search() if not found["erased"]) == [young["id"]]


def test_monitoring_and_aliases_go_by_the_corrected_time(desk):
    desk.publish(loan_model(50.5))
    desk.decide()
    with clock_ahead(YEAR):
        desk.decide_all([DECLINED] * 3)
        desk.promote(2, "trial")
    body_of(post_correction(desk.api))
    made = desk.get(desk.decide())["created_at"]
    volume = body_of(desk.api.get(f"{desk.path}/monitoring"))["volume"]
    assert (sum(day["decisions"] for day in volume), volume[-1]["day"]) == (5, made[:10])
    assert body_of(desk.api.get(f"{desk.path}/aliases/trial", params={"at": made}))["version"] == 2


def test_a_correction_brings_schedules_back(desk):
    url, request = f"{desk.path}/schedules/yearly", {"cron": "@yearly", "dataset_name": "loans"}
    saved = body_of(desk.api.put(url, json=request))
    with clock_ahead(YEAR), audit_log.change(desk.api.service.db) as conn:
        conn.execute(update(schedules).values(next_run_at=now() + 2 * YEAR))
        audit_log.append_event(conn, EventKind.SCHEDULE_SAVED, "tests", {})
    body_of(post_correction(desk.api))
    assert body_of(desk.api.get(url)) == saved


def test_verification_finds_a_head_or_a_record_that_was_set_back_without_the_event(api):
    desk, db = Desk(api), api.service.db
    with clock_ahead(YEAR):
        seq = desk.decide()["audit"]["seq"]
    with db.write() as conn:
        conn.execute(update(chain_head).values(at=chain.timestamp(now())))
    assert verify_database(db).first_bad_seq == seq
    desk.decide()
    lines = api.get("/v1/audit/export").content.splitlines()
    assert json.loads(lines[-1])["at"] < json.loads(lines[-2])["at"]
    assert verify_database(db).first_bad_seq == verify_export(lines).first_bad_seq == seq + 1
    assert not is_intact(lines)
