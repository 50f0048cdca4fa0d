"""Request ids, the process log, readiness and the page of the API's description."""

import io
import json
import logging
import re
import uuid
from urllib.parse import urlsplit

import psycopg
import pytest
import sqlalchemy.exc

from tests.service.decisions.loans import DECLINED, Desk
from tests.support.api import body_of, eventually, refusal, serving
from tests.support.databases import ADMIN_KEY
from whytree.service.decisions import recorder
from whytree.service.decisions.request import PendingRecords
from whytree.service.infra.errors import as_problem
from whytree.service.infra.process_log import Deduplicator, JsonLines, TextLines
from whytree.service.log.appender import SqliteAppender

SECRET = "Jane-Roe"


@pytest.fixture(scope="module")
def api(sqlite):
    with sqlite.database(log_requests="all") as settings, serving(settings) as client:
        yield client


@pytest.fixture
def log(caplog):
    """The text of the process log, as a server writes it to a file."""
    caplog.set_level(logging.INFO, "whytree")
    handler = logging.StreamHandler(text := io.StringIO())
    handler.setFormatter(JsonLines())
    logging.root.addHandler(handler)
    yield text
    logging.root.removeHandler(handler)


def line_of(log, response, member="status"):
    def found():
        lines = map(json.loads, log.getvalue().splitlines())
        identifier = response.headers["x-request-id"]
        return [line for line in lines if line.get("request_id") == identifier and member in line]

    (line,) = eventually(found)
    return line


def test_each_request_is_logged_under_its_id_and_with_nothing_personal(api, log):
    desk = Desk(api)
    made = {
        ("predict", 200, None): desk.post(reference=SECRET, headers={"X-Request-ID": SECRET}),
        ("predict", 422, "wrong_type"): desk.post({**DECLINED, "debt": SECRET}),
        ("search_decisions", 200, None): api.get("/v1/decisions", params={"reference": SECRET}),
        ("get_model", 404, "model_not_found"): api.get(f"/v1/models/{SECRET}"),
        ("unrouted", 404, "not_found"): api.get(f"/{SECRET}"),
    }
    for expected, response in made.items():
        line = line_of(log, response)
        assert (line["route"], line["status"], line.get("code")) == expected
    assert not re.search(f"{SECRET}|{ADMIN_KEY}", log.getvalue())


def test_a_proxys_request_id_is_kept(api):
    headers = {"X-Request-ID": str(uuid.uuid4())}
    for response in (Desk(api).post(headers=headers), api.get("/healthz", headers=headers)):
        assert response.headers["x-request-id"] == headers["X-Request-ID"]


def test_an_id_that_is_no_uuid_is_replaced(api):
    card_and_birthday = "4111-1111-1111-1111-1990-01-31-001"
    response = api.get("/healthz", headers={"X-Request-ID": card_and_birthday})
    assert re.fullmatch("[0-9a-f]{32}", response.headers["x-request-id"])


def test_a_database_failure_is_logged_without_the_row_that_it_quotes(log):
    cause = psycopg.OperationalError(f'disk full\nCONTEXT:  COPY records, line 1: "{SECRET}"')
    for error in (cause, sqlalchemy.exc.OperationalError("INSERT", [SECRET], cause)):
        assert as_problem(error).status == 503
    messages = [json.loads(line)["message"] for line in log.getvalue().splitlines()]
    assert (messages.count("The database failed: disk full"), SECRET in log.getvalue()) == (
        2,
        False,
    )


def test_a_bug_is_logged_with_its_place_but_not_the_row(api, log, monkeypatch):
    def fail(pending, _count):
        raise ValueError(pending.request.rows)

    monkeypatch.setattr(PendingRecords, "decide", fail)
    response = Desk(api).post({"name": SECRET}, {"Connection": "close"})
    refusal(response, 500, "internal_error")
    assert re.search(
        r"in fail\n.*\nValueError\n$", line_of(log, response, "traceback")["traceback"]
    )
    assert SECRET not in log.getvalue()


def test_a_repeated_warning_is_written_once_in_a_while():
    def at(seconds, message):
        fields = {"levelno": logging.WARNING, "msg": message, "created": 100 + seconds}
        return deduplicator.filter(logging.makeLogRecord(fields))

    deduplicator = Deduplicator()
    assert [at(0, "a"), at(1, "a"), at(2, "b"), at(11, "a")] == [True, False, True, True]


def test_a_terminal_gets_the_same_as_text():
    record = logging.LogRecord("whytree", logging.INFO, "", 0, "Done.", (), None)
    record.fields = {"status": 404}
    assert re.fullmatch(r"\S+ INFO \[\d+\] Done\. status=404", TextLines().format(record))


def test_a_server_is_not_ready_while_its_commits_fail(api, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    desk = Desk(api)
    with monkeypatch.context() as patch:
        patch.setattr(SqliteAppender, "commit", fail)
        refusal(desk.post(), 503, "not_recorded")
        refusal(api.get("/readyz"), 503, "not_recording")
        assert api.get("/v2/health/ready").status_code == 503
        patch.setattr(recorder, "FAILING_SECONDS", 0)
        body_of(api.get("/readyz"))  # or no request would ever come to show that it has mended
    desk.decide()
    body_of(api.get("/readyz"))
    assert "whytree_commit_failures_total 1.0" in api.get("/metrics").text


def test_the_docs_page_needs_no_other_host(api):
    page = api.get("/docs").text
    addresses = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", page)
    assert (len(addresses), "http" in page) == (4, False)
    for address in addresses:
        assert not urlsplit(address).netloc
        assert len(api.get(address).raise_for_status().content) > 500
