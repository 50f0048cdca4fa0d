"""What holds for the API as a whole, and for the documents that describe it."""

import logging
import re
from pathlib import Path

import pytest
from sqlalchemy import text

from tests.support.api import body_of, refusal
from whytree.service.app import create_app
from whytree.service.audit import log
from whytree.service.db import Database
from whytree.service.failures import as_problem
from whytree.service.process_log import Hush
from whytree.service.schemas import registry, training
from whytree.service.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def description(tmp_path_factory):
    return create_app(Settings(data_dir=tmp_path_factory.mktemp("unused"))).api.openapi()


def test_every_operation_has_a_readable_id_and_describes_its_problems(description):
    operations = [item for path in description["paths"].values() for item in path.values()]
    ids = [operation["operationId"] for operation in operations]
    assert len(set(ids)) == len(ids)
    assert all(re.fullmatch(r"[a-z]+(_[a-z]+){0,4}", name) for name in ids)
    for operation in operations:
        kind = "json" if "inference protocol" in operation["tags"] else "problem+json"
        assert f"application/{kind}" in operation["responses"]["4XX"]["content"]
    mentioned = set(re.findall(r"#/components/schemas/([\w.-]+)", str(description)))
    assert mentioned <= description["components"]["schemas"].keys()


def test_the_examples_are_valid_requests(description):
    examples = [
        (kind, example)
        for name, schema in description["components"]["schemas"].items()
        if (kind := getattr(training, name, None) or getattr(registry, name, None))
        for example in schema.get("examples", ())
    ]
    assert len(examples) >= 5
    for kind, example in examples:
        assert kind(**example).model_fields_set == example.keys()


def test_errors_of_the_framework_are_problem_documents_too(shared_api):
    refusal(shared_api.get("/v1/nothing"), 404, "not_found")
    wrong_method = shared_api.delete("/v1/models")
    refusal(wrong_method, 405, "method_not_allowed")
    assert "GET" in wrong_method.headers["allow"]
    assert body_of(shared_api.get("/readyz")) == {"status": "ok"}
    as_a_form = shared_api.post("/v1/models/loans/jobs", content=b'{"target": "x"}')
    assert "Content-Type" in refusal(as_a_form, 422, "invalid_request")["detail"]


def test_a_frozen_process_loses_the_lock_of_the_log(postgres):
    with postgres.database(database_timeout_seconds=2) as settings:
        frozen = Database(settings)
        other = Database(settings.model_copy(update={"database_timeout_seconds": 60}))

        def freeze_while_the_other_writes():
            with frozen.write() as conn:
                log.lock(conn)
                with other.write() as second:
                    log.append_event(second, "test.passed", "other", {})

        with pytest.raises(Exception, match=r"timeout|closed") as failure:
            freeze_while_the_other_writes()
        assert as_problem(failure.value).status == 503
        with frozen.read() as conn:
            assert log.head(conn).seq == 2
        frozen.close()
        other.close()


def test_commits_are_durable_whatever_the_servers_default(postgres):
    with postgres.database() as settings:
        postgres.execute(f"ALTER DATABASE {settings.url.database} SET synchronous_commit = off")
        db = Database(settings)
        with db.write() as conn:
            assert conn.scalar(text("SHOW synchronous_commit")) == "on"
        db.close()


def test_a_repeated_warning_is_written_once_in_a_while():
    def at(seconds, message):
        fields = {"levelno": logging.WARNING, "msg": message, "created": 100 + seconds}
        return hush.filter(logging.makeLogRecord(fields))

    hush = Hush()
    assert [at(0, "a"), at(1, "a"), at(2, "b"), at(11, "a")] == [True, False, True, True]


def test_every_setting_is_documented_with_its_default():
    page = (DOCS / "operations.md").read_text()
    for name, field in Settings.model_fields.items():
        (line,) = re.findall(rf"^\| `WHYTREE_{name.upper()}.*", page, re.MULTILINE)
        if isinstance(field.default, int | float):
            assert f"| {field.default:g} |" in line
