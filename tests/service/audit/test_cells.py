"""Change any one cell of any table: verification finds it, or its column is listed here."""

import random
from contextlib import suppress
from datetime import timedelta

import pytest
from sqlalchemy.exc import IntegrityError

from tests.service.audit.edits import edited, rows_of
from tests.service.decisions.loans import REVIEWED, Desk, loan_model
from tests.service.training.test_schedules import Weekly
from tests.support.api import body_of
from whytree.service.compliance.verification import verify_database
from whytree.service.infra.columns import Json, Timestamp, now
from whytree.service.migrate import all_tables

TABLES = all_tables().tables
MOST_ROWS = 2  # of a table, for each column. `test_verify` tries every record of the log

# By table, then by the columns' names, why no answer and no access depends on them. Whole tables
# are spelt out too, so that a new column needs a decision.
HARMLESS = {
    "audit_head": {
        "id": "There is one row, and nothing looks it up by this.",
        "changes": "Another value only makes servers read keys and aliases again.",
    },
    "audit_checkpoints": {
        "public_key": "It hides a copy of a note. The latest is also kept outside the database.",
    },
    "review_queue": {
        "priority": "It orders the queue by risk. Every case is still listed and counted.",
        "claimed_by claimed_until": "A claim only keeps colleagues from doing the same work.",
    },
    "sign_ins": {
        "digest pad expires_at": "The key is in the cookie, and is checked at every request.",
    },
    "models": {"created_at": "It is only shown. The first version's time is on the log."},
    "version_chunks": {"position": "Only its order counts, and another order fails the digest."},
    "dataset_chunks": {"written_at": "It only delays the sweep of an upload that never ended."},
    "jobs": {
        "stage progress attempts worker started_at finished_at": "They tell of progress.",
        "version result error": "A report. What a job publishes or promotes is on the log.",
    },
    "workers": {"id expires_at": "A wrong lease runs a job again, which publishes only once."},
    "schedules": {
        "next_run_at last_run_at last_job_id last_skipped": "They say when. Each run is logged.",
    },
    "webhooks": {
        "fed_to fed_at announced_hash announced_at delivered last_delivered_at": (
            "The progress of sending news of the log, which decides nothing."
        ),
    },
    "webhook_deliveries": {
        "webhook_id id message attempts error next_attempt_at": "The same.",
    },
    "baselines": {"model version baseline": "Monitoring compares traffic with it."},
    "tallies": {"block model version as_of is_behind tally": "Monitoring's cache."},
    "watches": {"model version findings": "What monitoring last saw. Its alerts are logged."},
    "challenge_changes": {"job_id seq challenger": "A challenge's report."},
}


def is_harmless(column):
    return any(column.name in names.split() for names in HARMLESS.get(column.table.name, ()))


@pytest.fixture(scope="module")
def db(shared_api):
    """A database with a row in each table that matters, and both states of what has two."""
    api, desk = shared_api, Desk(shared_api)
    weekly = Weekly(api, "trained")
    body_of(weekly.save())
    desk.publish(loan_model(70.5))
    desk.promote(2, "challenger")
    body_of(api.put(f"{desk.path}/rollout", json={"version": 2, "share": 0.5}))
    body_of(api.put(f"{desk.path}/approval", json={"required": True}))
    body_of(api.put(f"{desk.path}/retention", json={"days": 30}))
    desk.override(desk.decide(reference="appeal"), to="review")
    desk.decide(REVIEWED)
    body_of(api.post("/v1/holds", json={"reference": "appeal", "reason": "Appeal"}), 201)
    body_of(api.post("/v1/models/trained/suspend", json={"reason": "Drift"}))
    api.key("predict", models=[desk.name], expires_at="2999-01-01T00:00:00Z")
    left = body_of(api.post("/v1/keys", json={"name": "left", "scopes": ["read"]}), 201)
    assert api.delete(f"/v1/keys/{left['id']}").is_success
    body_of(api.post("/v1/webhooks", json={"url": "http://127.0.0.1:9/", "events": ["*"]}), 201)
    body_of(api.post("/v1/audit/verify"), 202)  # which stays queued, as no worker runs
    api.service.signer.sign()
    return api.service.db


def other_values(column, value, rows, seeded):
    """A value near this one, another row's, and the swap between null and not null."""
    if isinstance(column.type, Json):
        near = value | {"x": 1} if isinstance(value, dict) else [*(value or ()), "admin"]
    elif isinstance(column.type, Timestamp):
        near = (value or now()) + timedelta(days=seeded.choice([-1, 1]))
    elif value is None:
        near = column.type.python_type(1)
    elif isinstance(value, bool):
        near = not value
    elif isinstance(value, str | bytes):
        near = value + (b" " if isinstance(value, bytes) else " ")
    else:
        near = value + 100
    others = [near, seeded.choice(rows)[column.name], *[None] * column.nullable]
    return [each for at, each in enumerate(others) if each not in [value, *others[:at]]]


def test_the_list_names_only_columns_that_exist():
    for table, reasons in HARMLESS.items():
        assert set(" ".join(reasons).split()) <= set(TABLES[table].c.keys())


@pytest.mark.parametrize("table", TABLES.values(), ids=str)
def test_a_change_to_any_cell_is_found_or_is_harmless(db, table):
    seeded, rows = random.Random(table.name), rows_of(db, table)
    for column in (each for each in table.c if not is_harmless(each)):
        assert rows, f"Give {table.name} a row in the fixture, or list its columns as harmless."
        for row in seeded.sample(rows, min(len(rows), MOST_ROWS)):
            where = {key.name: row[key.name] for key in table.primary_key}
            for value in other_values(column, row[column.name], rows, seeded):
                # A constraint may refuse the edit.
                with suppress(IntegrityError), edited(db, table, where, **{column.name: value}):
                    assert not verify_database(db).ok, (str(column), row[column.name], value)
    assert verify_database(db).ok
